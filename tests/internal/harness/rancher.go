package harness

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// RancherName is the provisioner name of rancher's local-path-provisioner.
const RancherName = "rancher.io/local-path"

// OfRancher is a change to a class.
func OfRancher(class *storagev1.StorageClass) { class.Provisioner = RancherName }

// Requirement returns the requirement that a key has one value.
func Requirement(key, value string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}
}

// RancherPV makes a bound claim and its PV as rancher's provisioner writes it. The test makes the directory.
func (s *Space) RancherPV(claimName, class, base, hostname string, changes ...func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	s.T.Helper()
	name := "pvc-" + string(uuid.NewUUID())
	claim := s.Claim(claimName, class, "16Mi", func(claim *Claim) { claim.Spec.VolumeName = name })
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": RancherName}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: class,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: s.Name, Name: claimName, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{
				Path: fmt.Sprintf("%s/%s_%s_%s", base, name, s.Name, claimName), Type: new(corev1.HostPathDirectoryOrCreate),
			}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
				{MatchExpressions: Requirement(corev1.LabelHostname, hostname)},
			}}},
		},
	}
	for _, change := range changes {
		change(pv)
	}
	s.Add(pv)
	// A change to the claim has Kubernetes look at it now.
	Eventually(s.T, func(c *assert.CollectT) {
		s.Merge(claim, `{"metadata":{"annotations":{"poked":%q}}}`, time.Now())
		assert.Equal(c, corev1.ClaimBound, claim.Status.Phase)
	})
	return s.Bound(claimName)
}

package control_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestDoctorKnowsWhyAClaimWaits(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.Claim("large", "localpath", "1Gi")
	s.Diagnosis(`no room: 1Gi is asked, and the most that is free .* is 1\d(\.\d+)?Mi`, "-n", s.Name, "large")
	s.Remove(&h.Claim{ObjectMeta: s.Meta("large")})
	s.Claim("typo", s.Class(map[string]string{"pool": "nope"}), "1Mi")
	s.Diagnosis("asks for pool nope", "-n", s.Name, "typo")
	s.Pod("waiter", h.Using("typo"), h.Using("absent"))
	s.Diagnosis("its claim absent does not exist.*asks for pool nope", "-n", s.Name, "waiter")
	s.Diagnosis("its claim absent does not exist", "-n", s.Name)
	addConfigMap(s, "localpath-config", map[string]string{"config.yaml": "nodes: [{name: nobody, pools: {}}]"})
	s.Diagnosis(`no Node is named "nobody"`)
	s.AddNode(s.Name+"-bare", map[string]string{"bare": "yes"})
	s.Claim("pinned", "localpath", "1Mi")
	s.Pod("pinned", h.Using("pinned"), h.Needing("bare", "yes"))
	s.Diagnosis("the driver is not running on node "+s.Name+"-bare", "-n", s.Name, "pinned")

	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	s.Bound("data")
	require.Equal(t, "[]", s.Localpath("doctor", s.Name+"/data", "-o", "json"))
	s.Pod("moving", h.Using("data"), func(pod *h.Pod) {
		pod.Labels = map[string]string{"tier": "gold"}
		main := &pod.Spec.Containers[0]
		main.Env = []corev1.EnvVar{{Name: "T", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['tier']"}}}}
		main.VolumeMounts[0].SubPathExpr = "\x1b[2J$(T)"
	})
	s.Diagnosis(`kubelet expands subPathExpr "\\x1b\[2J\$\(T\)"`, s.Name+"/data")
	require.Equal(t, "data\n:4", h.Run(t, h.Binary(), "__complete", "doctor", "-n", s.Name, "--kubeconfig", s.Kubeconfig(), "da"))
}

func TestDoctorNamesAStaticPVWithoutItsNodesID(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	static := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: s.Bound("data").Spec}
	static.Spec.ClaimRef, static.Spec.NodeAffinity = nil, nil
	static.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	s.Add(static)
	s.Claim("static", "localpath", "1Mi", func(claim *h.Claim) { claim.Spec.VolumeName = static.Name })
	s.Diagnosis("does not name a node by topology.localpath.io/node", "-n", s.Name, "static")

	misnamed := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-misnamed"}, Spec: *static.Spec.DeepCopy()}
	misnamed.Spec.ClaimRef, misnamed.Spec.CSI.VolumeHandle = nil, "elsewhere"
	misnamed.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: api.NodeIDLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{"n1"}}},
	}}}}
	s.Add(misnamed)
	s.Claim("misnamed", "localpath", "1Mi", func(claim *h.Claim) { claim.Spec.VolumeName = misnamed.Name })
	s.Diagnosis(`no node has the id "n1"`, "-n", s.Name, "misnamed")

	s.Merge(s.Bound("data"), `{"metadata":{"annotations":{"localpath.io/node-name":null}}}`)
	m.Kill()
	s.Remove(m.Node)
	s.Diagnosis("node "+m.Node.Name+", which holds its data, is gone", "-n", s.Name, "data")
}

func TestDoctorLeadsAPodWithoutItsClaimBackToItsData(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	trashed := s.Claim("trashed", s.Class(map[string]string{"keepDeleted": "1h"}), "1Mi", h.On(m.Node.Name))
	retained := s.Claim("retained", "localpath", "1Mi", h.On(m.Node.Name))
	first, pv := s.Bound("trashed"), s.Bound("retained")
	s.Merge(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.Remove(trashed)
	s.Remove(retained)
	s.Pod("waiter", h.Using("trashed"), h.Using("retained"))
	const patch = `{"spec":{"claimRef":{"uid":null}}}`
	s.Diagnosis("back from the trash: localpath undelete "+first.Name+".*"+regexp.QuoteMeta("kubectl patch pv "+pv.Name+" -p '"+patch+"'"), "-n", s.Name, "waiter")

	// A second claim of that name is deleted while its node is down.
	namesake := s.Claim("trashed", *trashed.Spec.StorageClassName, "1Mi", h.On(m.Node.Name))
	second := s.Bound("trashed")
	m.Kill()
	s.Remove(namesake)
	s.Diagnosis("several volumes.*once its node has put it in the trash: localpath undelete "+second.Name, "-n", s.Name, "waiter")
	m.Start()

	s.Localpath("undelete", first.Name)
	s.Kubectl(t, "patch", "pv", pv.Name, "-p", patch)
	s.Claim("retained", "localpath", "1Mi", func(claim *h.Claim) { claim.Spec.VolumeName = pv.Name })
	require.Equal(t, pv.Name, s.Bound("retained").Name)
}

func TestDoctorAdvisesNoHandMadeClaimForAnEphemeralVolume(t *testing.T) {
	s, _, _ := start(t, 10*h.MiB)
	spec := s.Claim("template", "localpath", "1Mi").Spec
	s.Kubectl(t, "-n", s.Name, "create", "quota", "claims", "--hard=persistentvolumeclaims=1")
	s.Kubectl(t, "-n", s.Name, "patch", "quota", "claims", "--subresource=status", "--type=merge",
		"-p", `{"status":{"hard":{"persistentvolumeclaims":"1"},"used":{"persistentvolumeclaims":"1"}}}`)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, s.Create(t.Context(), &h.Claim{ObjectMeta: s.Meta("trial"), Spec: spec}, client.DryRunAll), "exceeded quota")
	})
	s.Pod("pod", h.Mounting("data", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: spec},
	}}))
	s.Diagnosis("its claim pod-data does not exist.*Kubernetes makes it", "-n", s.Name, "pod")
}

package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

// narrow keeps the claim with a name, and the claims of the pod with that name.
func narrow(only client.ObjectKey, claims []corev1.PersistentVolumeClaim, pods []corev1.Pod) ([]corev1.PersistentVolumeClaim, error) {
	names := []string{only.Name}
	pod := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == only.Name })
	if pod >= 0 {
		names = append(names, kube.ClaimsOf(&pods[pod])...)
	}
	claims = slices.DeleteFunc(claims, func(claim corev1.PersistentVolumeClaim) bool { return !slices.Contains(names, claim.Name) })
	if len(claims) == 0 && pod < 0 {
		return nil, fmt.Errorf("there is no claim or pod %s: give its bare name, and its namespace with -n", only)
	}
	return claims, nil
}

// examinePods finds what holds up a pod although no claim can tell of it. With a name, it looks only at that pod.
func (d *Doctor) examinePods(ctx context.Context, name string, pods []corev1.Pod, claims []corev1.PersistentVolumeClaim) (err error) {
	existing := sets.New[client.ObjectKey]()
	for i := range claims {
		existing.Insert(client.ObjectKeyFromObject(&claims[i]))
	}
	for i := range pods {
		pod := &pods[i]
		if pod.Status.Phase != corev1.PodPending || cmp.Or(name, pod.Name) != pod.Name {
			continue
		}
		subject := "pod/" + pod.Namespace + "/" + pod.Name
		for _, v := range pod.Spec.Volumes {
			if claim := (client.ObjectKey{Namespace: pod.Namespace, Name: kube.ClaimOf(pod, &v)}); claim.Name != "" && !existing.Has(claim) {
				d.found(subject, d.fixMissingClaim(pod, v, claim), "its claim %s does not exist", claim.Name)
			}
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.CSI != nil && v.CSI.Driver == volume.DriverName }) {
			err = cmp.Or(err, d.examineEvents(ctx, subject, "pod", pod))
		}
	}
	return err
}

// fixMissingClaim never advises a new, empty claim while the old one's data can be brought back.
func (d *Doctor) fixMissingClaim(pod *corev1.Pod, v corev1.Volume, claim client.ObjectKey) string {
	if v.Ephemeral != nil {
		return "Kubernetes makes it; to see why it has not: kubectl -n " + pod.Namespace + " describe pod " + pod.Name
	}
	for _, old := range d.volumes {
		switch {
		case old.Namespace != claim.Namespace || old.Claim != claim.Name:
		case old.State == admin.Trashed:
			return "its data is in the trash: localpath undelete " + claim.String()
		case old.State == admin.Unowned:
			return "its data is still on its node: localpath import " + claim.String()
		}
	}
	if at := slices.IndexFunc(d.pvs.Items, func(pv corev1.PersistentVolume) bool {
		was := pv.Spec.ClaimRef
		return was != nil && was.Namespace == claim.Namespace && was.Name == claim.Name && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	}); at >= 0 {
		return fmt.Sprintf(`its data is retained: kubectl patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}'; then create the claim with volumeName: %[1]s`, d.pvs.Items[at].Name)
	}
	return "create that claim, or delete the pod if a StatefulSet owns it"
}

package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
		for _, claim := range kube.ClaimsOf(pod) {
			if !existing.Has(client.ObjectKey{Namespace: pod.Namespace, Name: claim}) {
				d.found(subject, "create that claim, or delete the pod if a StatefulSet owns it", "its claim %s does not exist", claim)
			}
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.CSI != nil && v.CSI.Driver == volume.DriverName }) {
			err = cmp.Or(err, d.examineEvents(ctx, subject, "pod", pod))
		}
	}
	return err
}

package heal

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// LostDataAdvice says what to do about a claim whose data is missing from its node. The pods are those of the claim's
// namespace; any that do not use the claim are ignored. StillOpen means that the volume is an image, whose data lives
// on for as long as a pod has it mounted.
//
// A pod's claims are one set of files, as a database's data and its log are, so they start afresh together or not at all.
func LostDataAdvice(namespace, claim string, pods []corev1.Pod, stillOpen bool) string {
	var users, others []string
	rescue := ""
	for i := range pods {
		pod := &pods[i]
		claims := kube.ClaimsOf(pod)
		if !slices.Contains(claims, claim) {
			continue
		}

		users = append(users, pod.Name)
		others = append(others, claims...)
		if stillOpen && rescue == "" && pod.Status.Phase == corev1.PodRunning {
			rescue = rescueAdvice(pod, claim)
		}
	}

	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(name string) bool { return name == claim || isSharedBeyond(pods, name, claim) })

	advice := rescue + fmt.Sprintf("put the data back where it was. If it is gone for good, run localpath release -n %s pvc/%s, "+
		"which restores the claim from its newest backup, and starts it empty only if it has none", namespace, claim)
	if len(others) == 0 {
		return advice
	}
	return advice + fmt.Sprintf(". That replaces %s too, where that is on the same node, and keeps the old data there. "+
		"Never delete claim %s alone: %s would start on half of its files", named("claim", others), claim, named("pod", users))
}

// isSharedBeyond reports whether a claim is used by a pod that has not lost anything, and so must be left as it is.
func isSharedBeyond(pods []corev1.Pod, claim, lost string) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		claims := kube.ClaimsOf(&pod)
		return !kube.HasPodEnded(&pod) && slices.Contains(claims, claim) && !slices.Contains(claims, lost)
	})
}

// rescueAdvice says how to copy a claim's data out of a running pod.
func rescueAdvice(pod *corev1.Pod, claim string) string {
	return fmt.Sprintf("copy the data out first%s: pod %s still has it open, and it is gone once that pod stops. Then ",
		copyCommand(pod, claim), pod.Name)
}

// copyCommand is "" unless a container sees the whole volume. It quotes the paths, which are a pod author's text.
func copyCommand(pod *corev1.Pod, claim string) string {
	isClaim := func(name string) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == name && kube.ClaimOf(pod, &v) == claim
		})
	}

	for _, container := range pod.Spec.Containers {
		exec := fmt.Sprintf("kubectl -n %s exec %s -c %s --", pod.Namespace, pod.Name, container.Name)
		for _, mount := range container.VolumeMounts {
			if isClaim(mount.Name) && mount.SubPath == "" && mount.SubPathExpr == "" {
				return fmt.Sprintf(" (%s tar -cC %s . > %s.tar)", exec, config.ShellQuote(mount.MountPath), claim)
			}
		}
		for _, device := range container.VolumeDevices {
			if isClaim(device.Name) {
				return fmt.Sprintf(" (%s cat %s > %s.img)", exec, config.ShellQuote(device.DevicePath), claim)
			}
		}
	}
	return ""
}

// named writes "pod a" or "pods a, b".
func named(kind string, names []string) string {
	if len(names) > 1 {
		kind += "s"
	}
	return kind + " " + strings.Join(names, ", ")
}

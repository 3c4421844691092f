package heal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func podMounting(name string, phase corev1.PodPhase, claims ...string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: corev1.PodStatus{Phase: phase}}
	container := corev1.Container{Name: "main"}
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: "/" + claim})
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}

func TestLostDataAdviceNamesThePodsOtherClaims(t *testing.T) {
	pods := []corev1.Pod{podMounting("db-0", corev1.PodPending, "data", "wal", "pages"), podMounting("web", corev1.PodRunning, "pages")}

	advice := LostDataAdvice("shop", "wal", pods, false)
	assert.Contains(t, advice, "localpath release -n shop pvc/wal")
	assert.Contains(t, advice, "replaces claim data too")
	assert.NotContains(t, advice, "pages")

	assert.NotContains(t, LostDataAdvice("shop", "pages", pods[1:], false), "delete claim")
}

func TestLostDataAdviceRescuesAnOpenImageFirst(t *testing.T) {
	pods := []corev1.Pod{podMounting("db-0", corev1.PodRunning, "data")}
	container := &pods[0].Spec.Containers[0]

	container.VolumeMounts[0].MountPath = "/it's"
	assert.Contains(t, LostDataAdvice("shop", "data", pods, true),
		`copy the data out first (kubectl -n shop exec db-0 -c main -- tar -cC '/it'\''s' . > data.tar)`)
	assert.NotContains(t, LostDataAdvice("shop", "data", pods, false), "copy")

	container.VolumeMounts[0].SubPath = "part"
	assert.Regexp(t, "^copy the data out first: pod db-0", LostDataAdvice("shop", "data", pods, true))

	container.VolumeDevices = []corev1.VolumeDevice{{Name: "data", DevicePath: "/dev/data"}}
	assert.Contains(t, LostDataAdvice("shop", "data", pods, true), "cat '/dev/data' > data.img")

	pods[0].Status.Phase = corev1.PodPending
	assert.NotContains(t, LostDataAdvice("shop", "data", pods, true), "copy")
}

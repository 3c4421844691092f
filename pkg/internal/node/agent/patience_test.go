package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPauseEndsBeforeAnyProbeCanFail(t *testing.T) {
	podWith := func(name string, liveness, readiness *corev1.Probe) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", LivenessProbe: liveness, ReadinessProbe: readiness}}},
		}
	}
	usual := &corev1.Probe{FailureThreshold: 3, PeriodSeconds: 10, TimeoutSeconds: 1}
	strict := &corev1.Probe{FailureThreshold: 2, PeriodSeconds: 1, TimeoutSeconds: 1}

	require.Zero(t, patienceOf([]corev1.Pod{podWith("plain", nil, nil)}))
	require.Equal(t, 21*time.Second*3/4, patienceOf([]corev1.Pod{podWith("usual", usual, nil)}).Limit)
	least := patienceOf([]corev1.Pod{podWith("usual", usual, nil), podWith("strict", usual, strict)})
	require.Equal(t, 1500*time.Millisecond, least.Limit)
	require.Contains(t, least.Cure, "container main in pod strict")
}

package kube

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// longestMessage is well below the API server's limit, past which it would refuse the whole status.
const longestMessage = 1024

// SetReady sets the condition that kubectl wait and deployment tools go by. It changes nothing if that is as it was.
func SetReady(conditions *[]metav1.Condition, isReady bool, reason, message string) {
	status := metav1.ConditionFalse
	if isReady {
		status = metav1.ConditionTrue
	}
	message = volume.Shorten(message, longestMessage)
	meta.SetStatusCondition(conditions, metav1.Condition{Type: "Ready", Status: status, Reason: cmp.Or(reason, "Pending"), Message: message})
}

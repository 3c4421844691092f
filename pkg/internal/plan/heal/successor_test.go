package heal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestASuccessorKeepsThePolicyButNotALeaveToStartEmpty(t *testing.T) {
	for _, c := range []struct{ lost, class, want volume.NodeLoss }{
		{lost: volume.NodeLossRestore, class: volume.NodeLossRecreate, want: volume.NodeLossRestore},
		{lost: volume.NodeLossKeep, class: volume.NodeLossRecreate, want: volume.NodeLossKeep},
		{lost: volume.NodeLossFailover, class: volume.NodeLossKeep, want: volume.NodeLossFailover},
		{lost: volume.NodeLossRecreate, class: volume.NodeLossKeep, want: volume.NodeLossKeep},
		{lost: volume.NodeLossRecreate, class: volume.NodeLossRecreate, want: volume.NodeLossRecreate},
	} {
		own, lost := volume.Policy{NodeLoss: c.lost, KeepDeleted: time.Hour}, new(corev1.PersistentVolume)
		lost.Annotations = own.Annotations()
		assert.Equal(t, volume.Policy{NodeLoss: c.want, KeepDeleted: time.Hour}, SuccessorPolicy(lost, volume.Policy{NodeLoss: c.class}), c)
	}
}

func TestASuccessorGetsItsClassesPolicyIfTheOldOneCannotBeRead(t *testing.T) {
	lost, ofClass := new(corev1.PersistentVolume), volume.Policy{Standby: true}
	lost.Annotations = map[string]string{"localpath.io/keep-deleted": "7days"}
	assert.Equal(t, ofClass, SuccessorPolicy(lost, ofClass))
}

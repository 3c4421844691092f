package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func TestOnlyANewPodOnTheNodeThatItsDataHasLeftIsMisled(t *testing.T) {
	moved := time.Now()
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(moved)}}
	destination, _ := clustertest.Host("n2")
	topology.IdentityOf(destination).Pin(pv, topology.Joined)
	podAfter := func(d time.Duration) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(moved.Add(d))}}
	}
	assert.False(t, hasJustLeft(pv, "", podAfter(time.Second)), "a node with no id, and a volume that has never moved")

	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, replicas.MovedFromAnnotation, "n1")
	assert.True(t, hasJustLeft(pv, "n1", podAfter(time.Second)))
	assert.False(t, hasJustLeft(pv, "n1", podAfter(2*schedulerLag)), "put there on purpose")
	assert.False(t, hasJustLeft(pv, "n3", podAfter(time.Second)), "another node")

	pv.Annotations[replicas.MovedFromAnnotation] = "n2"
	assert.False(t, hasJustLeft(pv, "n2", podAfter(time.Second)), "a move between two pools of one node")
}

package moves_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestARollbackLapsesAndNoBypassIsLeftOnOldData(t *testing.T) {
	s, a, b := start(t)
	s.startSnapshots()
	s.Claim("data-db-0", "localpath", "32Mi", h.On(a.name))
	dir := s.Volume(s.Bound("data-db-0")).Status.Path
	s.Snapshot("old", "data-db-0", "required")
	s.Taken("old")
	rollback := []string{"rollback", "data-db-0", "--to", "old", "--restart-pods"}

	plain := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1")},
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir + "/logs"}},
	}}
	s.Add(plain)
	s.refused("PV "+plain.Name+" leads into the volume", "move", "data-db-0", "--to", b.name)
	s.refused("PV "+plain.Name+" leads into the volume", rollback...)
	s.Remove(plain)
	s.AwaitGone(plain)

	pod := corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: "none"}}}
	s.Add(s.NewStatefulSet("db", pod, template("data", "localpath")))
	s.ready("db-0")
	budget := s.budget("db")
	h.Eventually(t, func(c *assert.CollectT) {
		output, _ := s.CLI(append(rollback, "-n", s.Name, "--dry-run")...)
		assert.Contains(c, output, "disruption budget db needs")
	})
	_, err := s.CLI(append(rollback, "-n", s.Name, "--timeout=3s")...)
	require.ErrorContains(t, err, "lapse")
	s.Event("data-db-0", "RollbackRefused: .*has lapsed")

	t.Log("The pod's next start finds every write, as its kubelet checks.")
	s.Remove(budget)
	s.Kubectl(t, "-n", s.Name, "delete", "pod", "db-0")
	s.ready("db-0")
	require.Equal(t, 2, s.kubelet.starts())
	require.Equal(t, "volumesnapshot.snapshot.storage.k8s.io/old", s.Kubectl(t, "-n", s.Name, "get", "volumesnapshots", "-o", "name"))
}

func TestEvacuatingCordonsAndSendsDataOnlyWhereAPodCanFollow(t *testing.T) {
	s, a, b := start(t)
	s.Claim("idle", "localpath", "32Mi", h.On(a.name))
	s.Volume(s.Bound("idle"))
	isCordoned := func() bool {
		var node corev1.Node
		s.Read(t, a.name, &node)
		return node.Spec.Unschedulable
	}

	s.Kubectl(t, "taint", "node", b.name, "gpu=only:NoSchedule")
	output, err := s.CLI("evacuate", a.name, "--timeout", h.Patience.String())
	require.Error(t, err)
	require.Contains(t, output, "a plain one could not run on node "+b.name)
	require.False(t, isCordoned(), "a pod must be able to start beside what has stayed")

	s.Kubectl(t, "taint", "node", b.name, "gpu-")
	s.run("evacuate", a.name)
	require.True(t, isCordoned())
	s.run("evacuate", a.name, "--undo")
	require.False(t, isCordoned())
}

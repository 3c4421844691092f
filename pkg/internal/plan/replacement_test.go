package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func (w *world) replace(t *testing.T, operation api.Operation) (*replacement.Plan, error) {
	t.Helper()
	c := w.client()
	planner := replacement.Planner{Cache: c, Server: c, Affinity: topology.Joined}
	return planner.Plan(t.Context(), "pv-data", api.ReplacementSpec{Operation: operation, RestartPods: true})
}

func TestAnEjectedVolumeIsAPlainPVThatNothingDeletes(t *testing.T) {
	plan, err := newWorld().replace(t, api.OperationEject)
	require.NoError(t, err)
	assert.Equal(t, corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/default/data"}}, plan.New.Spec.PersistentVolumeSource)
	assert.Equal(t, corev1.PersistentVolumeReclaimRetain, plan.New.Spec.PersistentVolumeReclaimPolicy)
	assert.Equal(t, topology.ByHostname("n1"), plan.New.Spec.NodeAffinity)
}

func TestAnEjectedVolumeThatHasNeverHadFSGroupGetsNone(t *testing.T) {
	w := newWorld()
	w.pvs["data"].Spec.CSI.Driver = volume.HostPathDriverName
	plan, err := w.replace(t, api.OperationEject)
	require.NoError(t, err)
	hostPath := &corev1.HostPathVolumeSource{Path: "/mnt/default/data", Type: new(corev1.HostPathDirectory)}
	assert.Equal(t, corev1.PersistentVolumeSource{HostPath: hostPath}, plan.New.Spec.PersistentVolumeSource)

	w.pvs["data"].Spec.MountOptions = []string{"noatime"}
	_, err = w.replace(t, api.OperationEject)
	require.ErrorContains(t, err, "remove the PV's mountOptions")
}

func TestAnEjectionThatWouldHideDataIsRefused(t *testing.T) {
	refusals{
		"only a directory":      func(w *world) { w.volumes["data"].Status.Form = "image" },
		"see only a subPath":    func(w *world) { w.pvs["data"].Spec.CSI.VolumeAttributes["subPath"] = "logs" },
		"names the same volume": func(w *world) { w.pvs["wal"].Spec.CSI.VolumeHandle = "pv-data" },
		"deleted or reclaimed":  func(w *world) { w.pvs["data"].Status.Phase = corev1.VolumeReleased },
		"is NotReady":           func(w *world) { w.nodes["n1"].Status.Conditions = nil },
		"has no owner":          func(w *world) { w.pod.OwnerReferences = nil },
	}.check(t, func(w *world) error {
		_, err := w.replace(t, api.OperationEject)
		return err
	})
}

func TestNoCopyOutlivesAVolumeThatBecomesAPlainPV(t *testing.T) {
	addCopy := func(w *world, role api.Role) *api.ReplicaSpec {
		r := add(w, replicas.New("id-n2", api.Replica{ID: "copy", Handle: "pv-data", Role: role}))
		r.Spec.NodeName = "n2"
		return &r.Spec
	}
	for _, operation := range []api.Operation{api.OperationEject, api.OperationUndo} {
		refusals{
			"standby --off -n shop data": func(w *world) { w.pvs["data"].Annotations = map[string]string{"localpath.io/node-loss": "failover"} },
			"purge --replicas pv-data":   func(w *world) { addCopy(w, api.RoleFenced) },
			"may have writes":            func(w *world) { addCopy(w, api.RoleFenced).Diverged = true },
			"kubectl delete node n2": func(w *world) {
				addCopy(w, api.RoleFollowing)
				w.nodes["n2"].Status.Conditions = nil
			},
		}.check(t, func(w *world) error {
			w.class.Provisioner = "rancher.io/local-path"
			_, err := w.replace(t, operation)
			return err
		})
	}

	for name, addLeaving := range map[string]func(*world){
		"a standby that is no longer wanted": func(w *world) { addCopy(w, api.RoleFollowing).Members = 1 },
		"one that has been dismissed":        func(w *world) { addCopy(w, api.RoleFollowing) },
		"a copy that has been purged":        func(w *world) { addCopy(w, api.RoleFenced).Discard = true },
	} {
		w := newWorld()
		addLeaving(w)
		_, err := w.replace(t, api.OperationEject)
		assert.ErrorIs(t, err, heal.ErrWaiting, name)
	}
}

func TestEjectWarnsOfLostWritesWhicheverCopyHasThem(t *testing.T) {
	for name, mark := range map[string]func(*api.LocalPathReplica){
		"left by a failover": func(r *api.LocalPathReplica) { r.Spec.Diverged = true },
		"failed its check":   func(r *api.LocalPathReplica) { r.Status.Diverged = true },
		"not yet checked":    func(r *api.LocalPathReplica) { r.Status.Unchecked = true },
	} {
		for _, marked := range []string{"n2", "n3"} {
			w := newWorld()
			for _, node := range []string{"n2", "n3"} {
				r := add(w, replicas.New("id-"+node, api.Replica{ID: "on-" + node, Handle: "pv-data", Role: api.RoleFenced}))
				r.Spec.NodeName = node
				if node == marked {
					mark(r)
				}
			}
			_, err := w.replace(t, api.OperationEject)
			require.ErrorContains(t, err, "on node "+marked+" may have writes", name)
			require.ErrorContains(t, err, "import --replica pv-data", name)
		}
	}
}

func TestAPVIsRepinnedOnlyIfItsNodeHasChanged(t *testing.T) {
	w := newWorld()
	plan, err := w.replace(t, api.OperationRepin)
	require.NoError(t, err)
	assert.Nil(t, plan.New)

	w.nodes["n1"].Labels[corev1.LabelHostname] = "relabelled"
	plan, err = w.replace(t, api.OperationRepin)
	require.NoError(t, err)
	assert.Contains(t, plan.New.Spec.NodeAffinity.String(), "relabelled")
}

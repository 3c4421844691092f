package doctor_test

import (
	"errors"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestANodeIsGoneOnlyIfItIs(t *testing.T) {
	play(t, []scenario{
		{"deleted", "pvc/data", func(w *world) { w.Nodes = w.Nodes[1:] },
			[]string{"node n1, which holds its data, is gone => bring .* localpath release id-n1, which loses the data"}},

		{"uninstalled", "", (*world).uninstall, []string{
			"^cluster: localpath is not installed",
			"^claim/shop/data: node n1, which holds its data, is there, but localpath is not installed => install [^:]*no data$",
		}},

		{"uninstalled, and perhaps renamed", "pvc/data", func(w *world) {
			w.uninstall()
			w.Nodes = w.Nodes[1:]
		}, []string{"not installed, and no Node shows the id .* => install"}},

		{"installed again, and not heard from", "pvc/data", func(w *world) { w.LocalNodes = nil },
			[]string{"the driver is not running on node n1"}},

		{"renamed", "pvc/data", func(w *world) { w.Nodes[0].Name, w.LocalNodes[0].Spec.NodeName = "new", "new" },
			[]string{"n1 has been renamed to new => localpath repin pv-data --restart-pods"}},
	})
}

func TestAPoolsFixFollowsItsConditionAndNotItsMessage(t *testing.T) {
	pool := func(condition api.PoolCondition, outage string, removed bool) func(*world) {
		return func(w *world) {
			pool := &w.LocalNodes[0].Status.Pools[0]
			pool.Condition, pool.Outage, pool.Removed, pool.Offline = condition, outage, removed, "words"
		}
	}

	const missing = "words => mount .* localpath accept-disk n1 default, which loses all of the pool's volumes$"
	play(t, []scenario{
		{"missing", "pvc/data", pool(api.PoolDiskMissing, "x", false), []string{missing}},
		{"unusable", "pvc/data", pool(api.PoolUnusable, "", false), []string{"words => correct that on the node"}},
		{"stalled", "node/n1", pool(api.PoolStalled, "", false), []string{"^node/n1: .*unfreeze", "^claim/shop/data: .*unfreeze"}},
		{"copied", "pv/pv-data", pool(api.PoolFilesystemChanged, "x", false), []string{"is lost .* accept-disk n1 default --keep-volumes$"}},
		{"removed with volumes", "pvc/data", pool(api.PoolDiskMissing, "x", true), []string{missing}},

		{"removed and empty", "node/n2", func(w *world) {
			w.LocalNodes[1].Status.Pools[0] = api.Pool{Name: "old", Offline: "words", Condition: api.PoolDiskMissing, Removed: true}
		}, []string{"no data is known in it: localpath forget-pool n2 old$"}},

		{"full", "pvc/data", func(w *world) { w.LocalNodes[0].Status.Pools[0].Available = 0 }, []string{"is full"}},

		{"failing work", "node/n2", func(w *world) {
			w.LocalNodes[1].Status.Failures = []api.Failure{{Pool: "default", Work: "purge", Message: "EPERM", Fix: "chattr -i", Bytes: gib}}
		}, []string{"^node/n2: in pool default, it has been failing to purge since .* keeps 1Gi taken: EPERM => chattr -i$"}},
	})
}

func TestAConfigErrorLeadsToItsConfigMap(t *testing.T) {
	broken := func(in string) func(*world) {
		return func(w *world) {
			w.LocalNodes[0].Status.ConfigError, w.LocalNodes[0].Status.ConfigErrorIn = "words", in
		}
	}

	play(t, []scenario{
		{"ours", "", broken("localpath-config"), []string{"configmap localpath-config$"}},
		{"rancher's", "", broken("local-path-config"), []string{"configmap local-path-config$"}},
	})
}

func TestANodeThatIsYetToBeUpgradedIsNamed(t *testing.T) {
	play(t, []scenario{
		{"old", "", func(w *world) { w.LocalNodes[0].Status.Protocol = 0 }, []string{"^node/n1: .*too old.* => finish the upgrade"}},
	})
}

func TestAClaimsData(t *testing.T) {
	lose := func(form string) func(*world) {
		return func(w *world) {
			w.addBoundClaim("wal", "n1")
			w.facts.Pods = nil
			run(w.addPod("db-0", "data", "wal"), "n1")
			status := &w.LocalVolumes[1].Status
			status.Phase, status.Reason, status.Form = api.PhaseUnavailable, api.ReasonDataMissing, form
			status.Message = "delete its claim to start afresh"
		}
	}

	play(t, []scenario{
		{"a lost directory", "pod/db-0", lose("directory"), []string{"in its place => put .* localpath release -n shop pvc/wal.* replaces claim data too"}},
		{"a lost image", "pvc/wal", lose("image"), []string{"=> copy the data out first: pod db-0 still has it open"}},

		{"deleted under its pod", "pvc/data", func(w *world) { w.facts.Claims[0].DeletionTimestamp = new(metav1.Now()) },
			[]string{"has been deleted.* => keep its data, which is otherwise lost .*Retain"}},

		{"full", "pod/db-0", func(w *world) {
			w.LocalVolumes[0].Status.Enforced, w.LocalVolumes[0].Status.Used = new(true), resource.MustParse("1000Mi")
			w.facts.Pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 3}}
		}, []string{"full or nearly so .* pod db-0 keeps failing"}},

		{"without its PV", "pvc/data", func(w *world) { w.PVs, w.LocalVolumes[0].Spec.Orphaned = nil, true },
			[]string{"its PV pv-data does not exist => .* localpath import pv-data"}},

		{"in mid-replacement", "pvc/data", func(w *world) { w.facts.Replacing, w.PVs = []replacement.Journal{{PVName: "pv-data"}}, nil },
			[]string{"has not ended => see that the controller runs.* localpathreplacements"}},

		{"a damaged journal", "", func(w *world) {
			w.facts.Replacing = []replacement.Journal{{PVName: "other", Damage: errors.New("words")}}
		}, []string{"^pv/other: .* cannot go on: words"}},

		{"adopted with fsGroup", "pod/db-0", func(w *world) {
			w.facts.Classes[0].Provisioner = "rancher.io/local-path"
			w.PVs[0].Spec.StorageClassName = "localpath"
			w.facts.Pods[0].Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(999))}
		}, []string{"applies its fsGroup to claim data.* => localpath adopt pv-data --restart-pods --keep-ownership"}},

		{"fsGroup in a class of ours", "pod/db-0", func(w *world) {
			w.PVs[0].Spec.StorageClassName = "localpath"
			w.facts.Pods[0].Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(999))}
		}, nil},

		{"the second driver name on an old node", "pvc/data", func(w *world) {
			w.PVs[0].Spec.CSI.Driver = volume.DriverFor(true)
			registered := add(&w.CSINodes, storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "n1"}})
			registered.Spec.Drivers = []storagev1.CSINodeDriver{{Name: volume.DriverName}}
		}, []string{"does not know the driver hostpath.csi.localpath.io.* => restart"}},

		{"a namesake's PV", "pvc/data", func(w *world) { w.facts.Claims[0].UID = "other" }, []string{"belongs to another claim"}},

		{"growing", "pvc/data", func(w *world) { w.facts.Claims[0].Spec.Resources.Requests = storage("2Gi") },
			[]string{"^open .* from 1Gi to 2Gi"}},

		{"a deletion that fails", "pv/pv-data", func(w *world) {
			w.facts.Claims, w.facts.Pods, w.PVs[0].Status.Phase = nil, nil, corev1.VolumeReleased
			w.addWarning("pv-data", "VolumeFailedDelete", "words", 0)
		}, []string{"its deletion fails: words"}},
	})
}

func TestSnapshots(t *testing.T) {
	take := func(phase api.Phase, reason api.Reason) func(*world) {
		return func(w *world) { w.takeSnapshot(api.DataStatus{Phase: phase, Reason: reason, Message: "words"}) }
	}

	play(t, []scenario{
		{"ready", "vs/nightly", take(api.PhaseReady, ""), nil},
		{"copying", "vs/nightly", take(api.PhaseCopying, ""), []string{"^open .* being copied"}},
		{"refused", "", take(api.PhaseRefused, api.ReasonNoRoom), []string{"^volumesnapshot/shop/nightly: .*words => make room"}},
		{"lost", "vs/nightly", take(api.PhaseUnavailable, api.ReasonDataMissing), []string{"cannot be restored"}},
		{"new", "vs/nightly", func(w *world) { w.addSnapshot() }, []string{"^open .* not taken yet"}},

		{"ready on a node that is down", "vs/nightly", func(w *world) {
			take(api.PhaseReady, "")(w)
			w.Nodes[0].Status.Conditions = nil
		}, []string{"is NotReady"}},

		{"failed before a node was asked", "vs/nightly", func(w *world) {
			w.addSnapshot().Status = &snapshotv1.VolumeSnapshotStatus{Error: &snapshotv1.VolumeSnapshotError{Message: new("no class")}}
		}, []string{"it has failed: no class"}},

		{"no snapshot-controller", "vs/nightly", func(w *world) {
			w.addSnapshot()
			w.facts.Now = w.facts.Now.Add(time.Hour)
		}, []string{"no snapshot-controller"}},
	})
}

package upgrade_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// A volume is a claim, and what it is known to hold.
type volume struct {
	name, class, size string
	block             bool
	checksum          string
}

// A tenant is a user of one node. Its resident pod keeps one volume of each kind mounted through all stages.
type tenant struct {
	*h.Space

	site *site
	node node

	resident *h.Pod
	// kinds are the resident's claims.
	kinds  []*volume
	inline *volume
	// trashed is in the trash during the upgrade, and unmounted is in no pod.
	trashed, unmounted *volume
}

func newTenant(t *testing.T, site *site, n node) *tenant {
	t.Helper()
	s := site.NewSpace(t)
	xfs := s.Class(map[string]string{"sizeLimit": "required", "fsType": "xfs"})

	return &tenant{
		Space: s, site: site, node: n,
		kinds: []*volume{
			{name: "directory", class: "localpath", size: "16Mi"},
			{name: "unlimited", class: s.Class(map[string]string{"sizeLimit": "none"}), size: "16Mi"},
			{name: "ext4", class: "localpath-strict", size: "16Mi"},
			{name: "xfs", class: xfs, size: "256Mi"},
			{name: "block", class: "localpath", size: "16Mi", block: true},
			{name: "subpath", class: s.Class(map[string]string{"subPathExpr": "tenants/$(TENANT)"}), size: "16Mi"},
			{name: "adopted", class: "localpath", size: "16Mi"},
		},
		inline:    &volume{name: "inline"},
		unmounted: &volume{name: "unmounted", class: "localpath-strict", size: "16Mi"},
		trashed:   &volume{name: "trashed", class: s.Class(map[string]string{"keepDeleted": "1h"}), size: "16Mi"},
	}
}

// in has the tenant's failures reported to a subtest.
func (u *tenant) in(t *testing.T) *tenant {
	t.Helper()
	u.Space = &h.Space{Cluster: u.Cluster, Name: u.Name, T: t}
	return u
}

// fill makes all that the release is to leave behind.
func (u *tenant) fill() {
	for _, v := range u.kinds {
		if v.name == "adopted" {
			u.adopt(v)
		} else {
			u.claim(v)
		}
	}
	u.claim(u.trashed)
	u.claim(u.unmounted)

	u.startPod("resident", u.kinds, h.Mounting(u.inline.name, corev1.VolumeSource{
		CSI: &corev1.CSIVolumeSource{Driver: h.DriverName, VolumeAttributes: map[string]string{"size": "16Mi"}},
	}))
	visitor := u.startPod("visitor", []*volume{u.trashed, u.unmounted})
	u.resident = u.Running("resident")
	u.Running(visitor.Name)

	u.write("resident", u.residentVolumes()...)
	u.write(visitor.Name, u.trashed, u.unmounted)
	u.snapshot(u.kinds...)
	// Release aadc3d3 took no groups.
	if u.site.installed != u.site.first {
		require.NoError(u.T, u.site.localpath("snapshot", "-n", u.Name, "pod/"+visitor.Name))
	}

	u.Remove(visitor)
	u.deleteClaims(u.trashed)
}

func (u *tenant) backUp(claims ...string) {
	u.T.Helper()
	for _, name := range claims {
		require.NoError(u.T, u.site.localpath("backup", "-n", u.Name, name))
	}
}

// workOnOldNode leaves a claim and a snapshot waiting for the node's upgrade. All else goes on.
func (u *tenant) workOnOldNode() {
	tooOld := "node " + u.node.name + " is too old.*upgrade daemonset/localpath-node"
	u.Claim("waiting", "localpath", "16Mi", h.On(u.node.name))
	u.Snapshot("waiting", u.unmounted.name, "required")
	u.Event("waiting", "NodeTooOld: .*"+tooOld)
	u.Event("waiting", "SnapshotFailed: it waits, .*"+tooOld)
	require.ErrorContains(u.T, u.site.localpath("move", "-n", u.Name, u.unmounted.name), "is too old")

	u.grow(u.kinds[0], "17Mi")
	visitor := u.startPod("visitor", []*volume{u.unmounted})
	u.Running(visitor.Name)
	u.requireIntact(visitor.Name, u.unmounted)
	u.Remove(visitor)
	u.requireResidentUndisturbed()
}

// work uses all that the earlier release has left.
func (u *tenant) work() {
	u.requireResidentUndisturbed()
	restored := u.restoreAll()
	u.undelete(u.trashed)
	u.grow(u.kinds[0], "18Mi")

	// A mount outlives any driver, so only a new pod shows that this one can still serve the volumes.
	known := slices.Concat(u.kinds, restored, []*volume{u.unmounted, u.trashed})
	visitor := u.startPod("visitor", known)
	u.Running(visitor.Name)
	u.requireIntact(visitor.Name, known...)
	u.Remove(visitor)
	u.Kubectl(u.T, "-n", u.Name, "wait", "--for=jsonpath={.status.phase}=Bound", "pvc", "--all", "--timeout=3m")

	// Once the resident has ended, its volumes are unmounted at last, and are read from the disk.
	u.requireResidentUndisturbed()
	u.Remove(u.resident)
	u.startPod("heir", u.kinds)
	u.Running("heir")
	u.requireIntact("heir", u.kinds...)
}

func (u *tenant) leave() {
	trashed := u.Bound(u.trashed.name)
	deleteAll(u.Space)
	u.AwaitGone(trashed)
	u.runWhenPossible("purge", trashed.Name)
}

func (u *tenant) residentVolumes() []*volume { return append(slices.Clone(u.kinds), u.inline) }

func (u *tenant) requireResidentUndisturbed() {
	u.T.Helper()
	var now h.Pod
	u.Read(u.T, u.resident.Name, &now)
	require.Equal(u.T, u.resident.UID, now.UID)
	require.Equal(u.T, u.resident.Status.ContainerStatuses[0].ContainerID, now.Status.ContainerStatuses[0].ContainerID)
	require.Zero(u.T, now.Status.ContainerStatuses[0].RestartCount)

	u.requireIntact(u.resident.Name, u.residentVolumes()...)
}

func (u *tenant) claim(v *volume, changes ...func(*h.Claim)) {
	u.T.Helper()
	if v.block {
		changes = append(changes, h.Block)
	}
	u.Claim(v.name, v.class, v.size, changes...)
}

func (u *tenant) adopt(v *volume) {
	u.T.Helper()
	pv := u.RancherPV(v.name, u.Class(nil, h.OfRancher), rancherPath, u.node.label)
	u.Shell(u.T, u.node.label, "mkdir -pm 777 "+pv.Spec.HostPath.Path)

	u.runWhenPossible("adopt", pv.Name)
	require.NotNil(u.T, u.Bound(v.name).Spec.CSI)
}

func (u *tenant) undelete(v *volume) {
	u.T.Helper()
	u.runWhenPossible("undelete", "-n", u.Name, v.name)
}

// runWhenPossible waits for the node's report that a command needs. The command itself must then work at once.
func (u *tenant) runWhenPossible(args ...string) {
	u.T.Helper()
	h.Eventually(u.T, func(c *assert.CollectT) { assert.NoError(c, u.site.localpath(append(args, "--dry-run")...)) })
	require.NoError(u.T, u.site.localpath(args...))
}

func (u *tenant) snapshot(volumes ...*volume) {
	u.T.Helper()
	for _, v := range volumes {
		u.Snapshot(v.name, v.name, "preferred")
	}
	for _, v := range volumes {
		u.Taken(v.name)
	}
}

// restoreAll makes a claim from each of the tenant's snapshots and backups.
func (u *tenant) restoreAll() (restored []*volume) {
	u.T.Helper()
	sources := map[string]*volume{}
	for _, v := range slices.Concat(u.kinds, []*volume{u.trashed, u.unmounted}) {
		sources[v.name] = v
	}

	var snapshots snapshotv1.VolumeSnapshotList
	require.NoError(u.T, u.List(u.T.Context(), &snapshots, client.InNamespace(u.Name)))
	require.Greater(u.T, len(snapshots.Items), len(u.kinds))
	for i, snapshot := range snapshots.Items {
		v := *sources[*snapshot.Spec.Source.PersistentVolumeClaimName]
		v.name = fmt.Sprintf("from-%s-%d", v.name, i)
		// Its copy is not to end in the trash.
		if v.class == u.trashed.class {
			v.class = "localpath"
		}
		u.claim(&v, h.From("VolumeSnapshot", snapshot.Name))
		restored = append(restored, &v)
	}
	return restored
}

func (u *tenant) grow(v *volume, size string) {
	u.T.Helper()
	claim := &h.Claim{ObjectMeta: u.Meta(v.name)}
	u.Merge(claim, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, size)

	h.Eventually(u.T, func(c *assert.CollectT) {
		u.Read(c, v.name, claim)
		assert.Equal(c, size, claim.Status.Capacity.Storage().String())
	})
}

// deleteClaims waits until the PVs are gone, and the data has left its place.
func (u *tenant) deleteClaims(volumes ...*volume) {
	u.T.Helper()
	var pvs []*corev1.PersistentVolume
	var checks []string
	for _, v := range volumes {
		pv := u.Bound(v.name)
		pvs = append(pvs, pv)
		checks = append(checks, "test ! -e "+u.Volume(pv).Status.Path)
		require.NoError(u.T, u.Delete(u.T.Context(), &h.Claim{ObjectMeta: u.Meta(v.name)}))
	}

	for _, pv := range pvs {
		u.AwaitGone(pv)
	}
	u.Shell(u.T, u.node.label, strings.Join(checks, "; "))
}

func (u *tenant) startPod(name string, volumes []*volume, changes ...func(*h.Pod)) *h.Pod {
	u.T.Helper()
	return u.Pod(name, append(changes, h.Needing(corev1.LabelHostname, u.node.label), func(pod *h.Pod) {
		main := &pod.Spec.Containers[0]
		main.Env = []corev1.EnvVar{{Name: "TENANT", Value: "blue"}}

		for _, v := range volumes {
			h.Using(v.name)(pod)
			if v.block {
				main.VolumeMounts = main.VolumeMounts[:len(main.VolumeMounts)-1]
				main.VolumeDevices = append(main.VolumeDevices, corev1.VolumeDevice{Name: v.name, DevicePath: v.file()})
			}
		}
	})...)
}

// file is where a pod finds the volume's data.
func (v *volume) file() string {
	if v.block {
		return "/dev/" + v.name
	}
	return "/" + v.name + "/data"
}

func (u *tenant) write(pod string, volumes ...*volume) {
	u.T.Helper()
	var script []string
	for _, v := range volumes {
		script = append(script, "dd if=/dev/urandom bs=64k count=16 conv=fsync of="+v.file())
	}
	u.In(pod, strings.Join(script, "; "))

	checksums := u.checksums(pod, volumes)
	for i, v := range volumes {
		v.checksum = checksums[i]
	}
}

func (u *tenant) requireIntact(pod string, volumes ...*volume) {
	u.T.Helper()
	checksums := u.checksums(pod, volumes)
	for i, v := range volumes {
		require.Equal(u.T, v.checksum, checksums[i], "the data of %s, seen by pod %s", v.name, pod)
	}
}

func (u *tenant) checksums(pod string, volumes []*volume) []string {
	u.T.Helper()
	script := []string{"set -o pipefail"}
	for _, v := range volumes {
		script = append(script, "head -c 1048576 "+v.file()+" | sha256sum")
	}

	checksums := strings.Split(u.In(pod, strings.Join(script, "; ")), "\n")
	require.Len(u.T, checksums, len(volumes))
	return checksums
}

package control_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const shippedClass = "localpath-atomic"

// database is the claims data and wal of a pod named db, on a node with a real disk.
type database struct {
	*h.Space

	controller         h.Controller
	snapshotController *h.Process
	machine            *h.Machine
	volumes            []*api.LocalPathVolume
}

func startDatabase(t *testing.T, groupCRDs bool) *database {
	t.Helper()
	d := &database{Space: newSpace(t)}
	disk := h.NewDisk(t, "ext4", h.GiB)
	t.Cleanup(func() {
		d.Kubectl(t, "delete", "crd", "volumesnapshots.snapshot.storage.k8s.io", "volumesnapshotcontents.snapshot.storage.k8s.io", "--timeout=3m")
	})
	if groupCRDs {
		d.snapshotController = d.StartSnapshotController(t, "--kube-api-qps=100")
	} else {
		d.snapshotController = d.StartSnapshotController(t, "--kube-api-qps=100", "--feature-gates=CSIVolumeGroupSnapshot=false")
		d.Kubectl(t, "delete", "crd", "volumegroupsnapshots."+groupv1.GroupName,
			"volumegroupsnapshotcontents."+groupv1.GroupName, "volumegroupsnapshotclasses."+groupv1.GroupName)
	}

	d.controller, d.machine = d.StartController(), d.NewMachine(h.MiB)
	d.machine.Join(d.Name+"-a", nil, "--pool", "default="+disk.Path)
	t.Cleanup(d.removeSnapshots)
	for _, name := range []string{"data", "wal"} {
		d.Claim(name, "localpath", "16Mi", h.On(d.machine.Node.Name), func(c *h.Claim) { c.Labels = map[string]string{"app": "db"} })
	}
	d.volumes = []*api.LocalPathVolume{d.Volume(d.Bound("data")), d.Volume(d.Bound("wal"))}
	d.Pod("db", h.Using("data"), h.Using("wal"), h.Needing("no", "node"))
	h.Eventually(t, func(c *assert.CollectT) { d.Read(c, shippedClass, &snapshotv1.VolumeSnapshotClass{}) })
	return d
}

func (d *database) removeSnapshots() {
	_, _ = d.Try("kubectl", "-n", d.Name, "delete", "volumegroupsnapshots", "--all", "--wait=false") // The kind may not exist.
	d.Kubectl(d.T, "-n", d.Name, "delete", "volumesnapshots,localpathrollbacks", "--all", "--timeout=3m")
	d.awaitObjects(0)
}

func (d *database) awaitObjects(count int) (objects api.LocalPathSnapshotList) {
	d.T.Helper()
	h.Eventually(d.T, func(c *assert.CollectT) {
		require.NoError(c, d.List(context.Background(), &objects))
		assert.Len(c, objects.Items, count)
	})
	return objects
}

func (d *database) write(text string) {
	d.T.Helper()
	for _, v := range d.volumes {
		require.NoError(d.T, os.WriteFile(filepath.Join(v.Status.Path, "file"), []byte(text), 0o600))
	}
}

func (d *database) read() string {
	d.T.Helper()
	return h.Run(d.T, "paste", d.volumes[0].Status.Path+"/file", d.volumes[1].Status.Path+"/file")
}

var readyName = regexp.MustCompile(`snapshot (\S+) is ready`)

// snapshot runs the command, and returns the names that it has made.
func (d *database) snapshot(args ...string) (names []string) {
	d.T.Helper()
	for _, match := range readyName.FindAllStringSubmatch(d.Localpath(append([]string{"snapshot", "-n", d.Name}, args...)...), -1) {
		names = append(names, match[1])
	}
	return names
}

func (d *database) snapshotNames(t require.TestingT) (names []string) {
	var list snapshotv1.VolumeSnapshotList
	require.NoError(t, d.List(context.Background(), &list, client.InNamespace(d.Name)))
	for _, snapshot := range list.Items {
		names = append(names, snapshot.Name)
	}
	return names
}

func (d *database) group(name, app string) *groupv1.VolumeGroupSnapshot {
	d.T.Helper()
	h.Eventually(d.T, func(c *assert.CollectT) { d.Read(c, shippedClass, &groupv1.VolumeGroupSnapshotClass{}) })
	group := &groupv1.VolumeGroupSnapshot{ObjectMeta: d.Meta(name), Spec: groupv1.VolumeGroupSnapshotSpec{
		VolumeGroupSnapshotClassName: new(shippedClass),
		Source:                       groupv1.VolumeGroupSnapshotSource{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
	}}
	d.Add(group)
	return group
}

func TestAVolumeGroupSnapshotIsTakenOnceRolledBackAndDeleted(t *testing.T) {
	d := startDatabase(t, true)
	d.write("old")

	t.Log("There is no handle before the instant. A group that is deleted then leaves nothing.")
	d.machine.Signal(syscall.SIGSTOP)
	dropped := d.group("dropped", "db")
	d.awaitObjects(2)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, " false", d.Kubectl(c, "get", "volumegroupsnapshotcontents", "-o",
			"jsonpath={.items[*].status.volumeGroupSnapshotHandle} {.items[*].status.readyToUse}"))
		d.Read(c, "dropped", dropped)
		assert.NotNil(c, dropped.Status)
	})
	d.Remove(dropped)
	d.machine.Signal(syscall.SIGCONT)
	d.awaitObjects(0)

	d.Apply("group-snapshot.yaml")
	group := &groupv1.VolumeGroupSnapshot{ObjectMeta: d.Meta("nightly")}
	h.Eventually(t, func(c *assert.CollectT) { assert.Len(c, d.snapshotNames(c), 2) })
	for _, name := range d.snapshotNames(t) {
		content, object := d.Taken(name)
		require.True(t, *object.Status.Atomic)
		require.Equal(t, object.Spec.Group.Handle, *content.Status.VolumeGroupSnapshotHandle)
	}
	members := d.awaitObjects(2)

	d.write("new")
	d.Localpath("rollback", "-n", d.Name, "wal", "--to", "nightly")
	require.Equal(t, "old\told", d.read())

	d.Remove(group)
	for _, member := range members.Items {
		d.AwaitGone(&member)
		require.NoDirExists(t, member.Status.Path)
	}

	t.Log("Members on different nodes are refused.")
	other := d.AddMachine(d.Name+"-b", 10*h.MiB, nil)
	d.Claim("far", "localpath", "1Mi", h.On(other.Node.Name), func(c *h.Claim) { c.Labels = map[string]string{"app": "db"} })
	d.Volume(d.Bound("far"))
	d.group("apart", "db")
	d.Event("apart", "share one instant only on one node.*"+other.Node.Name)
	d.Diagnosis("volumegroupsnapshot/"+d.Name+"/apart.*it has failed", "-n", d.Name)
	d.Diagnosis("only on one node", "-n", d.Name, "vgs/apart")
	d.Pod("apart", h.Using("data"), h.Using("far"), h.Needing("no", "node"))
	_, err := d.CLI("snapshot", "-n", d.Name, "pod/apart")
	require.ErrorContains(t, err, "share one instant only on one node")
}

func TestTheCommandTakesGroupsAndPrunesOnlyItsOwnWithoutTheGroupCRDs(t *testing.T) {
	d := startDatabase(t, false)
	d.Snapshot("by-hand", "data", "required")
	alone := d.snapshot("data")
	keeping := func(count string, more ...string) []string {
		return append([]string{"pod/db", "--series", "nightly", "--keep", count}, more...)
	}
	first, second := d.snapshot(keeping("2")...), d.snapshot(keeping("2")...)
	_, data := d.Taken(second[0])
	_, wal := d.Taken(second[1])
	require.Equal(t, data.Spec.Group, wal.Spec.Group)
	require.Contains(t, d.Localpath(append([]string{"snapshot", "-n", d.Name}, keeping("2", "--dry-run")...)...), "deleting "+first[0])

	t.Log("Until the new one is taken, it has no handle and nothing is pruned.")
	d.machine.Signal(syscall.SIGSTOP)
	output, err := d.CLI(append([]string{"snapshot", "-n", d.Name}, keeping("1", "--timeout", "1s")...)...)
	require.ErrorContains(t, err, "is still asked for")
	late := regexp.MustCompile(`taking snapshot (\S+)`).FindAllStringSubmatch(output, -1)
	h.Eventually(t, func(c *assert.CollectT) {
		var snapshot snapshotv1.VolumeSnapshot
		var content snapshotv1.VolumeSnapshotContent
		d.Read(c, late[0][1], &snapshot)
		require.Equal(c, "0%", snapshot.Annotations["localpath.io/progress"])
		d.Read(c, "snapcontent-"+string(snapshot.UID), &content)
		require.Nil(c, ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{}).SnapshotHandle)
	})
	require.Subset(t, d.snapshotNames(t), append(first, second...))
	d.machine.Signal(syscall.SIGCONT)
	d.Taken(late[0][1])
	d.Taken(late[1][1])

	last := d.snapshot(keeping("2")...)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.ElementsMatch(c, []string{"by-hand", alone[0], late[0][1], late[1][1], last[0], last[1]}, d.snapshotNames(c))
	})

	t.Log("A group is rolled back whole or not at all.")
	d.Remove(&snapshotv1.VolumeSnapshot{ObjectMeta: d.Meta(last[1])})
	for want, args := range map[string][]string{
		"which has been deleted":   {"data", "--to", last[0]},
		"and not of wal":           {"wal", "--to", alone[0]},
		"there is no snapshot old": {"data", "--to", "old"},
	} {
		_, err := d.CLI(append([]string{"rollback", "-n", d.Name}, args...)...)
		require.ErrorContains(t, err, want)
	}
}

// This node's pool is a tmpfs and it has no cgroups, so a volume in use has no instant.
func TestATornSnapshotIsRefusedOrSaysSoEverywhere(t *testing.T) {
	s, _, m := startWithSnapshots(t)
	t.Cleanup(func() { s.Kubectl(t, "-n", s.Name, "delete", "volumesnapshots", "--all", "--timeout=3m") })
	driver, v := m.Driver(), h.Volume{Volume: &csi.Volume{VolumeId: s.Bound("data").Spec.CSI.VolumeHandle}}
	target := driver.Publish(v)

	s.Snapshot("refused", "data", "required")
	s.Event("refused", "must show one instant.*has no --cgroup-root.*is not tried again")
	s.Diagnosis("must show one instant.*take another", "-n", s.Name, "volumesnapshot/refused")
	h.Eventually(t, func(c *assert.CollectT) { s.Read(c, shippedClass, &snapshotv1.VolumeSnapshotClass{}) })
	_, err := s.CLI("snapshot", "-n", s.Name, "data")
	require.ErrorContains(t, err, "no snapshot was taken")

	torn := s.Snapshot("torn", "data", "preferred")
	s.Taken("torn")
	s.Event("torn", "SnapshotNotAtomic.*cannot be paused")
	s.Read(t, "torn", torn)
	require.Equal(t, "false", torn.Annotations["localpath.io/atomic"])

	restored := s.Claim("restored", "localpath", "1Mi", h.From("VolumeSnapshot", "torn"))
	s.Bound("restored")
	s.Event("restored", "CopyNotAtomic.*cannot be paused")
	s.Read(t, "restored", restored)
	require.Equal(t, "false", restored.Annotations["localpath.io/atomic"])
	require.Equal(t, 2, strings.Count(s.Localpath("ls", "-n", s.Name, "restored", "torn"), "Ready,Torn"))

	driver.Unpublish(v, target)
	require.Contains(t, s.Localpath("rollback", "-n", s.Name, "data", "--to", "torn"), "TORN")
	rolledBack := &h.Claim{}
	s.Read(t, "data", rolledBack)
	require.Equal(t, "false", rolledBack.Annotations["localpath.io/atomic"])
	s.Listed(`data .* Ready,Torn`)
}

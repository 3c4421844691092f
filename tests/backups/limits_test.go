package backups_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestTheHandleComesAtTheInstantAndNotAfterTheUpload(t *testing.T) {
	s := start(t)
	store := h.StartRESTStore(t, h.TempDir(t))
	s.AddStore("rest", store.Settings)
	s.claimWith("data", writeWord("before"))
	s.Backup("data")
	t.Log("Other claims have been promised nearly all of the pool.")
	var own api.LocalPathNode
	h.Eventually(t, func(c *assert.CollectT) {
		s.Read(c, s.a.ID, &own)
		assert.Equal(c, 64*h.MiB, own.Status.Pools[0].Promised)
	})
	promised := own.Status.Pools[0].Reservable - 8*h.MiB
	s.Claim("rest", "localpath", fmt.Sprint(promised), h.On(s.a.name))
	s.Bound("rest")
	s.in(s.a, "data", randomFile("file", 56))

	status := func(c require.TestingT) (found snapshotv1.VolumeSnapshotContentStatus) {
		var snapshot snapshotv1.VolumeSnapshot
		var content snapshotv1.VolumeSnapshotContent
		s.Read(c, "slow", &snapshot)
		s.Read(c, "snapcontent-"+string(snapshot.UID), &content)
		require.NotNil(c, content.Status)
		return *content.Status
	}
	store.Signal(syscall.SIGSTOP)
	s.a.Signal(syscall.SIGSTOP)
	s.ask("slow", "rest")
	s.await("slow", "^Copying")
	require.Nil(t, status(t).SnapshotHandle, "the node has not even begun")
	require.Nil(t, status(t).CreationTime)

	s.a.Signal(syscall.SIGCONT)
	h.Eventually(t, func(c *assert.CollectT) { assert.NotNil(c, status(c).SnapshotHandle) })
	s.in(s.a, "data", writeWord("after"))
	require.NotNil(t, status(t).CreationTime)
	require.False(t, *status(t).ReadyToUse)
	h.Eventually(t, func(c *assert.CollectT) {
		children := s.a.Children()
		require.NotEmpty(c, children)
		score, _ := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", children[0].PID))
		assert.Equal(c, "1000\n", string(score), "restic goes first when memory is short")
	})

	store.Signal(syscall.SIGCONT)
	s.awaitStored("slow")
	s.Localpath("rollback", "-n", s.Name, "data", "--to", "slow", "--timeout", h.Patience.String())
	require.Equal(t, "before", s.in(s.a, "data", readWord))

	t.Log("The data from before the rollback goes when its time is over.")
	kept := s.Kubectl(t, "-n", s.Name, "get", "volumesnapshots", "-l", "localpath.io/rollback", "-o", "name")
	require.NotEmpty(t, s.Kubectl(t, "-n", s.Name, "get", kept, "-o", `jsonpath={.metadata.annotations.localpath\.io/expires}`))
	s.Kubectl(t, "-n", s.Name, "annotate", "--overwrite", kept, "localpath.io/expires=2020-01-01T00:00:00Z")
	s.awaitNothingLeft(s.a)

	t.Log("Borrowed room is given back when its owner needs it.")
	takeBack := func(from string) {
		s.in(s.a, "rest", fmt.Sprintf(`fallocate -l %d "$0"/promised`, promised-h.MiB))
		s.Event("data", "RoomGivenBack: VolumeSnapshot "+from)
		s.awaitNoLocalCopy(s.a)
	}
	s.Localpath("rollback", "-n", s.Name, "data", "--to", "slow", "--timeout", h.Patience.String())
	takeBack("data-before-rollback")
	s.in(s.a, "rest", `rm "$0"/promised`)
	store.Signal(syscall.SIGSTOP)
	defer store.Signal(syscall.SIGCONT)
	s.ask("stuck", "rest")
	s.Event("stuck", "SnapshotCreated")
	takeBack("stuck")
	s.await("slow", "^Ready")
}

func (s *site) awaitNoLocalCopy(n *node) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		copies, _ := os.ReadDir(filepath.Join(n.pool, ".localpath", "snapshots"))
		assert.Empty(c, copies)
	})
}

// pathOf makes a file whose path in the volume has so many bytes.
func pathOf(length int) string {
	name := strings.Repeat("n", 199)
	return fmt.Sprintf(`cd "$0"; for n in $(seq %d); do mkdir -p %[2]s; cd -P %[2]s; done; echo deep >%s;`, length/200, name, strings.Repeat("f", length%200))
}

func TestWhatWouldNotRestoreIsRefusedAndHoldsUpNothing(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.claimWith("data", "")
	for script, cause := range map[string]string{
		pathOf(4060): `the path "n+.*/f+" is 4060 bytes long`, pathOf(4262): "bytes long, and a backup can restore none over 4000",
		`truncate -s 15T "$0"/hole`: `"hole", which is 15Ti long`,
	} {
		h.Run(t, "bash", "-ec", script, s.Volume(s.Bound("data")).Status.Path)
		s.refused(cause+".*not tried again", "backup", "-n", s.Name, "data")
		s.in(s.a, "data", `rm -r "$0"/*`)
	}

	t.Log("A refused backup that nobody deletes keeps no copy, and blocks no other.")
	s.in(s.a, "data", `truncate -s 15T "$0"/hole`)
	s.ask("refused", "nas")
	s.await("refused", "^Refused")
	h.Run(t, "bash", "-ec", `rm "$0"/hole;`+pathOf(3999), s.Volume(s.Bound("data")).Status.Path)
	s.restore("again", s.Backup("data")[0])
	require.Equal(t, "deep", s.in(s.b, "again", `find "$0" -type f -execdir cat {} +`))
	s.await("refused", "^Refused")
	s.awaitNoLocalCopy(s.a)

	t.Log("A namespace's slow backups leave a turn for the others.")
	greedy := &site{Space: s.NewSpace(t), a: s.a, b: s.b}
	for _, claim := range []string{"one", "two", "three"} {
		greedy.claimWith(claim, `truncate -s 1000G "$0"/hole`)
		greedy.Localpath("backup", "-n", greedy.Name, claim, "--wait=false")
	}
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, 2, strings.Count(resticsOf(s.a), "claim=")-strings.Count(resticsOf(s.a), "--stdin"))
	})
	// They need not take the cores meanwhile.
	for _, child := range s.a.Children() {
		h.Run(t, "sh", "-c", `renice -n 19 -p $(ls /proc/$0/task) || true`, fmt.Sprint(child.PID))
	}
	s.Backup("data")
	for _, r := range greedy.listed(t) {
		require.Equal(t, "Copying", r.State)
	}
	s.Kubectl(t, "-n", greedy.Name, "delete", "volumesnapshots", "--all", "--timeout", h.Patience.String())
	h.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.a.driver.Mounts()) })
}

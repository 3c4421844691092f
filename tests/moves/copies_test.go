package moves_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func (s *site) startSnapshots() {
	s.T.Helper()
	s.StartSnapshotController(s.T, "--kube-api-qps=100")
	s.T.Cleanup(func() {
		s.Kubectl(s.T, "-n", s.Name, "delete", "volumesnapshots,localpathrollbacks", "--all", "--timeout=3m")
		h.Eventually(s.T, func(c *assert.CollectT) {
			var left api.LocalPathSnapshotList
			require.NoError(c, s.List(context.Background(), &left))
			assert.Empty(c, left.Items)
		})
	})
}

// inVolume runs a script on a claim that no pod uses. The script gets the path of its file, or of its device, as $0.
func (s *site) inVolume(n *node, claim, script string) string {
	s.T.Helper()
	v := h.VolumeOf(s.Bound(claim))
	target := n.driver.Publish(v)
	defer n.driver.Unpublish(v, target)
	return h.Run(s.T, "sh", "-ec", script, blocksIn(target))
}

const readWord = `head -c 3 "$0"`

func writeWord(word string) string { return `echo ` + word + ` 1<>"$0"` }

func TestRestoresAndClonesLandOnAnyNode(t *testing.T) {
	s := newSite(t)
	a, b := s.addNode(ext4(t, "default")), s.addNode(ext4(t, "default"))
	hidden := s.addNode(map[string]string{"default": h.NewTmpfs(t, 128*h.MiB)})
	s.startKubelet()
	s.startSnapshots()

	type kind struct {
		class   string
		changes []func(*h.Claim)
	}
	directory, image, block := kind{class: "localpath"}, kind{class: "localpath-strict"}, kind{"localpath", []func(*h.Claim){h.Block}}
	claim := func(name string, k kind, size string, on *node, more ...func(*h.Claim)) {
		s.Claim(name, k.class, size, append(append(more, k.changes...), h.On(on.name))...)
	}
	for name, k := range map[string]kind{"directory": directory, "image": image, "block": block} {
		claim(name, k, "16Mi", a)
		s.inVolume(a, name, writeWord("old"))
		s.Snapshot(name, name, "required")
		s.Taken(name)
		s.inVolume(a, name, writeWord("new"))
		claim(name+"-restored", k, "32Mi", b, h.From("VolumeSnapshot", name))
		claim(name+"-cloned", k, "16Mi", b, h.From("PersistentVolumeClaim", name))
	}
	claim("directory-in-image", image, "16Mi", b, h.From("VolumeSnapshot", "directory"))

	for _, name := range []string{"directory", "image", "block"} {
		require.Equal(t, "old", s.inVolume(b, name+"-restored", readWord), name)
		require.Equal(t, "new", s.inVolume(b, name+"-cloned", readWord), name)
		require.True(t, *s.Volume(s.Bound(name + "-cloned")).Status.Atomic)
	}
	require.Equal(t, "old", s.inVolume(b, "directory-in-image", readWord))
	s.inVolume(b, "image-restored", `dd if=/dev/zero of="$0" bs=1M count=30 conv=fsync status=none`)

	t.Log("A claim waits for a link that is cut, and says so. One whose writers can be neither paused nor watched is refused.")
	s.database(hidden)
	mend := s.cut(b, resetting...)
	claim("busy", directory, "32Mi", b, h.From("PersistentVolumeClaim", "data-db-0"))
	s.Event("busy", "PeerUnreachable: .*"+hidden.ip+".*"+b.ip+":"+port)
	mend()
	s.Event("busy", "must show one instant.*stop the pod first.*delete it, and make it again")
	s.Kubectl(t, "-n", s.Name, "delete", "statefulset/db", "pvc/busy", "--cascade=foreground", "--timeout", h.Patience.String())
	claim("busy", directory, "32Mi", b, h.From("PersistentVolumeClaim", "data-db-0"))
	require.True(t, *s.Volume(s.Bound("busy")).Status.Atomic)
	s.awaitNothingLeft()
}

func TestSnapshotsGoAlongOrStayUsable(t *testing.T) {
	s, a, b := start(t)
	s.startSnapshots()
	s.Claim("data", "localpath", "16Mi", h.On(a.name))
	s.inVolume(a, "data", writeWord("old"))
	s.Snapshot("s", "data", "required")
	_, before := s.Taken("s")
	s.inVolume(a, "data", writeWord("new"))

	require.Contains(t, s.run("move", "data", "--keep-for=0"), "snapshots that go along: 1")
	h.Eventually(t, func(c *assert.CollectT) {
		content, after := s.Taken("s")
		assert.Equal(c, []string{b.ID, after.Status.PoolUUID}, []string{content.Labels[api.NodeIDLabel], content.Annotations["localpath.io/pool-uuid"]})
		assert.Equal(c, before.Status.Taken, after.Status.Taken)
	})
	s.awaitNothingLeft()
	entries, err := os.ReadDir(a.pools["default"] + "/.localpath/snapshots")
	require.NoError(t, err)
	require.Empty(t, entries)

	require.Contains(t, s.run("move", "data", "--leave-snapshots"), "snapshots that stay where they are")
	s.Claim("restored", "localpath", "16Mi", h.On(a.name), h.From("VolumeSnapshot", "s"))
	require.Equal(t, "old", s.inVolume(a, "restored", readWord))
	s.refused("first run localpath move -n "+s.Name+" snapshot/s --to "+a.name, "rollback", "data", "--to", "s")

	s.run("move", "snapshot/s", "--to", a.name)
	s.run("rollback", "data", "--to", "s")
	require.Equal(t, "old", s.inVolume(a, "data", readWord))
}

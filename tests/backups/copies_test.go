package backups_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func (s *site) dirOf(claim string) string { return s.Volume(s.Bound(claim)).Status.Path }

func (s *site) requireTree(want treeFacts, claim string) {
	s.T.Helper()
	got := factsOf(s.T.(*testing.T), s.dirOf(claim)) //nolint:forcetypeassert // No benchmark uses this.
	require.Equal(s.T, want.entries, got.entries, claim)
	require.Equal(s.T, want.contents, got.contents, claim)
	// A copy may round data up to 8 KiB, and XFS allocates a little ahead.
	require.Less(s.T, got.taken, 2*want.taken+4*h.MiB, "the holes of %s", claim)
}

// Each round has another filesystem as its source, and the other two as destinations. LOCALPATH_SEED replays a run.
func TestAllCopiesOfAnOddTreeAgree(t *testing.T) {
	h.Long(t)
	seed := h.Setting("SEED", 1)
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	nodes := []*node{s.a, s.addNode("x", "xfs"), s.addNode("t", "btrfs")}
	run := func(args ...string) { s.Localpath(append(args, "-n", s.Name, "--timeout", h.Patience.String())...) }

	for round := range h.Setting("TREES", len(nodes)) {
		home, second, third := nodes[round%3], nodes[(round+1)%3], nodes[(round+2)%3]
		s.Claim("data", "localpath", "24Mi", h.On(home.name))
		growOddTree(t, random, s.dirOf("data"))
		want, snapshot := factsOf(t, s.dirOf("data")), fmt.Sprint("local", round)

		s.Snapshot(snapshot, "data", "required")
		s.Taken(snapshot)
		backup := s.Backup("data")[0]
		s.Claim("from-snapshot", "localpath", "24Mi", h.On(home.name), h.From("VolumeSnapshot", snapshot))
		s.Claim("clone", "localpath", "24Mi", h.On(second.name), h.From("PersistentVolumeClaim", "data"))
		s.Claim("from-backup", "localpath", "24Mi", h.On(third.name), h.From("VolumeSnapshot", backup))
		// An image is what holds a restore to the claim's own size, where the kernel has no quotas.
		s.Claim("held-to-size", "localpath-strict", "24Mi", h.On(second.name), h.From("VolumeSnapshot", backup))
		run("backups", "check", backup)
		for _, claim := range []string{"from-snapshot", "clone", "from-backup"} {
			s.requireTree(want, claim)
		}
		image := h.VolumeOf(s.Bound("held-to-size"))
		target := second.driver.Publish(image)
		require.Equal(t, want.contents, factsOf(t, target).contents, "in an image")
		second.driver.Unpublish(image, target)

		alone := h.TempDir(t)
		store.Restic(t, s.Bound("data").Name, "restore", "latest:/data", "--sparse", "--target", alone)
		require.Equal(t, want.contents, factsOf(t, alone).contents, "with restic alone")
		require.NoError(t, os.RemoveAll(alone))

		setFlags(t, s.dirOf("data"), 0)
		require.NoError(t, os.WriteFile(filepath.Join(s.dirOf("data"), "later"), nil, 0o600))
		run("rollback", "data", "--to", snapshot)
		s.requireTree(want, "data")
		run("move", "data", "--to", third.name, "--keep-for=0", "--leave-snapshots")
		s.requireTree(want, "data")

		if home == nodes[2] {
			// A pod needs no privilege for this.
			setFlags(t, s.dirOf("from-snapshot"), 0)
			h.Run(t, "sh", "-ec", `btrfs -q subvolume create "$0"/sub; : >"$0"/sub/file; btrfs property set "$0"/sub ro true`, s.dirOf("from-snapshot"))
		}
		s.Kubectl(t, "-n", s.Name, "delete", "pvc,volumesnapshots", "--all", "--timeout", h.Patience.String())
		s.awaitNothingLeft(nodes...)
		h.Eventually(t, func(c *assert.CollectT) {
			for _, n := range nodes {
				assert.Empty(c, h.Run(t, "find", n.pool, "-ignore_readdir_race", "-mindepth", "1", "-maxdepth", "3", "-name", "pvc-*"), n.name)
			}
		})
	}
	s.checkRefusals(t, nodes[0], nodes[1], nodes[2])
}

// checkRefusals sends what only btrfs can keep to a filesystem that cannot.
func (s *site) checkRefusals(t *testing.T, ext4, xfs, btrfs *node) {
	t.Helper()
	for name, c := range map[string]struct {
		to     *node
		create func(path string)
	}{
		"year-3000": {ext4, func(path string) {
			h.Run(t, "mkfifo", path)
			setTime(t, path, time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC))
		}},
		"large-attribute": {ext4, func(path string) {
			h.Run(t, "touch", path)
			require.NoError(t, unix.Setxattr(path, "user.large", make([]byte, 10_000), 0))
		}},
		"long-symlink": {xfs, func(path string) { require.NoError(t, os.Symlink(strings.Repeat("t", 2000), path)) }},
		"dirsync": {xfs, func(path string) {
			h.Run(t, "mkdir", path)
			setFlags(t, path, flagDirSync)
		}},
	} {
		s.Claim(name, "localpath", "8Mi", h.On(btrfs.name))
		c.create(filepath.Join(s.dirOf(name), name))
		refusal := `cannot keep "` + name + `"`
		s.Claim(name+"-restored", "localpath", "8Mi", h.On(c.to.name), h.From("VolumeSnapshot", s.Backup(name)[0]))
		s.refused(refusal, "move", "-n", s.Name, name, "--to", c.to.name)
		s.Event(name+"-restored", refusal)
		if c.to == ext4 {
			s.Claim(name+"-image", "localpath-strict", "8Mi", h.On(btrfs.name), h.From("PersistentVolumeClaim", name))
			s.Event(name+"-image", refusal)
		}
	}
}

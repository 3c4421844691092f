package control_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func awaitPool(s *h.Space, m *h.Machine, name string, want api.PoolCondition) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var node api.LocalPathNode
		s.Read(c, m.ID, &node)
		at := slices.IndexFunc(node.Status.Pools, func(pool api.Pool) bool { return pool.Name == name })
		require.GreaterOrEqual(c, at, 0)
		assert.Equal(c, want, node.Status.Pools[at].Condition)
	})
}

// poolsAt returns a configuration with the named pools, each in a directory of that name.
func poolsAt(dirs map[string]string) string {
	var pools []string
	for name, dir := range dirs {
		pools = append(pools, fmt.Sprintf("%s: {path: %s/%[1]s, reserved: 0}", name, dir))
	}
	return "pools: {" + strings.Join(pools, ", ") + "}"
}

// startWithPools returns a node whose pools follow the ConfigMap, and a way to edit that.
func startWithPools(s *h.Space, m *h.Machine, dirs map[string]string) (edit func()) {
	s.T.Helper()
	configMap := addConfigMap(s, "localpath-config", map[string]string{"config.yaml": poolsAt(dirs)})
	m.Join(s.Name, nil, "--pool-root", os.TempDir())
	return func() { s.Merge(configMap, `{"data":{"config.yaml":%q}}`, poolsAt(dirs)) }
}

func TestOnlyAFrozenPoolWaits(t *testing.T) {
	s, disk := newSpace(t), h.NewDisk(t, "ext4", 200*h.MiB)
	s.StartController()
	m := s.NewMachine(20 * h.MiB)
	dirs := map[string]string{"cold": disk.Path, "warm": m.Pool}
	edit := startWithPools(s, m, dirs)
	cold := s.Class(map[string]string{"pool": "cold"})
	s.Claim("held", cold, "1Mi", h.On(s.Name))
	held := s.Bound("held")
	requireServesWarm := func(claim string) {
		t.Helper()
		s.Claim(claim, "localpath", "1Mi", h.On(s.Name))
		require.Equal(t, "warm", s.Volume(s.Bound(claim)).Status.Pool)
	}

	thaw := disk.Freeze()
	for i := range 9 {
		s.Claim(fmt.Sprint("waits-", i), cold, "1Mi", h.On(s.Name))
	}
	requireServesWarm("after-claims")
	s.Diagnosis("pool cold .* is stalled.*fsfreeze")
	output, _ := s.CLI("df")
	require.Regexp(t, `cold .*Stalled`, output)

	dirs["beside"], dirs["added"] = disk.Path, m.Pool
	edit()
	awaitPool(s, m, "added", api.PoolOnline)
	awaitPool(s, m, "beside", api.PoolStalled)
	delete(dirs, "added")
	edit()
	// A node starts with the last configuration that it has seen.
	h.Eventually(t, func(c *assert.CollectT) {
		var node api.LocalPathNode
		s.Read(c, m.ID, &node)
		assert.Len(c, node.Status.Pools, len(dirs))
	})

	m.Kill()
	m.Start()
	requireServesWarm("after-restart")
	s.Event("held", "PoolOffline.*is stalled")

	thaw()
	awaitPool(s, m, "beside", api.PoolOnline)
	for i := range 9 {
		s.Bound(fmt.Sprint("waits-", i))
	}
	require.Equal(t, "cold", s.Volume(held).Status.Pool)
	require.NotContains(t, s.Kubectl(t, "-n", s.Name, "get", "events"), "DataMissing")
}

func TestAPartialCopyIsAcceptedOnlyWithItsVolumesKept(t *testing.T) {
	s, _, m := start(t, 20*h.MiB)
	paths := map[string]string{}
	for _, claim := range []string{"whole", "half", "unrecorded"} {
		s.Claim(claim, "localpath", "5Mi", h.On(m.Node.Name))
		paths[claim] = s.Volume(s.Bound(claim)).Status.Path
	}
	half := s.Bound("half")
	require.NoError(t, os.WriteFile(paths["half"]+"/table", make([]byte, 4*h.MiB), 0o600))
	m.Kill()
	m.Start()
	h.Eventually(t, func(c *assert.CollectT) { assert.False(c, s.Volume(half).Status.Used.IsZero()) })
	_, err := s.CLI("accept-disk", m.Node.Name, "default", "--keep-volumes")
	require.ErrorContains(t, err, "nothing to accept")

	// The copy's marker is of format 1, and the state directory is lost, so only the cluster remembers.
	m.Kill()
	disk := h.NewDisk(t, "ext4", 64*h.MiB)
	h.Run(t, "sh", "-ec", `cp -a "$0/." "$1"; cd "$1"; rm */table ".localpath/volumes/$2.json"; rmdir .localpath/snapshots
		sed -i /filesystem/d .localpath/pool.json; rm -r "$3/plugins"`, m.Pool, disk.Path, s.Bound("unrecorded").Name, m.Dir)
	disk.Cover(m.Pool)
	m.Start()
	t.Cleanup(m.Kill)
	awaitPool(s, m, "default", api.PoolFilesystemChanged)
	s.Diagnosis("another filesystem.*--keep-volumes")
	_, err = s.CLI("accept-disk", m.Node.Name, "default")
	require.ErrorContains(t, err, "add --keep-volumes")

	findings := `(?s)checked: .*; 2 have.*not checked: that every file has arrived.*`
	output := s.Follow("docs/pools.md", "localpath accept-disk", "n1.example.test fast", m.Node.Name+" default")
	require.Regexp(t, findings, output)
	require.Contains(t, output, half.Name+" holds 4Ki, but held 4Mi")
	require.Contains(t, output, s.Bound("unrecorded").Name+" has no record here")

	// An old node is not sent the order.
	m.Kill()
	s.Kubectl(t, "patch", "localpathnode", m.ID, "--subresource=status", "--type=merge", "-p", `{"status":{"protocol":null}}`)
	_, err = s.CLI("accept-disk", m.Node.Name, "default", "--keep-volumes")
	require.ErrorContains(t, err, "too old")
	m.Start()
	s.Kubectl(t, "wait", "localpathnode", m.ID, "--for=jsonpath={.status.protocol}")
	awaitPool(s, m, "default", api.PoolFilesystemChanged)

	require.NoError(t, os.WriteFile(paths["half"]+"/table", make([]byte, 4*h.MiB), 0o600))
	output = s.Localpath("accept-disk", m.Node.Name, "default", "--keep-volumes")
	require.Regexp(t, findings+"has no record here", output)
	require.NotContains(t, output, "but held", "the findings are those of the moment of acceptance")
	require.Equal(t, paths["whole"], s.Volume(s.Bound("whole")).Status.Path)
}

func TestAPurgeThatCannotFinishIsReportedAndItsPoolForgottenOnlyWhenEmpty(t *testing.T) {
	s, disk := newSpace(t), h.NewDisk(t, "ext4", 200*h.MiB)
	s.StartController()
	m := s.NewMachine(10 * h.MiB)
	dirs := map[string]string{"old": disk.Path, "lost": m.Pool, "new": m.Pool}
	edit := startWithPools(s, m, dirs)
	claim := s.Claim("data", s.Class(map[string]string{"pool": "old"}), "20Mi", h.On(s.Name))
	s.Claim("lost", s.Class(map[string]string{"pool": "lost"}), "1Mi", h.On(s.Name))
	s.Bound("lost")
	dir := s.Volume(s.Bound("data")).Status.Path
	h.Run(t, "sh", "-ec", `cd "$0"; for d in a b c; do mkdir $d; head -c 4M /dev/zero >$d/file; done
		chattr +i a/file c "$0"; mount --bind b/file b/file`, dir)
	requireRefused := func(pool, why string) {
		t.Helper()
		h.Eventually(t, func(c *assert.CollectT) {
			_, err := s.CLI("forget-pool", s.Name, pool, "--dry-run")
			assert.ErrorContains(c, err, why)
		})
	}

	requireRefused("old", "still configured")
	delete(dirs, "old")
	delete(dirs, "lost")
	edit()
	requireRefused("old", "still holds 1 volume")

	s.Remove(claim)
	s.Diagnosis(`remove deleted volume.*b/file.*unmount`)
	require.Regexp(t, `^[^\n]*/b/file\s*$`, h.Run(t, "find", disk.Path, "-name", "file"))
	var node api.LocalPathNode
	s.Read(t, m.ID, &node)
	require.InDelta(t, 4*h.MiB, node.Status.Failures[0].Bytes, float64(64*h.KiB))
	requireRefused("old", "still holds 1 deleted")

	h.Run(t, "sh", "-ec", `umount "$0"/old/.localpath/trash/*/b/file`, disk.Path)
	m.Kill()
	m.Start()
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.CLI("forget-pool", s.Name, "old", "--dry-run")
		assert.NoError(c, err)
	})

	disk.Unmount()
	awaitPool(s, m, "old", api.PoolDiskMissing)
	_, err := s.CLI("accept-disk", s.Name, "old")
	require.ErrorContains(t, err, "run localpath forget-pool")
	require.Contains(t, s.Follow("docs/pools.md", "localpath forget-pool", "n1.example.test bulk", s.Name+" old"), "has forgotten pool old")
	require.NoDirExists(t, disk.Path+"/old")

	// A removed pool that is lost with its volumes is given up, and not made again either.
	require.NoError(t, os.RemoveAll(m.Pool+"/lost"))
	requireRefused("lost", "to give them up for lost")
	require.Contains(t, s.Localpath("accept-disk", s.Name, "lost"), "not made again")
	s.Event("lost", "DataMissing")
	require.NoDirExists(t, m.Pool+"/lost")
	s.Read(t, m.ID, &node)
	require.Len(t, node.Status.Pools, 1)
	require.Empty(t, node.Status.Failures)
}

func TestANodeWithNoStateKeepsTheIDOnADiskThatIsMountedLate(t *testing.T) {
	for _, requireMount := range []bool{true, false} {
		t.Run(fmt.Sprint("requireMount=", requireMount), func(t *testing.T) {
			s, disk := newSpace(t), h.NewDisk(t, "ext4", 64*h.MiB)
			s.StartController()
			m := s.NewMachine(h.MiB)
			config := fmt.Sprintf("pools: {default: {path: %s, requireMount: %t}}", disk.Path, requireMount)
			require.NoError(t, os.WriteFile(m.Dir+"/config.yaml", []byte(config), 0o600))
			m.Join(s.Name, nil)
			s.Claim("data", "localpath", "1Mi", h.On(s.Name))
			pv := s.Bound("data")
			h.Eventually(t, func(c *assert.CollectT) {
				var node api.LocalPathNode
				s.Read(c, m.ID, &node)
				assert.True(c, node.Status.Pools[0].Held)
			})

			// The machine is installed anew, and registers with none of its labels.
			m.Kill()
			s.Remove(m.Node)
			require.NoError(t, os.RemoveAll(m.Dir+"/plugins"))
			disk.Unmount()
			m.Boot(s.Name, nil)
			awaitLog := func(text string) {
				t.Helper()
				h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, m.Log(), text) })
			}

			if requireMount {
				awaitLog("no disk is mounted there")
				disk.Mount()
			} else {
				// Nothing tells this from a new machine of the same name.
				awaitLog("msg=Serving")
				disk.Mount()
				awaitLog("takes that one when it is started again")
				m.Kill()
				m.Start()
			}
			awaitLog("msg=Serving id=" + m.ID)
			awaitPool(s, m, "default", api.PoolOnline)
			s.Volume(pv)
		})
	}
}

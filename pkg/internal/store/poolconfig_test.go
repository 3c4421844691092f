package store

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

func TestEachPoolKeepsItsVolumesWhateverNameItTakes(t *testing.T) {
	type placed struct{ name, dir string }
	type move struct{ from, to string }
	for name, test := range map[string]struct {
		moves  []move
		config []placed
		// want is the pools that hold the volumes made in a and in b, and then the other pools.
		want []string
	}{
		"names swapped":            {config: []placed{{"b", "a"}, {"a", "b"}}, want: []string{"b", "a"}},
		"an unused pool's name":    {config: []placed{{"unused", "a"}, {"b", "b"}}, want: []string{"unused", "b"}},
		"a removed pool's name":    {config: []placed{{"b", "a"}}, want: []string{"b", "b-former"}},
		"a former name again":      {config: []placed{{"b", "a"}, {"b-former", "new"}}, want: []string{"b", "b-former-former", "b-former"}},
		"renamed, and name reused": {config: []placed{{"c", "a"}, {"a", "new"}, {"b", "b"}}, want: []string{"c", "b", "a"}},
		"moved, and path reused": {
			moves: []move{{"a", "new"}}, config: []placed{{"c", "a"}, {"a", "new"}, {"b", "b"}}, want: []string{"a", "b", "c"},
		},
		"places swapped": {
			moves: []move{{"a", "x"}, {"b", "a"}, {"x", "b"}}, config: []placed{{"a", "b"}, {"b", "a"}}, want: []string{"a", "b"},
		},
		"moved and renamed": {moves: []move{{"a", "new"}}, config: []placed{{"c", "new"}, {"b", "b"}}, want: []string{"c", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "a", "b", "unused")
			made := []Info{n.fill(spec("v", "a")), n.fill(spec("w", "b"))}
			n.Close()
			for _, m := range test.moves {
				require.NoError(t, os.Rename(n.path(m.from), n.path(m.to)))
			}
			n.pools = nil
			for _, p := range test.config {
				n.pools = append(n.pools, volume.DefaultPool(p.name, n.path(p.dir)))
			}
			require.NoError(t, n.Configure(n.pools))
			for range 2 {
				var names []string
				for _, p := range n.Pools() {
					require.NoError(t, p.Offline)
					names = append(names, p.Name)
				}
				require.ElementsMatch(t, test.want, names)
				for i, info := range made {
					n.requireIntact(info)
					require.Equal(t, test.want[i], n.List(false)[i].Pool)
				}
				n.restart()
			}
		})
	}
}

func TestAMissingDiskStaysOfflineWhateverNameItsPoolTakes(t *testing.T) {
	n := newNode(t, "a", "b")
	info := n.fill(spec("v", "a"))
	n.Close()
	require.NoError(t, os.Rename(n.path("a"), n.path("unmounted")))
	n.pools[0].Name, n.pools[1].Name = "b", "a"
	n.restart()
	require.ErrorIs(t, n.Delete(t.Context(), info.Ref, Order{}), volume.ErrOffline)
	require.NoDirExists(t, n.path("a"))
	require.NoError(t, os.Rename(n.path("unmounted"), n.path("a")))
	n.requireIntact(info)
}

func TestAPoolThatIsMovedAfterItsRenameIsNotMissedAtItsOldPath(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	n.pools = []volume.PoolConfig{volume.DefaultPool("c", n.path("c"))}
	n.restart()
	n.Close()
	n.remove(n.path("c"))
	require.NoError(t, os.Rename(n.path("a"), n.path("c")))
	for range 2 {
		n.restart()
		n.requireIntact(info)
	}
	require.Len(t, n.Pools(), 1)
}

// The state directory's disk may be full.
func TestTheSameConfigurationWritesNothing(t *testing.T) {
	n := newNode(t, "a", "b")
	n.fill(spec("v", "a"))
	n.pools = append(n.pools[1:], volume.DefaultPool("c", n.path("c")))
	n.restart()
	before, err := os.Stat(n.options.State.path())
	require.NoError(t, err)
	n.restart()
	after, err := os.Stat(n.options.State.path())
	require.NoError(t, err)
	require.Equal(t, before.ModTime(), after.ModTime())
}

func TestDisksThatAreMountedInEachOthersPlaceAreOffline(t *testing.T) {
	n := newNode(t, "a", "b")
	n.fill(spec("v", "a"))
	n.fill(spec("w", "b"))
	n.Close()
	for _, move := range [][2]string{{"a", "x"}, {"b", "a"}, {"x", "b"}} {
		require.NoError(t, os.Rename(n.path(move[0]), n.path(move[1])))
	}
	n.restart()
	require.Len(t, n.Pools(), 2)
	for _, p := range n.Pools() {
		require.ErrorContains(t, p.Offline, "mount that disk")
	}
}

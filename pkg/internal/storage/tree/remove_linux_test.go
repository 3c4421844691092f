package tree

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNoTreeIsTooDeepToRemove(t *testing.T) {
	top := t.TempDir()
	fd, err := unix.Open(top, dirFlags, 0)
	require.NoError(t, err)
	for range 2*hoistDepth + 5 {
		require.NoError(t, unix.Mkdirat(fd, "d", 0o700))
		child, err := unix.Openat(fd, "d", dirFlags, 0)
		require.NoError(t, errors.Join(err, unix.Close(fd)))
		fd = child
	}
	require.NoError(t, unix.Close(fd))

	r := remover{}
	deepest := 0
	r.pace = func() error {
		deepest = max(deepest, len(r.names))
		return nil
	}
	parent, err := OpenDir(top)
	require.NoError(t, err)
	defer parent.Close()
	require.NoError(t, r.removeAll(parent, "d"))
	require.NoDirExists(t, filepath.Join(top, "d"))
	require.LessOrEqual(t, deepest, hoistDepth+1)
}

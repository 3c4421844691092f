package mirror

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

func TestADirectoryThatIsSwappedForAFileAndBackKeepsItsContents(t *testing.T) {
	p := newPair(t, false)
	dir, aside := filepath.Join(p.from, "dir"), filepath.Join(t.TempDir(), "dir")
	require.NoError(t, os.Mkdir(dir, 0o700))
	p.write("dir/settled", 10)
	p.pass(None)

	// The listing of the top has the name twice: first as a file, and then as the directory again.
	p.list = func(_ *tree.Dir, visit func(string) error) error {
		p.list = each
		require.NoError(t, os.Rename(dir, aside))
		p.write("dir", 10)
		require.NoError(t, visit("dir"))
		require.NoError(t, errors.Join(os.Remove(dir), os.Rename(aside, dir)))
		return visit("dir")
	}
	p.pass(None)
	p.pass(None)
	p.requireEqual()
}

func TestLinksThatComeAndGoLeaveNothingBehind(t *testing.T) {
	p := newPair(t, false)
	for round := range 5 {
		path := p.write(fmt.Sprint(round), largeFile)
		require.NoError(t, os.Link(path, path+"-link"))
		// The files stay open, so that no later one gets the same inode.
		kept, err := os.Open(path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = kept.Close() })
		p.pass(Running)
		require.NoError(t, errors.Join(os.Remove(path), os.Remove(path+"-link")))
	}
	p.pass(Running)

	usage, err := tree.Measure(p.to, unpaced)
	require.NoError(t, err)
	require.Less(t, usage.Bytes, int64(largeFile))
	sums, _ := os.ReadDir(p.sums.dir)
	require.Empty(t, sums)
}

func TestAFileWithAllTheLinksThatItCanHaveIsCopied(t *testing.T) {
	p := newPair(t, false)
	path, count := p.write("file", 1), 1
	for count < 70_000 && os.Link(path, fmt.Sprint(path, count)) == nil {
		count++
	}
	p.pass(None)
	require.NoError(t, p.Finish())

	var stat unix.Stat_t
	require.NoError(t, unix.Stat(filepath.Join(p.to, "file"), &stat))
	require.EqualValues(t, count, stat.Nlink)
}

func TestAFileTooBusyToShareIsCopied(t *testing.T) {
	p := newPair(t, false)
	p.cloneRange = func(int, *unix.FileCloneRange) error { return unix.EAGAIN }
	p.write("busy", 2*largeFile)
	p.pass(Running)
	p.pass(Paused)
	p.requireEqual()
}

func TestLockedEntriesFollowTheirSource(t *testing.T) {
	p := newPair(t, false)
	t.Cleanup(func() { require.NoError(t, errors.Join(tree.Remove(p.from, unpaced), tree.Remove(p.to, unpaced))) })
	shell := func(dir, script string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	if output, err := shell(p.from, `mkdir d gone; echo 1 | tee d/log one gone/f; ln one d/two; chattr +a d/log; chattr +i one d gone/f gone`); err != nil {
		t.Skip("This takes root, and a filesystem with flags: ", output)
	}
	p.pass(None)

	output, err := shell(p.from, `echo 2 >>d/log; chattr -i one d gone/f gone; rm -r gone; mv d/two three; chattr +i one d .`)
	require.NoError(t, err, output)
	p.pass(None)
	p.requireEqual()

	const flags = `lsattr -d . d d/log one three | tr -cd 'ia\n'`
	want, _ := shell(p.from, flags)
	got, _ := shell(p.to, flags)
	require.Equal(t, "i\ni\na\ni\ni\n", want)
	require.Equal(t, want, got)
}

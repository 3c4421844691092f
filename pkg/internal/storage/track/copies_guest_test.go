//go:build guest

package track

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// These tests need a kernel that permits BPF tracing. tests/run.sh tracker runs them in a guest.

func setting(name string, usual int) int {
	given, _ := strconv.Atoi(os.Getenv("LOCALPATH_" + name))
	return cmp.Or(given, usual)
}

func run(t testing.TB, name string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", name, output)
	return string(output)
}

// newPool mounts a new filesystem. The command makes it.
func newPool(t testing.TB, device string, mkfs ...string) Pool {
	t.Helper()
	dir := t.TempDir()
	if device == "" {
		device = filepath.Join(t.TempDir(), "disk")
		run(t, "truncate", "-s", "600M", device)
	}
	run(t, mkfs[0], append(mkfs[1:], "-q", device)...)
	run(t, "mount", device, dir)
	t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return Pool{Path: dir, Scratch: func() (string, func()) { return filepath.Join(dir, "scratch"), func() {} }}
}

func newTracker(t testing.TB) *Tracker {
	t.Helper()
	return New(Options{StateDir: t.TempDir(), Changed: func() {}, Log: slog.New(slog.DiscardHandler)})
}

// afar hides that a destination is on this machine, so that no blocks are shared with it.
type afar struct{ mirror.Destination }

type farFile struct{ mirror.File }

func (a afar) Open(entry mirror.Entry) (mirror.File, error) {
	file, err := a.Destination.Open(entry)
	return farFile{file}, err
}

// copying is a mirror of a directory in a pool.
type copying struct {
	*mirror.Mirror

	t        testing.TB
	from, to string
	end      func()
}

func startCopy(t testing.TB, pool Pool, from string, isFar bool, watch func() changes.Source) *copying {
	t.Helper()
	c := &copying{t: t, from: from, to: filepath.Join(pool.Path, "copy")}
	require.NoError(t, os.Mkdir(c.to, 0o700))
	local, err := mirror.OpenLocal(c.to)
	require.NoError(t, err)

	var to mirror.Destination = local
	if isFar {
		to = afar{local}
	}
	c.Mirror, err = mirror.New(from, to, c.to+".sums", new(atomic.Int64))
	require.NoError(t, err)
	c.Track(watch)
	c.end = func() {
		local.Close()
		require.NoError(t, c.Close())
		require.NoError(t, os.RemoveAll(c.to))
	}
	return c
}

func (c *copying) pass(writers mirror.Writers, audits bool) mirror.Result {
	c.t.Helper()
	pass := mirror.Pass{Writers: writers, Began: time.Now(), Pace: func() error { return nil }}
	if audits {
		pass.Audits = func() bool { return true }
	}
	result, err := c.Run(pass)
	require.NoError(c.t, err)
	return result
}

// describe has all that a copy must keep of each entry. A file has the first of its names, which shows the hard links.
func describe(t testing.TB, root string) map[string]string {
	t.Helper()
	entries, firstNames := map[string]string{}, map[uint64]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		name := strings.TrimPrefix(path, root)
		if strings.HasPrefix(name, "/.localpath-") {
			return fs.SkipDir
		}
		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()

		var stat unix.Stat_t
		require.NoError(t, unix.Fstat(int(file.Fd()), &stat))
		firstNames[stat.Ino] = cmp.Or(firstNames[stat.Ino], name)
		var data []byte
		if !entry.IsDir() {
			data, err = os.ReadFile(path)
			require.NoError(t, err)
		}
		note := make([]byte, 8)
		_, _ = unix.Fgetxattr(int(file.Fd()), "user.note", note)
		entries[name] = fmt.Sprintf("%s %o %v %x %x: %d bytes, %x",
			firstNames[stat.Ino], stat.Mode, stat.Mtim, tree.FlagsOf(int(file.Fd()))&tree.NoDump, note, len(data), crc32.ChecksumIEEE(data))
		return nil
	}))
	// The top gets its attributes when a copy is finished.
	delete(entries, "")
	return entries
}

// site is a directory with writers.
type site struct {
	t       *testing.T
	pool    Pool
	dir     string
	writers []*writer
}

func newSite(t *testing.T, fsType string) *site {
	t.Helper()
	s := &site{t: t, pool: newPool(t, "", "mkfs."+fsType)}
	s.dir = filepath.Join(s.pool.Path, "volume")
	subjects := newSubjects(t, s.dir)
	require.NoError(t, os.Mkdir(filepath.Join(s.dir, "links"), 0o700))
	for i := range 3 {
		s.writers = append(s.writers, newWriter(t, s.dir, subjects, uint64(setting("SEED", 1)*10+i)))
	}
	return s
}

// round has the writers work under a pass and after it, and then makes the pass of a pause.
func (s *site) round(c *copying, audits bool) mirror.Result {
	s.t.Helper()
	work := func(count int, meanwhile func()) {
		var group errgroup.Group
		for _, w := range s.writers {
			group.Go(func() (err error) {
				for i := 0; i < count && err == nil; i++ {
					time.Sleep(time.Duration(w.IntN(20)) * time.Millisecond)
					err = w.act()
				}
				return err
			})
		}
		meanwhile()
		require.NoError(s.t, group.Wait())
	}

	work(6, func() { c.pass(mirror.Running, audits) })
	if s.writers[0].IntN(2) == 0 {
		c.pass(mirror.Running, false)
	}
	work(2, func() {})
	return c.pass(mirror.Paused, false)
}

func TestGuestEveryCopyMatchesItsSourceHoweverThatIsWritten(t *testing.T) {
	for _, fsType := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(fsType, func(t *testing.T) {
			s, tracker := newSite(t, fsType), newTracker(t)
			const roundsPerMirror = 10
			var tracked, named, made int
			for ; made < setting("TRACKED_COPIES", roundsPerMirror); made += roundsPerMirror {
				c := startCopy(t, s.pool, s.dir, made/roundsPerMirror%2 == 0, func() changes.Source { return tracker.Watch(s.dir, s.pool) })
				c.FewEntries = 0
				for round := range roundsPerMirror {
					last := s.round(c, round%4 == 3)
					want := describe(t, s.dir)
					require.Equal(t, want, describe(t, c.to), "copy %d", made+round)
					if last.Scanned == "" {
						tracked++
					}
					if last.Looked < int64(len(want)) {
						named++
					}
				}
				require.NoError(t, c.Check(s.dir, func() error { return nil }))
				c.end()
				require.Equal(t, Verdict{IsTracked: true}, tracker.VerdictOn(s.pool.Path))
			}

			t.Logf("%d copies match. The last pass of %d went by tracked writes, and of %d by named entries.", made, tracked, named)
			require.Greater(t, tracked, made/2)
			require.Greater(t, named, made/4)
		})
	}
}

// unchecked keeps a mirror from reading a file whole that has changed with no marks.
type unchecked struct{ changes.Source }

func (unchecked) IsTouched(changes.Inode) bool { return true }

// watchWithout goes on with a hook missing, as if the proof had not noticed.
func (s *site) watchWithout(missing hook) (*Tracker, changes.Source) {
	tracker := newTracker(s.t)
	tracker.without, tracker.skipsProof = missing, true
	w, err := tracker.watch(s.dir, s.pool)
	require.NoError(s.t, err)
	require.NoError(s.t, w.fs.programs.doubtDirectWrites(0))
	return tracker, w
}

func TestGuestEachHookIsNeededAndItsLossIsCaught(t *testing.T) {
	if setting("LONG", 0) == 0 {
		t.Skip("make soak runs this.")
	}
	const mostRounds = 300
	s := newSite(t, "xfs")
	for _, missing := range []hook{hookLink, hookChattr, hookDirtyFolio, hookDirectBegin, hookDirectEnd, hookSetattr, hookFallocate, hookRemap} {
		for _, w := range s.writers {
			w.ways = ways
			if missing == hookLink || missing == hookChattr {
				// Any other change to the same file would hide the miss.
				w.ways = []way{wayNamed(string(missing))}
			}
		}

		tracker := newTracker(t)
		tracker.without = missing
		require.IsType(t, changes.Scan(""), tracker.Watch(s.dir, s.pool), missing)
		require.Contains(t, tracker.VerdictOn(s.pool.Path).WhyNot, "not reported", missing)
		if missing == hookDirectEnd {
			continue // Without it a direct write is only read again and again.
		}

		_, source := s.watchWithout(missing)
		c := startCopy(t, s.pool, s.dir, true, func() changes.Source { return unchecked{source} })
		c.FewEntries = 0
		c.pass(mirror.Running, false)
		require.Equal(t, describe(t, s.dir), describe(t, c.to))
		rounds := 1
		for s.round(c, false); maps.Equal(describe(t, s.dir), describe(t, c.to)); s.round(c, false) {
			rounds++
			require.Less(t, rounds, mostRounds, "no copy is wrong without %s", missing)
		}
		c.end()
		t.Logf("With no checks and no %s, copy %d is wrong.", missing, rounds)
	}
}

func TestGuestAMissThatTheProofHasNotSeenEndsTracking(t *testing.T) {
	s := newSite(t, "xfs")
	w, file := s.writers[0], s.writers[0].subjects[0]
	write := func(name string, offset int64) {
		w.data[0]++
		require.NoError(t, wayNamed(name).change(w, file, offset, w.data[:page]))
	}

	for name, isRightAtOnce := range map[string]bool{"a file has changed with no marks": true, "the old copy is read whole": false} {
		t.Log(name)
		tracker, source := s.watchWithout(hookDirectBegin)
		c := startCopy(t, s.pool, s.dir, true, func() changes.Source { return source })
		c.pass(mirror.Running, false)
		write("direct", 0)
		if !isRightAtOnce {
			write("buffered", fileSize-page)
		}
		c.pass(mirror.Paused, false)

		require.Equal(t, isRightAtOnce, maps.Equal(describe(t, s.dir), describe(t, c.to)))
		if !isRightAtOnce {
			require.ErrorIs(t, c.Check(s.dir, func() error { return nil }), mirror.ErrMissed)
		}
		c.end()
		require.True(t, tracker.VerdictOn(s.pool.Path).HasMissed)
		require.IsType(t, changes.Scan(""), New(tracker.options).Watch(s.dir, s.pool), "after a restart")
	}
}

func TestGuestAFilesystemThatHidesWritesIsScanned(t *testing.T) {
	pool, tracker := newPool(t, "", "mkfs.ext4", "-O", "inline_data"), newTracker(t)
	require.IsType(t, changes.Scan(""), tracker.Watch(pool.Path, pool))
	require.Contains(t, tracker.VerdictOn(pool.Path).WhyNot, "a write to a tiny file: it was not reported")
}

func TestGuestWritesThatFindNoRoomAreAGap(t *testing.T) {
	s, tracker := newSite(t, "ext4"), newTracker(t)
	w, err := tracker.watch(s.dir, s.pool)
	require.NoError(t, err)
	defer w.Close()

	// Nothing is drained while this is held. A long name makes each event large.
	file, err := os.Create(filepath.Join(s.dir, strings.Repeat("n", 255)))
	require.NoError(t, err)
	defer file.Close()
	w.fs.mu.Lock()
	for range 15_000 {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, 1)
	}
	w.fs.mu.Unlock()

	require.Contains(t, w.Take().Gap, "faster than the tracker")
	require.Empty(t, w.Take().Gap)
}

func TestGuestEventsAreTakenBetweenPassesOnceManyWait(t *testing.T) {
	s, tracker := newSite(t, "ext4"), newTracker(t)
	w, err := tracker.watch(s.dir, s.pool)
	require.NoError(t, err)
	defer w.Close()
	awaitNoted := func(entry string) {
		t.Helper()
		require.Eventually(t, func() bool {
			w.fs.mu.Lock()
			defer w.fs.mu.Unlock()
			return w.set.Names[changes.Name{Directory: w.top, Entry: entry}]
		}, 3*time.Minute, 50*time.Millisecond)
	}

	name := strings.Repeat("n", 255)
	file, err := os.Create(filepath.Join(s.dir, name))
	require.NoError(t, err)
	defer file.Close()
	for range 1000 {
		require.NoError(t, unix.Fallocate(int(file.Fd()), 0, 0, 1))
	}
	awaitNoted(name)

	top, err := os.Open(s.dir)
	require.NoError(t, err)
	defer top.Close()
	require.NoError(t, w.WatchDirectory(int(top.Fd()), w.top))
	require.NoError(t, os.Mkdir(filepath.Join(s.dir, "new"), 0o700))
	awaitNoted(changes.Itself)
}

func TestGuestNothingStaysInTheKernel(t *testing.T) {
	s, tracker := newSite(t, "ext4"), newTracker(t)
	first, second := tracker.Watch(s.dir, s.pool), tracker.Watch(s.dir, s.pool)
	hasPrograms := func() bool {
		_, err := ebpf.ProgramGetNextID(0)
		return err == nil
	}

	first.Close()
	require.NoError(t, pwrite(s.writers[0].subjects[0].direct, s.writers[0].data, 0))
	require.NotEmpty(t, second.Take().Written)
	require.True(t, hasPrograms())

	second.Close()
	require.Eventually(t, func() bool { return !hasPrograms() }, 3*time.Minute, 50*time.Millisecond)
}

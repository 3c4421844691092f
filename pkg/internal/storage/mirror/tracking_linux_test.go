package mirror

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// told is a source of changes that knows what a test tells it. Package track tests the real one, in a guest.
type told struct {
	changes.Scan

	set      *changes.Set
	findings []string
}

func (s *told) Take() *changes.Set {
	taken := s.set
	s.set = changes.NewSet()
	return taken
}

func (s *told) IsTouched(file changes.Inode) bool { return s.set.Written[file] != nil }

func (s *told) Distrust(finding string) { s.findings = append(s.findings, finding) }

type trackedPair struct {
	*pair
	source *told
}

const trackedSize = 4 * largeFile

// newTrackedPair has made the first pass over dir/large, and a hundred small files beside it.
func newTrackedPair(t *testing.T) trackedPair {
	t.Helper()
	p := trackedPair{pair: newPair(t, true), source: &told{set: changes.NewSet()}}
	require.NoError(t, os.Mkdir(filepath.Join(p.from, "dir"), 0o700))
	file, err := os.Open(p.write("dir/large", trackedSize))
	require.NoError(t, err)
	defer file.Close()
	if p.identityOf(int(file.Fd())) == 0 {
		t.Skip("This filesystem gives no file handles.")
	}
	for i := range 100 {
		p.write(fmt.Sprint("dir/", i), 10)
	}

	p.FewEntries, p.auditShare = 0, 1
	p.Track(func() changes.Source { return p.source })
	p.pass(Running)
	return p
}

func (p trackedPair) inodeOf(name string) changes.Inode {
	var stat unix.Stat_t
	require.NoError(p.t, unix.Stat(filepath.Join(p.from, name), &stat))
	return changes.Inode(stat.Ino)
}

// change writes to the large file, and tells the source only its name.
func (p trackedPair) change(offset int64) {
	file, err := os.OpenFile(filepath.Join(p.from, "dir/large"), os.O_WRONLY, 0)
	require.NoError(p.t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte(time.Now().String()), offset)
	require.NoError(p.t, err)
	p.source.set.AddName(changes.Name{Directory: p.inodeOf("dir"), Entry: "large"})
}

func (p trackedPair) mark(offset int64) {
	p.source.set.AddWrite(p.inodeOf("dir/large"), changes.Range{From: offset, To: offset + 100})
}

func (p trackedPair) audit() {
	_, err := p.Run(Pass{Writers: Running, Began: time.Now(), Pace: unpaced, Audits: func() bool { return true }})
	require.NoError(p.t, err)
}

func TestATrackedPassReadsOnlyMarkedBlocksOfNamedEntries(t *testing.T) {
	p := newTrackedPair(t)
	p.change(largeFile)
	p.mark(largeFile)

	result, _ := p.pass(Paused)
	require.Equal(t, Amount{Files: 1, Bytes: blockSize}, result.Read)
	require.EqualValues(t, 2, result.Looked)
	require.NoError(t, p.Check(p.from, unpaced))
	p.requireEqual()
}

func TestAPausedPassKeepsItsMarksAndARunningOneDropsThem(t *testing.T) {
	p := newTrackedPair(t)
	p.change(0)
	p.mark(0)
	p.pass(Paused)

	// The page is still dirty, so the kernel would report nothing.
	p.change(0)
	p.source.Take()
	result, _ := p.pass(Running)
	require.EqualValues(t, blockSize, result.Read.Bytes)
	result, _ = p.pass(Paused)
	require.Zero(t, result.Read)
	p.requireEqual()
}

func TestAGapHasTheScanTakeOverUntilAPassBesideTheWriters(t *testing.T) {
	p := newTrackedPair(t)
	p.change(0)
	p.source.set = &changes.Set{Gap: "a full map"}

	_, err := p.Run(Pass{Writers: Paused, Began: time.Now(), Pace: unpaced, OnlyTracked: true})
	require.ErrorIs(t, err, ErrGap)
	for _, writers := range []Writers{Paused, Running} {
		result, _ := p.pass(writers)
		require.Equal(t, "a full map", result.Scanned)
		require.GreaterOrEqual(t, result.Read.Bytes, int64(trackedSize))
	}
	result, _ := p.pass(Paused)
	require.Empty(t, result.Scanned)
	require.Empty(t, p.source.findings)
	p.requireEqual()
}

func TestAFileThatHasChangedWithNoMarksIsReadWhole(t *testing.T) {
	p := newTrackedPair(t)
	p.change(largeFile)
	result, _ := p.pass(Paused)
	require.Equal(t, []string{`the tracker has missed a write to "large" at byte 1048576`}, p.source.findings)
	require.NotEmpty(t, result.Scanned)
	p.requireEqual()
}

func TestTheAuditorMendsAMissedWriteAndEndsTracking(t *testing.T) {
	p := newTrackedPair(t)
	p.change(largeFile)
	p.change(0)
	p.mark(0)
	p.audit()
	p.pass(Paused)
	require.Len(t, p.source.findings, 1)
	p.requireEqual()
}

func TestTheAuditorWaitsForAMarkThatIsOnItsWay(t *testing.T) {
	p := newTrackedPair(t)
	p.change(largeFile)
	p.audit()
	require.NotEmpty(t, p.suspects)
	p.mark(largeFile)
	result, _ := p.pass(Paused)
	require.Empty(t, result.Scanned)
	require.Empty(t, p.source.findings)
}

func TestTheCheckOfTheOldCopyFindsWhatAllElseHasMissed(t *testing.T) {
	p := newTrackedPair(t)
	p.change(largeFile)
	p.change(0)
	p.mark(0)
	p.pass(Paused)
	require.True(t, p.NeedsCheck())
	require.ErrorIs(t, p.Check(p.from, unpaced), ErrMissed)
	require.Len(t, p.source.findings, 1)
}

func TestADirectoryThatLeavesAndReturnsIsCopiedAgain(t *testing.T) {
	p := newTrackedPair(t)
	p.pass(None)
	dir, away := filepath.Join(p.from, "dir"), filepath.Join(t.TempDir(), "away")

	// Its move is reported only after the pass that finds it gone.
	require.NoError(t, os.Rename(dir, away))
	p.pass(Running)
	require.NoError(t, os.Rename(away, dir))
	p.source.set.IsUnnamed = true
	p.pass(Paused)
	p.requireEqual()
}

func TestTheCheckOfTheOldCopyFindsAnEntryThatWasNotNamed(t *testing.T) {
	for isNamed, want := range map[bool]error{true: nil, false: ErrMissed} {
		p := newTrackedPair(t)
		p.write("dir/7", 20)
		if isNamed {
			p.source.set.AddName(changes.Name{Directory: p.inodeOf("dir"), Entry: "7"})
		}
		p.pass(Paused)
		require.True(t, p.NeedsCheck())
		require.Equal(t, want, p.Check(p.from, unpaced))
	}
}

func TestAWriteAfterTheLastPassIsNotTheTrackersFault(t *testing.T) {
	p := newTrackedPair(t)
	p.pass(Paused)
	p.change(0)
	require.ErrorIs(t, p.Check(p.from, unpaced), ErrMissed)
	require.Empty(t, p.source.findings)
}

func TestAPauseThatMustBeShortLeavesAnUnexplainedFileToTheNextPass(t *testing.T) {
	p := newTrackedPair(t)
	p.change(0)
	_, err := p.Run(Pass{Writers: Paused, Began: time.Now(), Pace: unpaced, OnlyTracked: true})
	require.ErrorIs(t, err, ErrGap)
	p.pass(Running)
	p.requireEqual()
}

func TestAFileThatAScanHasNotMetLosesItsBaseline(t *testing.T) {
	p := newTrackedPair(t)
	p.change(0)
	p.mark(0)
	p.pass(Running)

	p.change(largeFile)
	p.source.set = &changes.Set{Gap: "a full map"}
	p.list = func(dir *tree.Dir, visit func(string) error) error {
		return each(dir, func(name string) error {
			if name == "large" {
				return nil // It is away under another name just then.
			}
			return visit(name)
		})
	}
	p.pass(Running)

	p.list = each
	p.change(0)
	p.mark(0)
	p.pass(Paused)
	p.requireEqual()
}

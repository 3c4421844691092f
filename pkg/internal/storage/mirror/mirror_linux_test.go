package mirror

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// counting is a destination as far away as a network would put it, which counts the bytes that it is sent.
type counting struct {
	Destination

	sent *atomic.Int64
}

type countingFile struct {
	File

	sent *atomic.Int64
}

func (c counting) Open(entry Entry) (File, error) {
	file, err := c.Destination.Open(entry)
	return countingFile{File: file, sent: c.sent}, err
}

func (f countingFile) WriteAt(data []byte, offset int64) (int, error) {
	f.sent.Add(int64(len(data)))
	return f.File.WriteAt(data, offset)
}

type pair struct {
	*Mirror

	t        *testing.T
	from, to string
	far      bool
	sent     atomic.Int64
}

func newPair(t *testing.T, far bool) *pair {
	t.Helper()
	p := &pair{t: t, from: t.TempDir(), to: t.TempDir(), far: far}
	p.connect()
	return p
}

// resume starts another mirror on the same directories.
func (p *pair) resume() {
	p.t.Helper()
	p.connect()
	p.Resume()
}

func (p *pair) connect() {
	t := p.t
	t.Helper()
	local, err := OpenLocal(p.to)
	require.NoError(t, err)
	t.Cleanup(local.Close)

	var to Destination = local
	if p.far {
		to = counting{Destination: local, sent: &p.sent}
	}
	p.Mirror, err = New(p.from, to, filepath.Join(t.TempDir(), "scratch"), new(atomic.Int64))
	require.NoError(t, err)
}

func (p *pair) pass(writers Writers) (Result, time.Time) {
	p.t.Helper()
	began := time.Now()
	result, err := p.Run(Pass{Writers: writers, Began: began, Pace: unpaced})
	require.NoError(p.t, err)
	return result, began
}

func (p *pair) requireEqual() {
	p.t.Helper()
	require.NoError(p.t, p.Finish())
	require.Equal(p.t, describe(p.t, p.from), describe(p.t, p.to))
}

func (p *pair) write(name string, size int) string {
	p.t.Helper()
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	path := filepath.Join(p.from, name)
	require.NoError(p.t, os.WriteFile(path, data, 0o600))
	return path
}

// describe lists all that a mirror must keep. Each file has the first of its names, which shows the hard links.
func describe(t *testing.T, root string) (lines []string) {
	t.Helper()
	firstNames := map[uint64]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		var stat unix.Stat_t
		require.NoError(t, unix.Lstat(path, &stat))
		name := strings.TrimPrefix(path, root)
		if _, seen := firstNames[stat.Ino]; !seen {
			firstNames[stat.Ino] = name
		}

		var data []byte
		if entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
			require.NoError(t, err)
		}
		target, _ := os.Readlink(path)
		note := make([]byte, 64)
		length, _ := unix.Lgetxattr(path, "user.note", note)

		lines = append(lines, fmt.Sprintf("%s is %s: %o %v %q %q %d %.4x",
			name, firstNames[stat.Ino], stat.Mode, stat.Mtim, target, note[:max(length, 0)], len(data), sha256.Sum256(data)))
		return nil
	}))
	return lines
}

// vandal changes a tree at random. Most of its attempts on the few names that it uses fail, which does no harm.
type vandal struct {
	*rand.Rand

	root string
}

func (v vandal) path() string {
	path := v.root
	for range 1 + v.IntN(3) {
		path = filepath.Join(path, string(rune('a'+v.IntN(3))))
	}
	return path
}

func (v vandal) onFile(change func(fd int)) {
	fd, err := unix.Open(v.path(), unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	change(fd)
}

func (v vandal) offset() int64 { return v.Int64N([]int64{100, 3 * largeFile}[v.IntN(2)]) }

func (v vandal) act() {
	switch v.IntN(14) {
	case 0, 1:
		_ = os.Mkdir(v.path(), 0o700)
	case 2:
		_ = unix.Rename(v.path(), v.path())
	case 3:
		_ = unix.Renameat2(unix.AT_FDCWD, v.path(), unix.AT_FDCWD, v.path(), unix.RENAME_EXCHANGE)
	case 4:
		_ = tree.Remove(v.path(), unpaced)
	case 5:
		_ = os.Link(v.path(), v.path())
	case 6:
		_ = os.Symlink(fmt.Sprint("nowhere/", v.IntN(3)), v.path())
	case 7:
		_ = unix.Mkfifo(v.path(), 0o600)
	case 8:
		_ = unix.Lsetxattr(v.path(), "user.note", fmt.Append(nil, v.Int()), 0)
		_ = unix.Lremovexattr(v.path(), "user.note")
		_ = os.Chmod(v.path(), 0o700|fs.FileMode(v.IntN(0o100)))
	case 9:
		v.onFile(func(fd int) { _ = unix.Ftruncate(fd, v.offset()) })
	case 10:
		v.onFile(func(fd int) { _ = punch(fd, v.offset(), v.offset()) })
	default:
		// One byte in four is a run of zeros, which is no hole.
		data := strings.Repeat(string(rune(v.IntN(4))), v.IntN(5*blockSize))
		v.onFile(func(fd int) { _, _ = unix.Pwrite(fd, []byte(data), v.offset()) })
	}
}

func TestTheLastPassLeavesAnEqualTreeWhateverHappenedUnderTheOthers(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := newPair(t, seed%2 == 0)
			v := vandal{Rand: rand.New(rand.NewPCG(seed, 0)), root: p.from}
			act := func() {
				for range 25 {
					v.act()
				}
			}

			for range 8 {
				act()
				if v.IntN(3) == 0 {
					// What a crash has left may be anything.
					for range 10 {
						vandal{Rand: v.Rand, root: p.to}.act()
					}
					p.resume()
				}
				writers := []Writers{None, Running, Paused}[v.IntN(3)]
				var meanwhile sync.WaitGroup
				if writers == Running {
					meanwhile.Go(func() {
						time.Sleep(time.Duration(v.IntN(5000)) * time.Microsecond)
						act()
					})
				}
				p.pass(writers)
				meanwhile.Wait()
			}

			last, began := p.pass(Paused)
			require.False(t, last.Latest.After(began))
			p.requireEqual()
		})
	}
}

func TestAPassReadsOnlyChangedFilesAndSendsOnlyChangedBlocks(t *testing.T) {
	p := newPair(t, true)
	if !p.SeesMappedWrites() {
		t.Skip("On this filesystem every file is read again.")
	}
	p.write("at rest", 4*largeFile)
	p.pass(None)
	busy := p.write("busy", 4*largeFile)
	p.pass(Running)

	file, err := os.OpenFile(busy, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("changed"), largeFile+100)
	require.NoError(t, err)
	p.sent.Store(0)
	result, _ := p.pass(Paused)

	require.Equal(t, Amount{Files: 1, Bytes: 4 * largeFile}, result.Read)
	require.EqualValues(t, blockSize, p.sent.Load())
	p.requireEqual()
}

func TestAMirrorThatResumesSendsOnlyWhatIsMissingOrWrong(t *testing.T) {
	p := newPair(t, true)
	p.write("large", 4*largeFile)
	p.pass(Running)

	left := filepath.Join(p.to, "large")
	require.NoError(t, os.Truncate(left, 3*largeFile))
	file, err := os.OpenFile(left, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("lost in a power cut"), 100)
	require.NoError(t, err)

	p.resume()
	p.sent.Store(0)
	p.pass(Running)
	require.EqualValues(t, largeFile+chunkSize, p.sent.Load())
	p.requireEqual()
}

func mapped(t *testing.T, path string) []byte {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, blockSize, unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	return memory
}

func TestASecondWriteToAMappedPageIsNotMissed(t *testing.T) {
	for name, age := range map[string]time.Duration{"young": 0, "settled": SettleTime + time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, false)
			memory := mapped(t, p.write("mapped", blockSize))
			memory[0] = 1
			time.Sleep(age) // The file's age is what is tested.

			p.pass(Running)
			memory[0] = 2
			p.pass(Paused)
			p.requireEqual()
		})
	}
}

func TestAWatchedWriterCannotWriteUnseen(t *testing.T) {
	p := newPair(t, false)
	if !p.SeesMappedWrites() {
		t.Skip("On this filesystem writers cannot be watched.")
	}
	memory := mapped(t, p.write("mapped", blockSize))
	memory[0] = 1

	_, since := p.pass(Watched)
	memory[0] = 2
	result, _ := p.pass(Watched)
	require.True(t, result.Latest.After(since))
}

func TestAChangeUnderAPassIsReported(t *testing.T) {
	for name, change := range map[string]func(p *pair){
		"write":  func(p *pair) { p.write("a", 1) },
		"create": func(p *pair) { p.write("new", 1) },
		"remove": func(p *pair) { _ = os.Remove(filepath.Join(p.from, "a")) },
	} {
		p := newPair(t, false)
		p.write("a", 1)
		p.pass(None)

		began := time.Now()
		once := sync.OnceFunc(func() { change(p) })
		result, err := p.Run(Pass{Writers: Paused, Began: began, Pace: func() error { once(); return nil }})
		require.NoError(t, err)
		require.True(t, result.Latest.After(began), name)
	}
}

func TestADestinationTrustsNoName(t *testing.T) {
	outside, dir := t.TempDir(), t.TempDir()
	to, err := OpenLocal(dir)
	require.NoError(t, err)
	defer to.Close()
	own := Attributes{Mode: unix.S_IFLNK, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}

	for _, name := range []string{"", ".", "..", "../x", outside + "/x", to.linksName} {
		_, err := to.Open(Entry{Name: name, Attributes: Attributes{Mode: unix.S_IFREG}})
		require.Error(t, err)
		require.Error(t, to.Enter(name))
		require.Error(t, to.Put(Entry{Name: name, Attributes: own, Target: "x"}))
	}
	require.Error(t, to.Leave(own))

	require.NoError(t, to.Put(Entry{Name: "link", Attributes: own, Target: outside}))
	require.NoError(t, to.Enter("link"))
	require.NoError(t, to.Enter("x"))
	require.NoDirExists(t, filepath.Join(outside, "x"))
}

func TestADeepTreeIsMirrored(t *testing.T) {
	p := newPair(t, false)
	deep := strings.Repeat("d/", 100)
	require.NoError(t, os.MkdirAll(filepath.Join(p.from, deep), 0o700))
	require.NoError(t, os.Link(p.write(deep+"file", 10), filepath.Join(p.from, "link")))
	p.pass(None)
	p.write(deep+"other", 10)
	require.NoError(t, os.Remove(filepath.Join(p.from, deep, "file")))
	p.pass(None)
	p.requireEqual()
}

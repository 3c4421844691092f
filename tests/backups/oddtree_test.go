package backups_test

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// oddTree fills a directory with what ext4, XFS and btrfs can all keep, and copies tend to lose.
type oddTree struct {
	*rand.Rand

	t           *testing.T
	dirs, files []string
	// others are the entries that are neither.
	others []string
}

const (

	// These are chattr's S, i, a, d, A and D.
	flagSync, flagImmutable, flagAppend, flagNoDump, flagNoAtime, flagDirSync = 0x8, 0x10, 0x20, 0x40, 0x80, 0x10000
	keptFlags                                                                 = flagSync | flagImmutable | flagAppend | flagNoDump | flagNoAtime | flagDirSync
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (o *oddTree) must(err error) {
	o.t.Helper()
	require.NoError(o.t, err)
}

func (o *oddTree) newPath() string {
	name := pick(o.Rand, "plain", " space ", "new\nline", "-dash", "glob[*?]", `back\slash`, "not\xffutf8", "ünï", "quota forbidden", strings.Repeat("l", 200))
	return filepath.Join(pick(o.Rand, o.dirs...), fmt.Sprint(name, len(o.dirs)+len(o.files)+len(o.others)))
}

func (o *oddTree) bytes(length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(o.Uint32())
	}
	return data
}

func (o *oddTree) addFile(fill func(file *os.File)) {
	file, err := os.Create(o.newPath())
	o.must(err)
	fill(file)
	o.must(file.Close())
	o.files = append(o.files, file.Name())
}

// addSparse leaves 4 KiB of data in each stride.
func (o *oddTree) addSparse(length, stride int64) {
	o.addFile(func(file *os.File) {
		o.must(file.Truncate(length))
		for offset := int64(0); offset < length-4*h.KiB; offset += stride {
			_, err := file.WriteAt(o.bytes(4096), offset)
			o.must(err)
		}
	})
}

func (o *oddTree) addOther(create func(path string) error) {
	path := o.newPath()
	o.must(create(path))
	o.others = append(o.others, path)
}

func (o *oddTree) addEntries() {
	for range 12 {
		dir := o.newPath()
		o.must(os.Mkdir(dir, 0o755))
		o.dirs = append(o.dirs, dir)
	}
	deep := filepath.Join(o.dirs[0], strings.Repeat("d/", 40+o.IntN(100)))
	o.must(os.MkdirAll(deep, 0o755))
	o.dirs = append(o.dirs, deep)

	for range 20 {
		o.addFile(func(file *os.File) {
			_, err := file.Write(o.bytes(pick(o.Rand, 0, 1, 5000, 200_000)))
			o.must(err)
		})
	}
	o.addSparse(128*h.MiB, 256*h.KiB)
	o.addSparse(h.MiB+1, 64*h.KiB)
	o.addSparse(o.Int64N(8*h.MiB), h.GiB)
	for _, kind := range []uint32{unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK} {
		o.addOther(func(path string) error { return unix.Mknod(path, kind|0o640, int(unix.Mkdev(240, o.Uint32N(200)))) })
	}
	for _, target := range []string{"/etc/passwd", "../up", "not\xffutf8", strings.Repeat("t", 900)} {
		o.addOther(func(path string) error { return os.Symlink(target, path) })
	}
	// The last files are the sparse ones.
	for _, linked := range slices.Concat(o.files[len(o.files)-6:], o.others) {
		if o.IntN(3) > 0 {
			o.must(unix.Linkat(unix.AT_FDCWD, linked, unix.AT_FDCWD, filepath.Join(pick(o.Rand, o.dirs...), fmt.Sprint("link", o.Uint64())), 0))
		}
	}
}

func (o *oddTree) addAttributes() {
	for _, path := range slices.Concat(o.files, o.others, o.dirs) {
		o.must(os.Lchown(path, pick(o.Rand, 0, 999, 4_000_000_000), pick(o.Rand, 0, 70_000)))
		if !slices.Contains(o.others, path) {
			o.must(unix.Chmod(path, pick[uint32](o.Rand, 0, 0o644, 0o4755, 0o3777)))
			name := pick(o.Rand, "user.plain", "user.a=b", "user.not\xffutf8", "trusted.note", "security.note")
			o.must(unix.Setxattr(path, name, o.bytes(pick(o.Rand, 0, 10, 1000)), 0))
		}
		if !slices.Contains(o.others, path) && o.IntN(3) == 0 {
			o.must(unix.Setxattr(path, "system.posix_acl_access", []byte(aclForUser12), 0))
		}
		if slices.Contains(o.dirs, path) && o.IntN(3) == 0 {
			o.must(unix.Setxattr(path, "system.posix_acl_default", []byte(aclForUser12), 0))
		}
		year := pick(o.Rand, 1902, 1969, 1970, 2001, 2026, 2039, 2263, 2400)
		setTime(o.t, path, time.Date(year, 1, 2, 3, 4, 5, o.IntN(1e9), time.UTC))
	}
	for _, path := range slices.Concat(o.files, o.dirs) {
		setFlags(o.t, path, pick(o.Rand, 0, 0, 0, flagImmutable, flagAppend, flagNoDump|flagNoAtime, flagSync))
	}
}

func setTime(t *testing.T, path string, moment time.Time) {
	t.Helper()
	stamp := unix.Timespec{Sec: moment.Unix(), Nsec: int64(moment.Nanosecond())}
	require.NoError(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW))
}

func setFlags(t *testing.T, path string, flags int) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	present, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(present)&^keptFlags|flags))
}

func growOddTree(t *testing.T, random *rand.Rand, dir string) {
	t.Helper()
	o := &oddTree{Rand: random, t: t, dirs: []string{dir}}
	o.addEntries()
	o.addAttributes()
}

// treeFacts is what all copies of a tree must agree on, by path.
type treeFacts struct {
	entries, contents map[string]string
	// taken is the room of its regular files.
	taken int64
}

func factsOf(t *testing.T, top string) treeFacts {
	t.Helper()
	facts, firstNames := treeFacts{entries: map[string]string{}, contents: map[string]string{}}, map[uint64]string{}
	require.NoError(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		require.NoError(t, errors.Join(err, unix.Lstat(path, &stat)))
		name := strings.TrimPrefix(path, top)
		firstNames[stat.Ino] = cmp.Or(firstNames[stat.Ino], name)
		target, _ := os.Readlink(path) // Only a symlink has one.
		facts.entries[name] = fmt.Sprintf("%o %d:%d %v %d %q same as %q %q", stat.Mode, stat.Uid, stat.Gid, stat.Mtim, stat.Rdev, target, firstNames[stat.Ino], xattrsOf(t, path))
		if !entry.IsDir() && !entry.Type().IsRegular() {
			return nil
		}

		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()
		flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
		facts.entries[name] += fmt.Sprintf(" flags %x", flags&keptFlags)
		if !entry.IsDir() {
			sum := crc32.NewIEEE()
			_, err = io.Copy(sum, file)
			facts.contents[name] = fmt.Sprint(stat.Size, sum.Sum32())
			facts.taken += stat.Blocks * 512
		}
		return err
	}))
	return facts
}

func xattrsOf(t *testing.T, path string) (found []string) {
	t.Helper()
	names, value := make([]byte, 64<<10), make([]byte, 64<<10)
	length, err := unix.Llistxattr(path, names)
	require.NoError(t, err)
	for _, name := range strings.FieldsFunc(string(names[:length]), func(r rune) bool { return r == 0 }) {
		length, err := unix.Lgetxattr(path, name, value)
		require.NoError(t, err)
		// XFS shows each ACL a second time.
		if !strings.HasPrefix(name, "trusted.SGI_ACL_") {
			found = append(found, fmt.Sprint(name, "=", crc32.ChecksumIEEE(value[:length])))
		}
	}
	slices.Sort(found)
	return found
}

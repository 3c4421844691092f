package mirror

import (
	"hash/maphash"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

// The scan finds a change by the ctime, which no writer can set. Three things make that harder than it seems:
//
//   - The kernel stamps files from a clock that ticks, so a pass waits for a tick before it looks.
//   - A direct write lands after it was stamped, so a file that has just changed is read again.
//   - A write through mmap is stamped only if its page was clean, so a file is written back before it is trusted.

// SettleTime is how long after its timestamp a write is taken to have landed.
const SettleTime = 5 * time.Second

// clock is what a filesystem's timestamps can tell.
type clock struct {
	// wholeSeconds is set for ext4 with small inodes.
	wholeSeconds     bool
	seesMappedWrites bool
	// writeBacks is 2 on btrfs, where the first may only hand the pages to a worker that compresses them.
	writeBacks int
}

func clockOf(dir string) (clock, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return clock{}, &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	fsType, err := disk.TypeOf(dir)
	// The well-known ones protect a page when they write it back. Tmpfs never does, and others have not been tried.
	c := clock{wholeSeconds: stat.Ctim.Nsec == 0, seesMappedWrites: fsType.IsWellKnown(), writeBacks: 1}
	if fsType == unix.BTRFS_SUPER_MAGIC {
		c.writeBacks = 2
	}
	return c, err
}

// awaitTickAfter returns once any new change would be stamped later than the moment.
func (c clock) awaitTickAfter(moment time.Time) {
	step := time.Nanosecond
	if c.wholeSeconds {
		step = time.Second
	}

	// The bound is for a clock that is set back meanwhile.
	for time.Since(moment) < step+time.Second {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // It fails only for an unknown clock.
		if timeOf(now).Truncate(step).After(moment) {
			return
		}
		time.Sleep(time.Millisecond / 4)
	}
}

func timeOf(stamp unix.Timespec) time.Time { return time.Unix(stamp.Unix()) }

// pathID stands for an entry's path from the top.
type pathID uint64

func (m *Mirror) pathOf(parent pathID, name string) pathID {
	return pathID(maphash.Comparable(m.seed, [2]uint64{uint64(parent), maphash.String(m.seed, name)}))
}

// fingerprint differs once anything else is at the path, or what is there has changed.
func (m *Mirror) fingerprint(path pathID, stat *unix.Stat_t) uint64 {
	return maphash.Comparable(m.seed, [5]uint64{uint64(path), stat.Dev, stat.Ino, uint64(stat.Ctim.Nano()), uint64(stat.Size)})
}

func (m *Mirror) linkOf(stat *unix.Stat_t) LinkID {
	if stat.Nlink < 2 {
		return 0
	}
	return LinkID(maphash.Comparable(m.seed, [2]uint64{stat.Dev, stat.Ino}) | 1)
}

// skip reports whether the destination matches an entry already. If so, the next pass knows that too.
func (p *pass) skip(path pathID, stat *unix.Stat_t) bool {
	if kindOf(stat.Mode) == unix.S_IFREG && p.Writers != None && !p.clock.seesMappedWrites {
		return false
	}

	fingerprint := p.fingerprint(path, stat)
	_, settled := slices.BinarySearch(p.settled, fingerprint)
	if !settled {
		_, settled = slices.BinarySearch(p.settledSince, fingerprint)
	}
	if settled && p.route == nil {
		p.next = append(p.next, fingerprint)
	}
	return settled
}

// maySettle reports whether any change that reading an entry now would miss is going to show in its fingerprint.
func (p *pass) maySettle(stat *unix.Stat_t) bool {
	changed := timeOf(stat.Ctim)
	if kindOf(stat.Mode) != unix.S_IFREG || p.Writers == None {
		return !changed.After(p.Began)
	}
	return p.Writers != Paused && changed.Before(p.Began.Add(-SettleTime))
}

// exposeWrites comes before a file is read. It leaves no page dirty, since a write to such a page may show nowhere.
func (p *pass) exposeWrites(fd int, stat *unix.Stat_t) error {
	isTracked := p.Writers == Running && p.isOn
	if !isTracked && p.Writers != Watched && (p.Writers != Running || !p.maySettle(stat)) {
		return nil
	}
	for range p.clock.writeBacks {
		if err := unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT); err != nil {
			return os.NewSyscallError("write back", err)
		}
	}
	if !isTracked {
		return nil
	}
	// A write since the first look has moved the timestamps, and may never be reported.
	wasSmall := stat.Size < largeFile
	if err := unix.Fstat(fd, stat); err != nil || !wasSmall || stat.Size < largeFile {
		return err
	}
	// A page that was dirtied meanwhile, while the file was still small, has no mark.
	return p.exposeWrites(fd, stat)
}

// noteChange takes an entry as it is after it was read.
func (p *pass) noteChange(name string, stat *unix.Stat_t) {
	changed := timeOf(stat.Ctim)
	// A stamp from the future was made before the clock was set back.
	if changed.After(p.result.Latest) && !changed.After(time.Now()) {
		p.result.Latest, p.result.LatestName = changed, name
	}
}

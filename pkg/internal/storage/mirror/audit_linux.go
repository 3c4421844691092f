package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// A missed write must never become a wrong copy. These checks read blocks that the source of changes has not marked.

const maxSuspects = 100

func (p *pass) isAuditing() bool { return p.Audits != nil && p.Audits() }

// audit follows the reading of a file's marked blocks. It mends each other block that it finds changed, and suspects a miss.
// It reads all of a file that has changed with no marks, and in an auditing pass a share of every file.
func (c comparison) audit(known *baseline) error {
	inode := changes.Inode(c.stat.Ino)
	isUnexplained := known.marks == nil && known.changed != c.stat.Ctim && !c.changes.IsTouched(inode)
	if !isUnexplained && !c.isAuditing() {
		return nil
	}

	if isUnexplained && c.OnlyTracked {
		c.unexplained = c.name
		return nil
	}

	var found []suspect
	c.differs = func(offset int64) {
		if len(c.suspects)+len(found) < maxSuspects {
			found = append(found, suspect{file: inode, name: c.name, offset: offset, found: time.Now()})
		}
	}
	for start := int64(0); start < c.stat.Size; start += pieceSize {
		isDue := (uint64(start/pieceSize)+c.key+c.audits)%c.auditShare == 0 && c.isAuditing()
		if !isDue && !isUnexplained {
			continue
		}
		if err := c.comparePiece(extent{start: start, end: min(start+pieceSize, c.stat.Size)}); err != nil {
			return err
		}
	}

	// The writes to a deleted file are not tracked.
	var after unix.Stat_t
	err := unix.Fstat(c.from, &after)
	if after.Nlink > 0 {
		c.suspects = append(c.suspects, found...)
	}
	return err
}

// NeedsCheck reports whether the destination is right only if the source of changes was.
func (m *Mirror) NeedsCheck() bool { return m.reliedOnMarks || m.reliedOnNames() }

func (m *Mirror) reliedOnNames() bool { return m.passedAt.After(m.walkedAt) }

// ErrMissed is a check that has found the destination wrong.
var ErrMissed = errors.New("the copy lacks a write")

// Check comes after the last pass. It reads the source's large files whole against the sums of what was sent, and
// looks for an entry that has changed and was not sent. The source may have been renamed to dir.
// Pace follows each read, and must fail if the source may have been written to.
func (m *Mirror) Check(dir string, pace tree.Pace) error {
	top, err := tree.OpenDir(dir)
	if err != nil {
		return err
	}
	defer top.Close()

	p := &pass{Pass: Pass{Pace: pace}, Mirror: m}
	return p.checkDirectory(top)
}

func (p *pass) checkDirectory(dir *tree.Dir) error {
	return dir.Each(func(name string) error {
		var stat unix.Stat_t
		if err := cmp.Or(unix.Fstatat(dir.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW), p.Pace()); err != nil {
			return err
		}
		changed := timeOf(stat.Ctim)
		if changed.After(p.walkedAt) && !changed.After(p.passedAt) && !p.sentSinceWalk[p.fingerprint(0, &stat)] {
			p.changes.Distrust(fmt.Sprintf("the tracker has missed a change to %.100q", name))
			return ErrMissed
		}
		if kindOf(stat.Mode) == unix.S_IFDIR {
			return dir.Within(name, p.checkDirectory)
		}
		known := p.baselines[changes.Inode(stat.Ino)]
		if known == nil || known.isShared || kindOf(stat.Mode) != unix.S_IFREG {
			return nil
		}

		fd, err := unix.Openat(dir.FD(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if known.identity != p.identityOf(fd) {
			return nil
		}
		return contents{pass: p, from: fd, stat: &stat, name: name, key: known.key}.check()
	})
}

func (c contents) check() (err error) {
	compare := comparison{contents: c, zeroSum: c.sum(zeroBlock[:])}
	compare.sumFile, err = c.sums.open(c.key, c.stat.Size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, compare.sumFile.Close()) }()

	buffer := takeBuffer()
	defer buffers.Put(buffer)
	for offset := int64(0); offset < c.stat.Size; offset += chunkSize {
		chunk := buffer[:min(chunkSize, c.stat.Size-offset)]
		sums, err := compare.sentSums(extent{start: offset, end: offset + int64(len(chunk))})
		if err := cmp.Or(err, readChunk(c.from, chunk, offset), c.Pace()); err != nil {
			return err
		}

		actions := compare.compareBlocks(chunk, sums)
		block := slices.IndexFunc(actions, func(action blockAction) bool { return action != leaveBlock })
		if block < 0 {
			continue
		}
		// What a process on the node has written since the last pass is not the tracker's fault.
		if unix.Fstat(c.from, c.stat) == nil && !timeOf(c.stat.Ctim).After(c.passedAt) {
			c.changes.Distrust(describeMiss(c.name, offset+int64(block)*blockSize))
		}
		return ErrMissed
	}
	return nil
}

package mirror

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// baseline is a large file as a pass wrote it back and read it. The destination differs from the file only where it is marked.
type baseline struct {
	// key names the destination's file.
	key, identity uint64
	changed       unix.Timespec
	size          int64
	// isShared means that the destination's file was made by sharing blocks, and has no sums.
	isShared bool
	// marks is nil if the source of changes has said nothing of the file since.
	marks *changes.Blocks
}

func (b *baseline) add(written *changes.Blocks) {
	if b.marks == nil {
		b.marks = written
		return
	}
	b.marks.Merge(written)
}

// These flags send a file's writes past the places where they are tracked.
const journalData, directAccess tree.Flags = 0x4000, 0x2000000

// usableBaseline returns the file's baseline, or nil if the file must be read whole.
func (c contents) usableBaseline() (*baseline, error) {
	inode := changes.Inode(c.stat.Ino)
	if owner, isOwned := c.owners[c.key]; isOwned && owner != inode {
		c.forgetBaseline(owner)
	}
	known := c.baselines[inode]
	if known == nil || c.stat.Dev != c.directories.device {
		return nil, nil
	}

	isNew, err := c.to.IsNew()
	isSame := known.key == c.key && known.identity == c.identityOf(c.from)
	if isNew || !isSame || !c.isTrackable() || c.result.Scanned != "" {
		c.forgetBaseline(inode)
		return nil, err
	}
	return known, err
}

func (c contents) isTrackable() bool {
	return c.isOn && c.stat.Size >= largeFile && c.stat.Dev == c.directories.device && tree.FlagsOf(c.from)&(journalData|directAccess) == 0
}

func (m *Mirror) forgetBaseline(inode changes.Inode) {
	if known := m.baselines[inode]; known != nil {
		delete(m.owners, known.key)
		delete(m.baselines, inode)
	}
}

// setBaseline follows the reading of a file. It reports whether the next pass need not read the file whole.
func (c contents) setBaseline(isShared bool) bool {
	inode := changes.Inode(c.stat.Ino)
	if c.Writers == Running && c.isTrackable() {
		if identity := c.identityOf(c.from); identity != 0 {
			c.baselines[inode] = &baseline{key: c.key, identity: identity, changed: c.stat.Ctim, size: c.stat.Size, isShared: isShared}
			c.owners[c.key] = inode
		}
	}
	if _, isOwned := c.owners[c.key]; !isOwned {
		return false
	}
	c.sums.seen[c.key] = true
	return true
}

// sweepBaselines follows a whole walk, and forgets the files that it has not met.
func (m *Mirror) sweepBaselines() {
	for inode, known := range m.baselines {
		if !m.sums.seen[known.key] {
			m.forgetBaseline(inode)
		}
	}
}

// mustRead reports whether a file is to be read even if its timestamp has not changed.
func (p *pass) mustRead(at place, name string, stat *unix.Stat_t) bool {
	if !p.isOn {
		return false
	}
	known := p.baselines[changes.Inode(stat.Ino)]
	return p.names[at.nameOf(name)] || (known != nil && (known.marks != nil || p.isAuditing()))
}

// sendMarked reads only what has been written since the baseline.
func (c contents) sendMarked(known *baseline) (err error) {
	c.reliedOnMarks = true
	if err := c.to.Truncate(c.stat.Size); err != nil {
		return err
	}
	compare := comparison{contents: c, zeroSum: c.sum(zeroBlock[:])}
	if !known.isShared {
		compare.sumFile, err = c.sums.open(c.key, c.stat.Size)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, compare.sumFile.Close()) }()
	}

	marks := known.marks
	if marks == nil {
		marks = &changes.Blocks{}
	}
	if c.stat.Size != known.size {
		marks.Add(changes.Range{From: min(known.size, c.stat.Size), To: changes.End})
	}
	if err := compare.run(compare.markedPieces(marks)); err != nil {
		return err
	}
	return compare.audit(known)
}

func (c comparison) markedPieces(marks *changes.Blocks) pieces {
	return func(compare func(extent) error) error {
		// eachPieceFrom goes by whole chunks.
		tail := c.stat.Size
		if marks.Tail() < tail {
			tail = marks.Tail() / chunkSize * chunkSize
		}

		if c.Writers == Paused {
			// What was written past the page cache comes sooner if the disk is asked for all of it at once.
			for run := range marks.Below(tail, pieceSize) {
				_ = unix.Fadvise(c.from, run.From, run.To-run.From, unix.FADV_WILLNEED)
			}
		}
		for run := range marks.Below(tail, pieceSize) {
			if err := compare(extent{start: run.From, end: run.To}); err != nil {
				return err
			}
		}
		return c.eachPieceFrom(tail, compare)
	}
}

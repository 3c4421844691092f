package mirror

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
)

// ErrGap refuses a pass that was to read only tracked changes, when some may be missing. The mirror can still be used.
var ErrGap = errors.New("the tracker's record has a gap")

// tracking is what a mirror knows from its source of changes. The scan's own state is kept up beside it, so the scan can take over at any pass.
type tracking struct {
	// watch is called, and forgotten, at the first pass beside running writers.
	watch   func() changes.Source
	changes changes.Source
	// isOn is false while the source is the scan.
	isOn bool

	// gap, names and isUnnamed are what has been taken from the source and not yet written back. They are as in a changes.Set.
	gap       string
	names     map[changes.Name]bool
	isUnnamed bool

	directories directories
	// baselines are by inode. owners leads from the key of a destination's file to its baseline.
	baselines map[changes.Inode]*baseline
	owners    map[uint64]changes.Inode
	// reliedOnMarks is set once any file has been read only in part.
	reliedOnMarks bool
	// walkedAt is when the last whole walk began, and passedAt the last pass. sentSinceWalk has the fingerprints,
	// with no path, of the entries that have changed since that walk and were sent.
	walkedAt, passedAt time.Time
	sentSinceWalk      map[uint64]bool

	suspects []suspect
	// audits counts the passes that have audited. Each reads one in auditShare of the pieces.
	audits, auditShare uint64
}

func newTracking() tracking {
	return tracking{
		changes: changes.Scan("no pod is writing"), names: map[changes.Name]bool{}, directories: newDirectories(),
		baselines: map[changes.Inode]*baseline{}, owners: map[uint64]changes.Inode{}, auditShare: 64,
	}
}

// Track gives the mirror a way to get a source of changes. It is used only if there turn out to be writers.
func (m *Mirror) Track(watch func() changes.Source) { m.watch = watch }

// EndTracking lets go of the source of changes. No pass may follow.
func (m *Mirror) EndTracking() { m.changes.Close() }

// takeChanges comes first in a pass.
func (m *Mirror) takeChanges(writers Writers) {
	if m.watch != nil && writers == Running {
		m.changes, m.watch = m.watch(), nil
	}

	set := m.changes.Take()
	if finding := m.judgeSuspects(set, writers); finding != "" {
		m.changes.Distrust(finding)
		set = &changes.Set{Gap: finding, IsOff: true, HasMissed: true}
	}
	if set.IsOff {
		m.turnToScan(set)
		return
	}
	if !m.isOn {
		m.isOn, m.gap = true, ""
	}

	if writers == Running {
		if err := m.changes.AwaitDirty(); err != nil {
			m.turnToScan(&changes.Set{Gap: err.Error()})
			return
		}
	}
	if set.Gap != "" {
		m.gap = set.Gap
	}
	m.isUnnamed = m.isUnnamed || set.IsUnnamed
	maps.Copy(m.names, set.Names)
	for inode, written := range set.Written {
		if known := m.baselines[inode]; known != nil {
			known.add(written)
		}
	}
}

func (m *Mirror) turnToScan(last *changes.Set) {
	if last.HasMissed {
		m.settled, m.settledSince = nil, nil
		m.reliedOnMarks = false
	}
	m.changes.Close()
	m.changes, m.isOn, m.gap, m.suspects = changes.Scan(last.Gap), false, last.Gap, nil
	clear(m.names)
	clear(m.baselines)
	clear(m.owners)
}

// whyScanned returns why a pass cannot go by the tracked changes, or "".
func (m *Mirror) whyScanned(writers Writers) string {
	if m.isOn && (writers == None || writers == Watched) {
		return "the writers cannot be paused"
	}
	return m.gap
}

// dropChanges follows a pass that has written back all that it read. A paused pass writes nothing back, so its changes stay.
func (m *Mirror) dropChanges() {
	if m.isOn {
		m.gap, m.isUnnamed = "", false
		clear(m.names)
	}
}

// suspect is a block that had changed with no mark. Its mark may have been on the way.
type suspect struct {
	file   changes.Inode
	name   string
	offset int64
	found  time.Time
}

// judgeSuspects describes a write that the source has missed, or returns "".
func (m *Mirror) judgeSuspects(set *changes.Set, writers Writers) (finding string) {
	var undecided []suspect
	for _, s := range m.suspects {
		switch {
		case set.Gap != "" || set.Written[s.file].Has(s.offset):
		case writers == Running && time.Since(s.found) < SettleTime:
			undecided = append(undecided, s)
		default:
			finding = describeMiss(s.name, s.offset)
		}
	}
	m.suspects = undecided
	return finding
}

func describeMiss(name string, offset int64) string {
	return fmt.Sprintf("the tracker has missed a write to %.100q at byte %d", name, offset)
}

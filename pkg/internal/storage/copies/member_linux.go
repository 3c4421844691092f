package copies

import (
	"errors"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
)

// hold is how a source's writers are held still.
type hold int

const (
	// noWriters need no holding.
	noWriters hold = iota
	byCgroup
	byFilesystem
	// unheld writers can only be watched. The copy is atomic if they happen to write nothing for two passes.
	unheld
)

// member is one source of a copy, with its mirror.
type member struct {
	Source

	target backend.Data
	mirror *mirror.Mirror

	hold    hold
	cgroups []pause.Cgroup
	// harm says why the writers, though found, must not be paused.
	harm string
	// last is the last pass's result, and shared the most that any pass has shared.
	last   mirror.Result
	shared int64
	// scanTook is how long the latest pass took that did not go by tracked writes. The first never does.
	scanTook time.Duration
	// isStanding means that the mirror goes on after this instant, so no pass may count on there being no writers.
	isStanding bool
}

func (c Copy) newMember(source Source, target backend.Data, to mirror.Destination) (*member, error) {
	m, err := mirror.New(source.Dir, to, target.Dir+ScratchSuffix, c.Copied)
	if err != nil {
		return nil, err
	}
	m.Track(source.Watch)
	return &member{Source: source, target: target, mirror: m}, nil
}

// writingPods returns the UIDs of the pods that may write to the source.
func (s Source) writingPods() (uids []string) {
	// Mounting a filesystem that lies in a file writes to that file, whatever the pod may do.
	_, ownFilesystem := s.Kind.(backend.Freezer)
	for _, publication := range s.Live {
		if !publication.ReadOnly || ownFilesystem {
			uids = append(uids, publication.PodUID)
		}
	}
	return uids
}

func (s Source) isFile() bool {
	_, is := s.Kind.(backend.File)
	return is
}

// chooseHold looks for the source's writers.
func (m *member) chooseHold(pauser *pause.Pauser) error {
	pods := m.writingPods()
	_, canFreeze := m.Kind.(backend.Freezer)
	m.cgroups, m.harm = nil, ""
	switch {
	case len(pods) == 0:
		m.hold = noWriters
	case canFreeze && m.isFrozen():
		// A backup tool's hook has made the pause. If it ends too soon, the image's timestamp shows that.
		m.hold = noWriters
	case canFreeze && pauser.Limit > 0:
		m.hold = byFilesystem
	default:
		return m.holdPods(pauser, pods)
	}
	return nil
}

func (m *member) holdPods(pauser *pause.Pauser, pods []string) error {
	cgroups, err := pauser.Find(pods)
	m.hold, m.harm = unheld, pause.Harm(cgroups)
	if len(cgroups) > 0 && m.harm == "" {
		m.hold, m.cgroups = byCgroup, cgroups
	}
	return err
}

// isFrozen is for a source with a filesystem of its own. Our own freezes hold the source's lock, so this is another's.
func (s Source) isFrozen() bool {
	return slices.ContainsFunc(s.Live, func(p record.Publication) bool { return disk.Frozen(p.Target) })
}

// writers says what the source's writers do while those that can be held are paused, or are not.
func (m *member) writers(paused bool) mirror.Writers {
	switch {
	case m.hold == noWriters && !m.isStanding:
		return mirror.None
	case m.hold == unheld:
		return mirror.Watched
	case paused:
		return mirror.Paused
	}
	return mirror.Running
}

// flush moves what the source's device or own filesystem has cached into its file. The source's lock must be held.
func (m *member) flush() error {
	if file, isFile := m.Kind.(backend.File); isFile && m.hold != noWriters {
		return file.Flush(m.Data)
	}
	return nil
}

func (m *member) run(pass mirror.Pass) error {
	began := time.Now()
	result, err := m.mirror.Run(pass)
	if err != nil {
		return err
	}

	if m.scanTook == 0 || result.Scanned != "" {
		m.scanTook = time.Since(began)
	}
	m.last, m.shared = result, max(m.shared, result.Shared)
	return nil
}

// finish notes what the copy is. The reason is why it is not atomic, or nil.
func (m *member) finish(instant time.Time, paused time.Duration, reason error) error {
	if reason == nil && m.Ref.Snapshot && !m.Atomic {
		reason = errors.New(m.WhyTorn())
	}

	record := m.target.Record
	record.Atomic, record.Shared = reason == nil, m.shared
	record.Instant, record.Paused = instant.UTC(), paused
	if reason != nil {
		record.Torn = reason.Error()
	}
	return m.mirror.Finish()
}

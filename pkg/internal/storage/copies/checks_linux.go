package copies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Atomic is checked, never assumed. Each check here says why a copy is not, and what to do.

// errChanged is a miss that another attempt may not meet.
var errChanged = fmt.Errorf("%w: changed meanwhile", volume.ErrNotAtomic)

const restartAdvice = "take the copy again once the pod runs steadily"

func (s *search) checkUndisturbed() error {
	for _, m := range s.members {
		if m.Disturbed() {
			return volume.Errorf(errChanged, "%s was mounted or grown during the copy: %s", m.Ref, restartAdvice)
		}
	}
	return nil
}

// checkUnchanged looks at the last pass. Writers that could only be watched must have been still since an earlier moment.
func (s *search) checkUnchanged(watchedSince time.Time) error {
	for _, m := range s.members {
		if m.hold == unheld {
			if err := s.checkWatched(m, watchedSince); err != nil {
				return err
			}
			continue
		}

		if m.last.Latest.After(s.instant) {
			return volume.Errorf(errChanged, "%.100q in %s was changed by a process that is not in the volume's pods: stop that process",
				cmp.Or(m.last.LatestName, "."), m.Ref)
		}
	}
	return nil
}

func (s *search) checkWatched(m *member, since time.Time) error {
	if s.isLoneDevice() && m.last.Shared > 0 {
		return nil
	}

	obstacle := s.whyUnheld(m)
	switch {
	case m.last.Latest.After(since):
		return volume.Errorf(errChanged, "%s is being written, and its writers cannot be paused, since %s: "+
			"mend that, or stop the pod first", m.Ref, obstacle)
	case !m.isFile() && !m.mirror.SeesMappedWrites():
		return volume.Errorf(volume.ErrNotAtomic, "%s is in use on a filesystem that hides writes through mmap, and its writers "+
			"cannot be paused, since %s: mend that, or stop the pod first", m.Ref, obstacle)
	}
	return nil
}

func (s *search) whyUnheld(m *member) string {
	return cmp.Or(m.harm, s.Pauser.Obstacle(), "they are in no cgroup under "+s.Pauser.CgroupRoot)
}

// checkSameWriters catches a container that started beside the paused ones.
func (s *search) checkSameWriters() error {
	for _, m := range s.members {
		if m.hold != byCgroup {
			continue
		}
		now, err := s.Pauser.Find(m.writingPods())
		if err != nil {
			return err
		}

		isNew := func(cgroup pause.Cgroup) bool { return !slices.Contains(m.cgroups, cgroup) }
		if slices.ContainsFunc(now, isNew) {
			return volume.Errorf(errChanged, "a container that uses %s started during the copy: %s", m.Ref, restartAdvice)
		}
	}
	return nil
}

// checkMayPause sets the pause's limit, and refuses a pause that would do harm or reach that limit.
func (s *search) checkMayPause(ctx context.Context) error {
	var pods []string
	for _, m := range s.members {
		pods = append(pods, m.writingPods()...)
		if pause.Harm(m.cgroups) != "" {
			return volume.Errorf(errChanged, "a process that uses %s began to use io_uring during the copy: %s", m.Ref, restartAdvice)
		}
	}

	s.patience = Patience{Limit: s.Pauser.Limit, Cure: "raise --freeze-limit (Helm: node.freezeLimit)"}
	if s.Patience != nil {
		if own := s.Patience(ctx, pods); own.Limit > 0 && own.Limit < s.patience.Limit {
			s.patience = own
		}
	}
	if s.took <= s.patience.Limit {
		return nil
	}
	// One slow pass may have been a burst of writes, so there are further attempts.
	return volume.Errorf(errChanged, "reading what keeps changing (%s) takes %s, and a pause may last %s, so none was made: %s, %s",
		s.describeChanges(), s.took.Round(time.Millisecond), s.patience.Limit, s.patience.Cure, s.limitAdvice())
}

// limitAdvice ends a refusal for a long pause. It says how the changes were found, since that decides what would help.
func (s *search) limitAdvice() string {
	for _, m := range s.members {
		if m.last.Scanned == "" || m.hold == noWriters {
			continue
		}
		cure := "use a pool with reflinks (XFS or btrfs), or stop the pod first"
		if m.isStanding || m.shared > 0 {
			cure = "or mend what keeps the write tracker off"
		}
		return cure + "; the scan reads each changed file whole, and is in use since " + m.last.Scanned
	}
	return "take the copy when less is written, or stop the pod first; the tracker is in use, so only what was written is read"
}

func (s *search) describeChanges() string {
	var read mirror.Amount
	for _, m := range s.members {
		read.Files += m.last.Read.Files
		read.Bytes += m.last.Read.Bytes
	}
	return fmt.Sprintf("%s in %d files", volume.FormatSize(read.Bytes), read.Files)
}

func (s *search) explainPause(err error) error {
	switch {
	case errors.Is(err, pause.ErrLimit):
		return volume.Errorf(volume.ErrNotAtomic, "the pause reached its limit of %s before the last pass had ended, "+
			"though the pass before took %s: %s, %s", s.patience.Limit, s.took.Round(time.Millisecond), s.patience.Cure, s.limitAdvice())
	case errors.Is(err, mirror.ErrGap):
		return volume.Errorf(errChanged, "%w, and a scan would outlast the pause's limit: take the copy again", err)
	case errors.Is(err, pause.ErrGone):
		return volume.Errorf(errChanged, "a container ended during the copy: %s", restartAdvice)
	case errors.Is(err, pause.ErrFailed):
		return volume.Errorf(volume.ErrNotAtomic, "the writers could not be paused (%w): mend that, or stop the pod first", err)
	}
	return err
}

package index

import (
	"context"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

const (
	surveyInterval = 10 * time.Second
	// reportTime is how long the last survey is still shown once the pool is online.
	reportTime = 10 * time.Minute
)

// filesystemChange is an episode of a pool's being on another filesystem.
type filesystemChange struct {
	episode

	poolUUID, filesystem string
	// accepted is set once a survey has followed the admin's order.
	accepted        bool
	survey          *Survey
	surveyed, ended time.Time
}

// finish ends the episode of a pool that has come online on a filesystem.
func (c *filesystemChange) finish(filesystem string) {
	if c.accepted && c.filesystem == filesystem && c.ended.IsZero() {
		c.ended = time.Now()
	} else {
		*c = filesystemChange{}
	}
}

// FilesystemChange tells of a pool that is on another filesystem, or has just been accepted on one.
type FilesystemChange struct {
	// Name is for Orders.
	Name     string
	Accepted bool
	Survey   Survey
}

// Survey is what can be seen of a copy of a pool, with no original to compare it to.
type Survey struct {
	// Found counts the volumes and snapshots whose record and directory are there.
	Found int
	// Compared counts those of them whose size could be held against what is remembered of it.
	Compared int
	// Doubts says what is missing or smaller than it was.
	Doubts []string
}

// report returns nil until there is a survey to show.
func (c *filesystemChange) report() *FilesystemChange {
	ended := !c.ended.IsZero()
	if c.survey == nil || (ended && time.Since(c.ended) > reportTime) {
		return nil
	}
	return &FilesystemChange{Name: c.name, Accepted: ended, Survey: *c.survey}
}

// NoteChange reports whether an admin has accepted the filesystem that the pool is seen on.
func (x *Index) NoteChange(p *pool.Pool, poolUUID, filesystem string) (accepted bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	c := &x.states[p].change
	if c.poolUUID != poolUUID || c.filesystem != filesystem || !c.ended.IsZero() {
		*c = filesystemChange{episode: newEpisode(), poolUUID: poolUUID, filesystem: filesystem}
		p.CheckDue.Send()
	}
	return c.accepted
}

// Surveyor looks at a pool's disk. It is given what the index has of the pool, and what others expect there.
type Surveyor func(ctx context.Context, p *pool.Pool, before map[record.Ref]tree.Usage, expected map[record.Ref]int64) Survey

// SurveyIfDue reports whether the change is now accepted. An order is followed by a survey of its own,
// so that the admin is told of the copy as it was taken.
func (x *Index) SurveyIfDue(ctx context.Context, p *pool.Pool, look Surveyor) (accepted bool, err error) {
	change, watcher := x.StatusOf(p).change, x.CurrentWatcher()
	if watcher.Expected == nil || (!change.ordered && time.Since(change.surveyed) < surveyInterval) {
		return false, nil
	}

	expected, err := watcher.Expected(ctx, change.poolUUID)
	if err != nil {
		return false, err
	}
	survey := look(ctx, p, x.usagesIn(p), expected)

	x.locked(func() {
		if c := &x.states[p].change; c.name == change.name {
			accepted = change.ordered && !c.accepted
			c.survey, c.surveyed, c.accepted = &survey, time.Now(), change.ordered
			x.watcher.Room()
		}
	})
	return accepted, nil
}

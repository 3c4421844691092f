package replica

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tick"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// This is the source's side of a standby. Each volume of a group has its own connection, and the last to connect runs the rounds for all.

// RoundInterval is the least rest between two rounds. It is a variable for tests.
var RoundInterval = 5 * time.Second

// groupMember is a connected feed.
type groupMember struct {
	copies.Standing

	feed    *Feed
	to      *wire.Sender
	offered pool.Item
	// top tells the volume's directory from one that a rollback has put in its place.
	top os.FileInfo
	// interrupted is closed when the member's own Send is to end, and ended takes the outcome of the rounds.
	interrupted <-chan struct{}
	ended       chan error
}

// sendRounds returns nil after the last round, which comes once all members are held and unmounted.
func (f *Feed) sendRounds(ctx context.Context, source pool.Item, standing copies.Standing, to *wire.Sender) error {
	top, err := os.Stat(source.Dir())
	if err != nil {
		return err
	}
	standing.Mirror.ComparesSmallFiles = true
	own := &groupMember{Standing: standing, feed: f, to: to, offered: source, top: top, interrupted: ctx.Done(), ended: make(chan error, 1)}

	m := f.manager
	m.addWaiting(own)
	for {
		if members := m.takeGroupOf(own); members != nil {
			err := m.runRounds(ctx, members)
			for _, member := range members {
				member.ended <- err
			}
		}
		select {
		case err := <-own.ended:
			return err
		case <-ctx.Done():
			if m.removeWaiting(own) {
				return ctx.Err()
			}
			return <-own.ended
		case <-time.After(RoundInterval):
			// The group may have become smaller.
		}
	}
}

func (m *Manager) addWaiting(member *groupMember) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting = append(m.waiting, member)
}

func (m *Manager) removeWaiting(member *groupMember) (wasWaiting bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasWaiting = slices.Contains(m.waiting, member)
	m.waiting = slices.DeleteFunc(m.waiting, func(other *groupMember) bool { return other == member })
	return wasWaiting
}

// takeGroupOf returns nil unless a member is waiting, and all of its group are.
func (m *Manager) takeGroupOf(own *groupMember) (members []*groupMember) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := own.feed.source()
	var others []*groupMember
	for _, member := range m.waiting {
		if member.feed.source().Group == r.Group {
			members = append(members, member)
		} else {
			others = append(others, member)
		}
	}
	if !slices.Contains(members, own) || len(members) < int(r.FeedsMembers) {
		return nil
	}
	m.waiting = others
	return members
}

// group is the state of one run of rounds.
type group struct {
	*copies.Rounds

	manager *Manager
	members []*groupMember
	// committed is what Sent was at the last commit, or negative.
	committed int64
	// missed counts the latest rounds that have found no instant.
	missed int
	budget pauseBudget
	// patience is kept for as long as the same pods write, so that no round waits for the API server.
	patience    copies.Patience
	patientPods []string
}

var errGroupChanged = volume.Errorf(volume.ErrBusy, "another volume of its pod has begun to send anew")

func (m *Manager) runRounds(ctx context.Context, members []*groupMember) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	wake := pool.NewSignal()
	var standing []copies.Standing
	for _, member := range members {
		standing = append(standing, member.Standing)
		defer context.AfterFunc(ctx, member.to.HangUp)()
		go member.relay(ctx, wake, cancel)
	}

	g := &group{manager: m, members: members, committed: -1}
	g.Rounds = copies.Copy{Lock: g.lock, Pauser: m.builder.Pauser, Patience: g.patienceOf}.NewRounds(standing, m.pauseRoom)
	err := g.run(ctx, wake)
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (member *groupMember) relay(ctx context.Context, wake pool.Signal, cancel context.CancelCauseFunc) {
	for ctx.Err() == nil {
		select {
		case <-member.feed.wake:
			wake.Send()
		case <-member.interrupted:
			cancel(errGroupChanged)
		case <-ctx.Done():
		}
	}
}

func (g *group) run(ctx context.Context, wake pool.Signal) error {
	for due := time.Now(); ; {
		if done, err := g.tryLastRound(ctx); done || err != nil {
			return err
		}
		select {
		case <-wake:
			continue
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(due)):
		}

		rest, err := g.round(ctx)
		if err != nil {
			return err
		}
		due = time.Now().Add(rest)
	}
}

// round returns how long to rest. Pauses take less than a hundredth of the time, and passes that gain nothing a twentieth.
func (g *group) round(ctx context.Context) (rest time.Duration, err error) {
	found, err := g.Next(ctx)
	wait := g.budget.spend(time.Now(), found.Paused)
	rest = max(RoundInterval, wait)
	// An idle volume is looked at less often, and together with others, since a node may have hundreds.
	idleRest := max(rest, 19*found.Pass, RoundInterval*3/2)
	idleRest += tick.After(time.Now().Add(idleRest), RoundInterval/5)

	switch {
	case errors.Is(err, volume.ErrNotAtomic):
		g.missed, g.patientPods = g.missed+1, nil
		g.report(found, err)
		if g.missed == 1 {
			// That may have been one burst of writes, and the standby is a round behind already.
			return max(RoundInterval/10, wait), nil
		}
		return max(rest, restFactor*found.Pass), nil
	case err != nil:
		return 0, err
	case g.Sent() == g.committed:
		g.missed = 0
		err = g.onAll(func(_ int, member *groupMember) error {
			return member.to.Confirm(wire.Confirmation{Through: found.Time, Next: idleRest + found.Pass})
		})
		g.report(found, nil)
		return idleRest, err
	}

	if err := g.commit(found); err != nil {
		return 0, err
	}
	g.missed = 0
	g.report(found, nil)
	if found.Paused == 0 {
		return rest, nil
	}
	began := time.Now()
	err = g.Audit(ctx, func() bool { return !g.members[0].feed.holds() && time.Since(began) < RoundInterval/2 })
	return rest - time.Since(began), err
}

// report keeps what it says the same from round to round, since each change is a write to the API.
func (g *group) report(found copies.Instant, miss error) {
	for _, member := range g.members {
		member.feed.advance(func(p *Progress) {
			p.HasCaughtUp, p.LatestPass = true, steady(p.LatestPass, found.Pass)
			p.FirstPass = cmp.Or(p.FirstPass, found.Pass)
			switch {
			case miss == nil:
				p.Obstacle = ""
			case g.missed > 1 && p.Obstacle == "":
				p.Obstacle = miss.Error()
			}
		})
	}
}

func (g *group) onAll(work func(n int, member *groupMember) error) error {
	var all errgroup.Group
	for n, member := range g.members {
		all.Go(func() error { return work(n, member) })
	}
	return all.Wait()
}

// commit has two phases, so that all members come to show the instant, or none.
func (g *group) commit(found copies.Instant) error {
	var refs []record.Ref
	for _, member := range g.members {
		r := member.feed.source()
		refs = append(refs, record.Ref{ID: r.Ref.ID, Spare: record.Spare{ID: r.Follower, Role: record.Following}})
	}

	before := max(g.committed, 0)
	g.committed = g.Sent()
	err := g.onAll(func(n int, member *groupMember) error {
		if err := g.manager.keeper.CheckStillThere(member.offered); err != nil {
			return err
		}
		source := found.Sources[n]
		return member.to.Prepare(wire.Round{
			Instant: found.Time, Members: refs, Top: member.Mirror.Top(),
			Size: source.Size, Used: g.manager.index.InfoOf(member.offered).Used, Published: source.Published, Growing: source.Growing,
		})
	})
	if err != nil {
		return err
	}
	if err := g.onAll(func(_ int, member *groupMember) error { return member.to.Commit() }); err != nil {
		return err
	}

	var read int64
	for _, member := range g.members {
		read += member.feed.sent.Swap(0)
	}
	g.manager.keeper.Log.Debug("Committed a round", "item", g.members[0].offered.Ref.String(), "lag", time.Since(found.Time),
		"paused", found.Paused, "read", read, "sent", g.committed-before)
	return nil
}

// tryLastRound holds the volumes' locks throughout, so that nothing is mounted even if a hold ends.
func (g *group) tryLastRound(ctx context.Context) (done bool, err error) {
	isFree := func(member *groupMember) bool { return !member.feed.holds() || member.Shadow.IsFirstPass }
	if slices.ContainsFunc(g.members, isFree) {
		return false, nil
	}
	sources, unlock, err := g.lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	if slices.ContainsFunc(sources, func(source copies.Source) bool { return len(source.Live) > 0 }) {
		return false, nil
	}

	for _, member := range g.members {
		member.to.LiftLimit()
	}
	found, err := g.Last(ctx, sources)
	if err != nil {
		return false, err
	}
	if err := g.commit(found); err != nil {
		return false, err
	}
	for _, member := range g.members {
		member.feed.advance(func(p *Progress) { p.Instant = found.Time })
	}
	return true, nil
}

var errSwapped = volume.Errorf(volume.ErrBusy, "the volume is being rolled back, and its standby follows when that has ended")

func checkNotSwapping(rec *record.Record) error {
	if rec.Rollback != nil && rec.Rollback.IsCommitted() {
		return errSwapped
	}
	return nil
}

// lock refuses sources that are no longer those that the mirrors have read.
func (g *group) lock(ctx context.Context) ([]copies.Source, func(), error) {
	var refs []record.Ref
	for _, member := range g.members {
		refs = append(refs, member.offered.Ref)
	}
	sources, unlock, err := g.manager.builder.LockSources(ctx, refs)
	if err != nil {
		return nil, nil, err
	}

	for n, source := range sources {
		top, err := os.Stat(source.Dir)
		if err == nil && (!os.SameFile(top, g.members[n].top) || source.Incarnation != g.members[n].offered.Incarnation) {
			err = errSwapped
		}
		if err := cmp.Or(err, checkNotSwapping(source.Record)); err != nil {
			unlock()
			return nil, nil, err
		}
	}
	return sources, unlock, nil
}

func (g *group) patienceOf(ctx context.Context, pods []string) copies.Patience {
	ask := g.manager.index.CurrentWatcher().Patience
	if ask != nil && !slices.Equal(pods, g.patientPods) {
		g.patience, g.patientPods = ask(ctx, pods), pods
	}
	return g.patience
}

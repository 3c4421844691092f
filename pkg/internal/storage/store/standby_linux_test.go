package store

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/replica"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

func TestStandbysShowOneInstantTogetherWhereverTheirConnectionsBreak(t *testing.T) {
	for seed := range uint64(3) {
		p := newStandbys(t, seed)
		feeds := p.feeds()
		var shown string
		for range 12 {
			_, disconnect := p.connect(1<<40, feeds...)
			for range 1 + p.random.IntN(3) {
				p.scribble()
				p.awaitRound()
			}
			disconnect()
			shown = p.describe(p.sourceDir)
			require.Equal(t, shown, p.describe(p.standbyDir), "seed %d", seed)
			before := p.instants(t)

			p.scribble()
			ended, disconnect := p.connect(p.random.Int64N(1<<(11+p.random.IntN(8))), feeds...)
			select {
			case <-ended:
			case <-time.After(time.Second):
			}
			disconnect()
			p.to.restart()

			after := p.instants(t)
			require.Equal(t, after[0], after[1], "seed %d", seed)
			require.False(t, after[0].IsZero(), "a standby keeps its instant while it catches up")
			if after[0].After(before[0]) {
				shown = p.describe(p.sourceDir)
			}
			require.Equal(t, shown, p.describe(p.standbyDir), "seed %d", seed)
		}

		for n := range p.infos {
			require.NoError(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(n), 1)))
			leftovers, _ := filepath.Glob(p.to.path("a", string(p.infos[n].ID), ".localpath-*"))
			require.Empty(t, leftovers)
		}
		require.Equal(t, shown, p.describe(func(n int) string { return p.to.path("a", string(p.infos[n].ID)) }))
	}
}

func TestARoundThatOutgrowsItsJournalShowsNoInstantUntilItEnds(t *testing.T) {
	p := newStandbys(t, 1)
	feeds := p.feeds()
	_, disconnect := p.connect(1<<40, feeds...)
	p.awaitRound()
	disconnect()

	large := make([]byte, 160*volume.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	require.NoError(t, os.WriteFile(filepath.Join(p.sourceDir(0), "large"), large, 0o600))
	ended, disconnect := p.connect(150*volume.MiB, feeds...)
	<-ended
	disconnect()
	p.to.restart()
	require.Zero(t, p.instants(t)[0])
	require.Error(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(0), 1)))

	_, disconnect = p.connect(1<<40, feeds...)
	p.awaitRound()
	disconnect()
	require.Equal(t, p.describe(p.sourceDir), p.describe(p.standbyDir))
}

func TestAnIdleStandbySaysHowOftenItsVolumeIsLookedAt(t *testing.T) {
	usual := replica.RoundInterval
	replica.RoundInterval = time.Second
	t.Cleanup(func() { replica.RoundInterval = usual })

	p := newStandbys(t, 1)
	p.connect(1<<40, p.feeds()...)
	var state replica.ReplicaState
	require.Eventually(t, func() bool {
		state, _ = p.to.Replicas.StateOf(p.standby(0))
		return state.IsCurrent
	}, time.Minute, 5*time.Millisecond)
	require.GreaterOrEqual(t, state.ConfirmedEvery, time.Second)
}

// The state of a crash between two members' commits is put together from the files of two moments.
func TestAMemberThatHasOnlyPreparedARoundDoesAsTheOthers(t *testing.T) {
	for _, isCommitted := range []bool{true, false} {
		p := newStandbys(t, 1)
		_, disconnect := p.connect(1<<40, p.feeds()...)
		p.awaitRound()
		disconnect()
		before := p.instants(t)[0]

		var members []record.Ref
		for n := range p.infos {
			members = append(members, Ref{ID: p.infos[n].ID, Spare: record.Spare{ID: p.standby(n).ID, Role: record.Following}})
		}
		round := wire.Round{Instant: time.Now(), Members: members, Size: p.infos[0].Size, Top: ownAttributes(syscall.S_IFDIR)}
		hangUps := []func(){p.prepare(0, round), p.prepare(1, round)}
		journal := members[1].Spare.JournalIn(p.to.path("a"))
		prepared, err := os.ReadFile(journal)
		require.NoError(t, err)
		if isCommitted {
			require.NoError(t, p.senders[0].Commit())
		}
		p.to.Close()
		saved, err := os.ReadFile(members[1].PathIn(p.to.path("a")))
		require.NoError(t, err)
		for _, hangUp := range hangUps {
			hangUp()
		}
		require.NoError(t, errors.Join(os.WriteFile(journal, prepared, 0o600), os.WriteFile(members[1].PathIn(p.to.path("a")), saved, 0o600)))
		require.NoError(t, os.RemoveAll(filepath.Join(p.standbyDir(1), "new")))
		p.to.restart()

		if isCommitted {
			require.ErrorIs(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(0), 1)), volume.ErrBusy)
			before = round.Instant
		}
		for n, instant := range p.instants(t) {
			require.True(t, before.Equal(instant))
			_, err := os.Stat(filepath.Join(p.standbyDir(n), "new"))
			require.Equal(t, isCommitted, err == nil)
		}
	}
}

func TestAVolumeThatSwitchesOverKeepsItsLimitAndIsNotCopiedAnew(t *testing.T) {
	p := newStandbys(t, 2)
	large := make([]byte, 8*volume.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	require.NoError(t, os.WriteFile(filepath.Join(p.sourceDir(0), "large"), large, 0o600))
	feeds := p.feeds()
	ended, disconnect := p.connect(1<<40, feeds...)
	p.awaitRound()

	require.NoError(t, os.WriteFile(filepath.Join(p.sourceDir(1), "last"), []byte("word"), 0o600))
	p.sent.Store(0)
	for n, feed := range feeds {
		feed.Set(p.source(n), true)
	}
	<-ended
	disconnect()
	shown := p.describe(p.sourceDir)
	for n, feed := range feeds {
		require.NoError(t, feed.HandOver(t.Context()))
		feed.Close()
		require.NoError(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(n), 1)))

		fenced := atEpoch(p.source(n), 1)
		fenced.Members = 2
		require.NoError(t, p.from.Replicas.Follow(t.Context(), fenced))
	}
	p.from.restart()
	require.Equal(t, 128*volume.MiB, p.from.Pools()[0].Promised, "a standby's room is set aside")

	p.from, p.to, p.epoch = p.to, p.from, 1
	for n := range p.infos {
		var err error
		p.infos[n], err = p.from.Get(p.infos[n].Ref, "")
		require.NoError(t, err)
	}
	require.Equal(t, shown, p.describe(p.sourceDir))
	if os.Getenv("LOCALPATH_HAS_QUOTAS") != "" {
		require.True(t, p.infos[0].Enforced)
		tooLarge := filepath.Join(p.sourceDir(0), "too large")
		require.Error(t, os.WriteFile(tooLarge, make([]byte, 65*volume.MiB), 0o600))
		require.NoError(t, os.Remove(tooLarge))
	}
	p.connect(1<<40, p.feeds()...)
	p.scribble()
	p.awaitRound()
	require.Less(t, p.sent.Load(), 4*volume.MiB)
}

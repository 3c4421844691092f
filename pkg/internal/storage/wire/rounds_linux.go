package wire

import (
	"bytes"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
)

// Round ends the changes that take a standby from one instant to the next. Journals store it, so it only gains fields.
type Round struct {
	Instant time.Time
	// Members are all the standbys that are to show this instant together.
	Members []record.Ref
	Top     mirror.Attributes
	// These are the source's.
	Size, Used         int64
	Published, Growing bool
}

// Confirmation says that nothing has changed since the last round.
type Confirmation struct {
	// Through is the moment up to which that is known, and Next how soon the sender will look again.
	Through time.Time
	Next    time.Duration
}

// Prepare returns once the receiver could make the round whole after any crash.
func (s *Sender) Prepare(round Round) error {
	_, err := ask(s, step{Operation: opPrepare, Round: &round})
	return err
}

// Commit follows the Prepare of every member. It returns once the standby shows the round's instant.
func (s *Sender) Commit() error {
	_, err := ask(s, step{Operation: opCommit})
	return err
}

// Confirm takes the place of a round that would change nothing.
func (s *Sender) Confirm(confirmation Confirmation) error {
	_, err := ask(s, step{Operation: opConfirm, Confirmation: &confirmation})
	return err
}

// Sent grows with each change, by about its size.
func (s *Sender) Sent() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent
}

// Buffer keeps what is sent in memory until Drain. Once the room is used up it calls overflow, and then waits for the connection.
func (s *Sender) Buffer(room *semaphore.Weighted, overflow func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gate.room, s.gate.overflow = room, overflow
}

// Drain sends what Buffer has kept.
func (s *Sender) Drain() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return broken(s.gate.drain())
}

// gate stands before a connection.
type gate struct {
	to io.Writer
	// room is nil while writes go through.
	room     *semaphore.Weighted
	overflow func()
	kept     [][]byte
}

func (g *gate) Write(data []byte) (int, error) {
	if g.room == nil {
		return g.to.Write(data)
	}
	if g.room.TryAcquire(int64(len(data))) {
		g.kept = append(g.kept, bytes.Clone(data))
		return len(data), nil
	}

	g.overflow()
	if err := g.drain(); err != nil {
		return 0, err
	}
	return g.to.Write(data)
}

func (g *gate) drain() (err error) {
	for _, data := range g.kept {
		if err == nil {
			_, err = g.to.Write(data)
		}
		g.room.Release(int64(len(data)))
	}
	g.room, g.kept = nil, nil
	return err
}

package wire

import (
	"context"
	"io"
	"sync"

	"golang.org/x/time/rate"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Sender is a mirror's destination on another machine. A step that fails there shows in a later call.
type Sender struct {
	// mu keeps the concurrent writes to a file apart.
	mu      sync.Mutex
	conn    conn
	limited *limitedWriter
	gate    *gate
	closer  io.Closer
	// sent counts the bytes of the changes, and one for each of them.
	sent int64
}

var _ mirror.Destination = (*Sender)(nil)

// NewSender speaks over a connection, which its caller must close when the context ends. The limiter may be nil.
func NewSender(ctx context.Context, connection io.ReadWriteCloser, limiter *rate.Limiter) *Sender {
	limited := &limitedWriter{to: connection, limiter: limiter, ctx: ctx}
	g := &gate{to: limited}
	return &Sender{conn: newConn(connection, g), limited: limited, gate: g, closer: connection}
}

// HangUp ends any call that is waiting for the other end.
func (s *Sender) HangUp() { _ = s.closer.Close() }

// LiftLimit has the rest sent as fast as the connection can.
func (s *Sender) LiftLimit() { s.limited.lifted.Store(true) }

// Offer comes first.
func (s *Sender) Offer(offer Offer) (Answer, error) {
	answer, err := ask(s, offer)
	return answer.Answer, err
}

// Try comes before the first pass, and fails if the destination cannot keep one of the specimens.
func (s *Sender) Try(specimens []mirror.Specimen) error {
	_, err := ask(s, step{Operation: opTry, Specimens: specimens})
	return err
}

// Sync returns once all that was sent is durable.
func (s *Sender) Sync() error {
	_, err := ask(s, step{Operation: opSync})
	return err
}

// Conclude follows Finish, and returns once the receiver has recorded the copy.
func (s *Sender) Conclude(outcome Outcome) error {
	_, err := ask(s, outcome)
	return err
}

func ask[T Offer | Outcome | step](s *Sender, question T) (reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := tell(s.conn, question); err != nil {
		return reply{}, err
	}
	answer, err := hear[reply](s.conn)
	if answer.Error != "" {
		// The receiver reports the failure itself, and knows whether it may pass.
		const longest = 1000
		return reply{}, volume.Errorf(volume.ErrBroken, "the other end has failed: %s", volume.Shorten(answer.Error, longest))
	}
	return answer, err
}

// send waits for no reply.
func (s *Sender) send(next step, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent += 1 + int64(len(data))
	return broken(s.conn.put(next, data))
}

// Enter implements mirror.Destination.
func (s *Sender) Enter(name string) error { return s.send(step{Operation: opEnter, Name: name}, nil) }

// Leave implements mirror.Destination.
func (s *Sender) Leave(attributes mirror.Attributes) error {
	return s.send(step{Operation: opLeave, Attributes: &attributes}, nil)
}

// Prune implements mirror.Destination.
func (s *Sender) Prune(keep mirror.Names) error {
	return s.send(step{Operation: opPrune, Keep: keep}, nil)
}

// Inventory implements mirror.Destination.
func (s *Sender) Inventory() (mirror.Inventory, error) {
	answer, err := ask(s, step{Operation: opInventory})
	return answer.Digests, err
}

// Open implements mirror.Destination. One file is open at a time.
func (s *Sender) Open(entry mirror.Entry) (mirror.File, error) {
	return farFile{s}, s.send(step{Operation: opOpen, Entry: &entry}, nil)
}

// Put implements mirror.Destination.
func (s *Sender) Put(entry mirror.Entry) error {
	return s.send(step{Operation: opPut, Entry: &entry}, nil)
}

// Link implements mirror.Destination.
func (s *Sender) Link(name string, id mirror.LinkID) error {
	return s.send(step{Operation: opLink, Name: name, Link: id}, nil)
}

// Finish implements mirror.Destination.
func (s *Sender) Finish(top mirror.Attributes) error {
	_, err := ask(s, step{Operation: opFinish, Attributes: &top})
	return err
}

type farFile struct{ sender *Sender }

func (f farFile) IsNew() (bool, error) {
	answer, err := ask(f.sender, step{Operation: opIsNew})
	return answer.IsNew, err
}

func (f farFile) Digests(offset, length int64) ([]mirror.Digest, error) {
	answer, err := ask(f.sender, step{Operation: opDigests, Offset: offset, Length: length})
	return answer.Digests, err
}

func (f farFile) WriteAt(data []byte, offset int64) (written int, err error) {
	for written < len(data) {
		piece := data[written:min(written+MaxWrite, len(data))]
		write := step{Operation: opWrite, Offset: offset + int64(written), Length: int64(len(piece))}
		if err := f.sender.send(write, piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

func (f farFile) Truncate(size int64) error {
	return f.sender.send(step{Operation: opTruncate, Length: size}, nil)
}

func (f farFile) Punch(offset, length int64) error {
	return f.sender.send(step{Operation: opPunch, Offset: offset, Length: length}, nil)
}

func (f farFile) SetAttributes(attributes mirror.Attributes) error {
	return f.sender.send(step{Operation: opSetAttributes, Attributes: &attributes}, nil)
}

func (f farFile) Close() error { return f.sender.send(step{Operation: opClose}, nil) }

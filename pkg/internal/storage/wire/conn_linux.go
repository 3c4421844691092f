package wire

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Offer describes what is about to be sent.
type Offer struct {
	Record record.Record
	Holds  tree.Usage
	// Enforced means that something holds the volume to its size.
	Enforced bool
	// InRounds means that the copy is a standby.
	InRounds bool
}

// Answer accepts an offer.
type Answer struct {
	// Resumes means that the destination holds what an earlier connection has left.
	Resumes bool
	// Filesystem is the destination's kind.
	Filesystem disk.Type
}

// Outcome is what a finished copy is.
type Outcome struct {
	// Source is the source's record as it was when it was copied.
	Source  record.Record
	Atomic  bool
	Torn    string
	Instant time.Time
	Paused  time.Duration
}

type operation uint8

// The numbers are part of the protocol.
const (
	opEnter operation = iota + 1
	opLeave
	opPrune
	opPut
	opLink
	opOpen
	opIsNew
	opDigests
	opWrite
	opTruncate
	opPunch
	opSetAttributes
	opClose
	opSync
	opFinish
	opTry
	opInventory
	opPrepare
	opCommit
	opConfirm
)

// step is one call on a destination. The bytes of a write follow it as they are.
type step struct {
	Operation      operation
	Name           string
	Link           mirror.LinkID
	Offset, Length int64
	Keep           mirror.Names
	Entry          *mirror.Entry
	Attributes     *mirror.Attributes
	Specimens      []mirror.Specimen
	Round          *Round
	Confirmation   *Confirmation
}

type reply struct {
	Error   string
	Answer  Answer
	IsNew   bool
	Digests []mirror.Digest
}

const (
	// MaxWrite is the most that is written in one go. A rate limiter's burst must be no smaller.
	MaxWrite = 256 << 10
	// The buffers are smaller than a full write, which then passes them by.
	bufferSize = 32 << 10
)

// conn is what both ends have.
type conn struct {
	in      *bufio.Reader
	out     *bufio.Writer
	decoder *gob.Decoder
	encoder *gob.Encoder
}

func newConn(from io.Reader, to io.Writer) conn {
	c := conn{in: bufio.NewReaderSize(from, bufferSize), out: bufio.NewWriterSize(to, bufferSize)}
	c.decoder, c.encoder = gob.NewDecoder(c.in), gob.NewEncoder(c.out)
	return c
}

// put flushes nothing.
func (c conn) put(next step, data []byte) error {
	if err := c.encoder.Encode(&next); err != nil {
		return err
	}
	_, err := c.out.Write(data)
	return err
}

// broken marks a failure of the connection, as opposed to one of a disk. It hides the cause's kind for the same reason.
func broken(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return volume.Errorf(volume.ErrBroken, "the other end has closed the connection")
	}
	return volume.Errorf(volume.ErrBroken, "%s", err.Error())
}

func tell[T Offer | Outcome | reply | step](c conn, message T) error {
	if err := c.encoder.Encode(message); err != nil {
		return broken(err)
	}
	return broken(c.out.Flush())
}

func hear[T Offer | Outcome | reply | step](c conn) (message T, err error) {
	err = c.decoder.Decode(&message)
	return message, broken(err)
}

// limitedWriter keeps to a rate until it is lifted.
type limitedWriter struct {
	to      io.Writer
	limiter *rate.Limiter
	lifted  atomic.Bool
	ctx     context.Context //nolint:containedctx // A Write takes none.
}

func (w *limitedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		piece := data[written:min(written+MaxWrite, len(data))]
		if w.limiter != nil && !w.lifted.Load() {
			if err := w.limiter.WaitN(w.ctx, len(piece)); err != nil {
				return written, err
			}
		}
		n, err := w.to.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

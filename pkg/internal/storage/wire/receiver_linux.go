package wire

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The disk is set to work each time that so much has been written to a file.
const writeBackSize = 8 << 20

// Receiver is the end that writes.
type Receiver struct{ conn conn }

// NewReceiver listens on a connection.
func NewReceiver(connection io.ReadWriter) *Receiver {
	return &Receiver{conn: newConn(connection, connection)}
}

// Offer comes first.
func (r *Receiver) Offer() (Offer, error) { return hear[Offer](r.conn) }

// End tells the sender that the copy is in place, or what has gone wrong.
func (r *Receiver) End(failure error) error {
	if failure == nil {
		return tell(r.conn, reply{})
	}
	if !errors.Is(failure, volume.ErrBroken) {
		_ = tell(r.conn, reply{Error: failure.Error()}) // The failure says more than one to tell of it would.
	}
	return failure
}

// Target is where a copy is received.
type Target struct {
	Dir string
	// Resumes means that Dir is not empty.
	Resumes bool
	// FilesOnly is for a directory whose files the node itself opens by name, where a link could lead anywhere.
	FilesOnly bool
	// Received counts the bytes.
	Received *atomic.Int64
	// Synced, if set, is called when a pass has become durable.
	Synced func()
}

// Fill accepts the offer, and does as the sender says until the copy is finished.
func (r *Receiver) Fill(target Target) (Outcome, error) {
	local, err := mirror.OpenLocal(target.Dir)
	if err != nil {
		return Outcome{}, err
	}
	f := newFilling(target, r.conn, local)
	defer f.close()

	if err := r.accept(target); err != nil {
		return Outcome{}, err
	}
	for {
		next, err := hear[step](r.conn)
		if err != nil {
			return Outcome{}, err
		}
		if err := f.take(next); err != nil {
			return Outcome{}, err
		}
		if next.Operation == opFinish {
			return hear[Outcome](r.conn)
		}
	}
}

func (r *Receiver) accept(target Target) error {
	filesystem, err := disk.TypeOf(target.Dir)
	if err != nil {
		return err
	}
	return tell(r.conn, reply{Answer: Answer{Resumes: target.Resumes, Filesystem: filesystem}})
}

// filling carries out a mirror's steps.
type filling struct {
	Target
	conn   conn
	local  *mirror.Local
	buffer []byte
	// name is that of the last entry, for messages.
	name string

	file mirror.File
	// size is the open file's, or unknownSize. Most files are new and written whole, and then need no truncation.
	size, unwritten int64
}

const unknownSize = -1

var errOutOfTurn = volume.Errorf(volume.ErrInvalid, "the sender has asked for something that makes no sense here")

func newFilling(target Target, from conn, local *mirror.Local) *filling {
	return &filling{Target: target, conn: from, local: local, buffer: make([]byte, MaxWrite)}
}

func (f *filling) close() {
	_ = f.closeFile() // A file is still open only after a failure.
	f.local.Close()
}

func (f *filling) take(next step) (err error) {
	if f.file != nil {
		err = f.takeOnFile(next)
	} else {
		err = f.takeInDirectory(next)
	}
	if err != nil && f.name != "" {
		return fmt.Errorf("write %.100q: %w", f.name, err)
	}
	return err
}

func (f *filling) takeInDirectory(next step) error {
	if next.Entry != nil {
		next.Name = next.Entry.Name
	}
	if next.Name != "" {
		f.name = next.Name
	}

	switch op := next.Operation; {
	case op == opOpen && next.Entry != nil:
		return f.open(*next.Entry)
	case op == opPrune:
		return f.local.Prune(next.Keep)
	case op == opInventory:
		inventory, err := f.local.Inventory()
		return f.answer(reply{Digests: inventory}, err)
	case op == opSync:
		return f.sync()
	case op == opFinish && next.Attributes != nil:
		return f.answer(reply{}, f.local.Finish(*next.Attributes))
	case f.FilesOnly:
		return errOutOfTurn
	case op == opTry:
		return f.answer(reply{}, mirror.Try(f.Dir, next.Specimens))
	case op == opEnter:
		return f.local.Enter(next.Name)
	case op == opLeave && next.Attributes != nil:
		return f.local.Leave(*next.Attributes)
	case op == opPut && next.Entry != nil:
		return f.local.Put(*next.Entry)
	case op == opLink:
		return f.local.Link(next.Name, next.Link)
	}
	return errOutOfTurn
}

func (f *filling) takeOnFile(next step) error {
	switch op := next.Operation; {
	case op == opWrite && next.Length >= 0 && next.Length <= MaxWrite:
		return f.write(next.Offset, f.buffer[:next.Length])
	case op == opTruncate && next.Length == f.size:
		return nil
	case op == opTruncate:
		f.size = next.Length
		return f.file.Truncate(next.Length)
	case op == opPunch:
		return f.file.Punch(next.Offset, next.Length)
	case op == opSetAttributes && next.Attributes != nil:
		return f.file.SetAttributes(*next.Attributes)
	case op == opClose:
		return f.closeFile()
	case op == opIsNew:
		isNew, err := f.file.IsNew()
		return f.answer(reply{IsNew: isNew}, err)
	case op == opDigests:
		digests, err := f.file.Digests(next.Offset, next.Length)
		return f.answer(reply{Digests: digests}, err)
	}
	return errOutOfTurn
}

func (f *filling) answer(answer reply, err error) error {
	if err != nil {
		return err
	}
	return tell(f.conn, answer)
}

func (f *filling) sync() error {
	err := f.local.Sync()
	if err == nil && f.Synced != nil {
		f.Synced()
	}
	return f.answer(reply{}, err)
}

func (f *filling) open(entry mirror.Entry) error {
	file, err := f.local.Open(entry)
	if err != nil {
		return err
	}
	f.file, f.size, f.unwritten = file, unknownSize, 0
	isNew, err := file.IsNew()
	if isNew {
		f.size = 0
	}
	return err
}

func (f *filling) write(offset int64, data []byte) error {
	if _, err := io.ReadFull(f.conn.in, data); err != nil {
		return broken(err)
	}
	if _, err := f.file.WriteAt(data, offset); err != nil {
		return err
	}

	length := int64(len(data))
	f.Received.Add(length)
	if f.size != unknownSize {
		f.size = max(f.size, offset+length)
	}
	f.unwritten += length
	if f.unwritten >= writeBackSize {
		f.unwritten = 0
		mirror.StartWriteBack(f.file)
	}
	return nil
}

func (f *filling) closeFile() error {
	file := f.file
	if file == nil {
		return nil
	}
	f.file = nil
	return file.Close()
}

package mirror

import (
	"errors"
	"fmt"
)

const (
	// For a file up to this size, making it costs far more than its bytes do.
	smallFile = 32 << 10
	batchSize = 16
)

// behind is a Destination that makes small new files in a goroutine of its own, while the walk reads the next ones.
// Every other call first waits for those, so the destination sees all in order.
type behind struct {
	to    Destination
	batch []wholeFile
	// writing is nil unless a batch is under way.
	writing chan error
	// filling holds the contents of batch, and spare those of the one under way.
	filling, spare []byte
}

func newBehind(to Destination) *behind {
	return &behind{to: to, filling: make([]byte, batchSize*smallFile), spare: make([]byte, batchSize*smallFile)}
}

// room returns where to put the contents of the file that is added next.
func (b *behind) room(size int64) []byte { return b.filling[len(b.batch)*smallFile:][:size] }

type wholeFile struct {
	Entry

	contents []byte
}

// add may return the error of an earlier file.
func (b *behind) add(file wholeFile) error {
	b.batch = append(b.batch, file)
	if len(b.batch) < batchSize {
		return nil
	}
	if err := b.awaitBatch(); err != nil {
		return err
	}

	batch, writing := b.batch, make(chan error, 1)
	b.batch, b.writing = nil, writing
	b.filling, b.spare = b.spare, b.filling
	go func() { writing <- b.write(batch) }()
	return nil
}

func (b *behind) awaitBatch() (err error) {
	if b.writing != nil {
		err, b.writing = <-b.writing, nil
	}
	return err
}

// drain returns when all files that were added have been made.
func (b *behind) drain() error {
	rest := b.batch
	b.batch = nil
	if err := b.awaitBatch(); err != nil {
		return err
	}
	return b.write(rest)
}

func (b *behind) write(batch []wholeFile) error {
	for _, file := range batch {
		if err := file.writeTo(b.to); err != nil {
			return fmt.Errorf("copy %q: %w", file.Name, err)
		}
	}
	return nil
}

func (f wholeFile) writeTo(destination Destination) (err error) {
	to, err := destination.Open(f.Entry)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()

	// A name is listed twice if a writer makes it anew.
	isNew, err := to.IsNew()
	if err == nil && !isNew {
		err = to.Truncate(0)
	}
	if err != nil {
		return err
	}

	if _, err := to.WriteAt(f.contents, 0); err != nil {
		return err
	}
	return to.SetAttributes(f.Attributes)
}

func (b *behind) after(call func() error) error {
	if err := b.drain(); err != nil {
		return err
	}
	return call()
}

func (b *behind) Enter(name string) error {
	return b.after(func() error { return b.to.Enter(name) })
}

func (b *behind) Leave(attributes Attributes) error {
	return b.after(func() error { return b.to.Leave(attributes) })
}

// Inventory is empty, since only a first pass to an empty destination is left behind.
func (*behind) Inventory() (Inventory, error) { return nil, nil }

func (b *behind) Prune(keep Names) error {
	return b.after(func() error { return b.to.Prune(keep) })
}

func (b *behind) Open(entry Entry) (File, error) {
	if err := b.drain(); err != nil {
		return nil, err
	}
	return b.to.Open(entry)
}

func (b *behind) Put(entry Entry) error {
	return b.after(func() error { return b.to.Put(entry) })
}

func (b *behind) Link(name string, id LinkID) error {
	return b.after(func() error { return b.to.Link(name, id) })
}

func (b *behind) Finish(top Attributes) error {
	return b.after(func() error { return b.to.Finish(top) })
}

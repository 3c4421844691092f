package replication

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// awaits returns the id of the replica that the holder of a key may fill through this end, or "".
func (e *end) awaits(fingerprint string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.awaitsLocked(fingerprint)
}

func (e *end) awaitsLocked(fingerprint string) string {
	if e.work.Receives && e.spec.Peer.Fingerprint == fingerprint {
		return e.spec.ID
	}
	return ""
}

// receive takes over from an earlier connection, which the sender has given up.
func (e *end) receive(ctx context.Context, c channel, fingerprint string) error {
	ctx, s := newSession(ctx)
	defer s.cancel()

	e.mu.Lock()
	spec, earlier := e.spec, e.session
	if e.awaitsLocked(fingerprint) == "" {
		e.mu.Unlock()
		return errStranger
	}
	e.session = s
	e.mu.Unlock()

	defer e.changed()
	defer close(s.done)
	defer context.AfterFunc(ctx, c.hangUp)()
	earlier.stop()
	if _, err := c.Write([]byte{welcome}); err != nil {
		return err
	}

	from := wire.NewReceiver(c)
	if spec.Fills != nil {
		// The volume's own object tells how this has gone.
		return e.port.options.Store.ReceiveCopy(ctx, volume.ID(spec.Fills.Name), from, c.hangUp)
	}

	e.noteProgress()
	err := e.port.options.Store.Replicas.Receive(ctx, replicaOf(spec), from, func() {
		e.note(nil)
		e.changed()
	})
	// The sender tells of a broken connection.
	if ctx.Err() == nil && !errors.Is(err, volume.ErrBroken) {
		e.note(err)
	}
	return err
}

package replica

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A follower that was filled from tracked writes is right only if the tracker missed none. So the replica that it has taken
// over from is read whole once it is fenced, and is kept until that is done. The pods do not wait for it.

// sending is a mirror that has filled a follower.
type sending interface {
	needsCheck() bool
	// check reads the source at its new place, and reports whether the follower was sent the same.
	check(dir string, pace tree.Pace) (isSame bool, err error)
	close()
}

// keep replaces the feed's sending.
func (f *Feed) keep(next sending) {
	if former := f.swap(next); former != nil {
		former.close()
	}
}

func (f *Feed) swap(next sending) (former sending) {
	f.mu.Lock()
	defer f.mu.Unlock()
	former, f.sending = f.sending, next
	return former
}

func (f *Feed) needsCheck() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sending != nil && f.sending.needsCheck()
}

// startCheck leaves the replica unchecked if the driver stops first, since the sums go with it.
func (f *Feed) startCheck(fenced pool.Item) {
	m, sent := f.manager, f.swap(nil)
	if sent == nil {
		return
	}
	m.checks.Store(fenced.Ref, true)
	m.builder.Workers.Go(func() {
		defer sent.close()
		if err := m.check(fenced, sent); err != nil {
			m.keeper.Log.Warn("Cannot check a moved volume against the copy that stayed behind", "item", fenced.Ref.String(), "err", err)
		}
		m.checks.Delete(fenced.Ref)
		f.changed()
	})
}

func (m *Manager) check(fenced pool.Item, sent sending) error {
	ctx := m.builder.Background
	isSame, err := sent.check(fenced.Dir(), func() error {
		if _, isFenced := m.index.LookUp(fenced.Ref); !isFenced {
			return volume.Errorf(volume.ErrNotFound, "that copy has been promoted or discarded")
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	m.keeper.Log.Info("Checked a moved volume against the copy that stayed behind", "item", fenced.Ref.String(), "same", isSame)

	unlock, err := m.keeper.Lock(ctx, fenced.Ref)
	if err != nil {
		return err
	}
	defer unlock()
	now, isFenced := m.index.LookUp(fenced.Ref)
	if !isFenced {
		return nil
	}
	checked := *now.Replica
	checked.Unchecked, checked.Diverged = false, checked.Diverged || !isSame
	next := now.With(func(rec *record.Record) { rec.Replica = &checked })
	if err := m.keeper.Save(&now, next); err != nil {
		// The disk may be full, and the controller must learn the outcome all the same.
		m.index.Adopt(&now, next)
		return err
	}
	return nil
}

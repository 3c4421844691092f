package pool

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
)

// FinishFence puts away the data of a fenced record.
func (i Item) FinishFence() error {
	done, err := Exists(i.Dir())
	if done || err != nil {
		return err
	}
	former := i.As(i.Ref.Served())
	found, err := former.HasDirectory()
	if !found {
		return err
	}
	return durable.Move(former.Dir(), i.Dir())
}

// FinishUnfencing gives a follower the data that it had while it was fenced.
func (i Item) FinishUnfencing() error {
	return MoveIfThere(record.Spare{ID: i.Ref.Spare.ID, Role: record.Fenced}.DirIn(i.Pool.Path), i.Dir())
}

// FinishPromotion puts a promoted replica's data where its record now says that it is.
func (i *Item) FinishPromotion() error {
	if i.Replica == nil {
		return nil
	}
	for _, role := range []record.Role{record.Following, record.Fenced} {
		spare := record.Spare{ID: i.Replica.ID, Role: role}
		if err := spare.Validate(); err != nil {
			return err
		}
		if err := MoveIfThere(spare.DirIn(i.Pool.Path), i.Dir()); err != nil {
			return err
		}
	}

	i.Record = i.With(func(r *record.Record) { r.Epoch, r.Replica = max(r.Epoch, r.Replica.NextEpoch), nil })
	// A record that stays as it was on a full disk is read in this same way again.
	if err := durable.Save(i.RecordPath(), *i.Record); !CannotWrite(err) {
		return err
	}
	return nil
}

// FinishUndelete takes data out of the trash once a record names it.
func (i Item) FinishUndelete() error {
	if i.Undeleted == "" {
		return nil
	}

	trashed := i.Pool.Join(record.TrashDir, i.Undeleted)
	if err := MoveIfThere(trashed, i.Dir()); err != nil {
		return err
	}
	// On a read-only disk even the removal of nothing fails.
	found, err := Exists(trashed + record.Suffix)
	if !found {
		return err
	}
	return durable.Remove(trashed + record.Suffix)
}

// SwapData can be repeated: the copy leaves its place last.
func (i Item) SwapData() error {
	pending, err := Exists(i.IncomingDir())
	if !pending {
		return err
	}

	if err := i.DetachUnused(); err != nil {
		return err
	}
	if err := i.SetAside(i.Dir()); err != nil {
		return err
	}
	return MoveIfThere(i.IncomingDir(), i.Dir())
}

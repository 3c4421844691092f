package backups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A volume's backups share their blocks, so damage that one of them shows is the whole repository's. It is noted in the
// catalogue, where the next upload finds it, whichever node or cluster that is in. Notes are only ever added, so that
// this works in an append-only store too.
const (
	// damagedTag is followed by VOLUME/SNAPSHOT. The other two are followed by the id of such a note.
	damagedTag = "damaged="
	// mendedTag says that the repository takes new backups safely again.
	mendedTag = "mended="
	// wholeTag says that the backup itself has been read whole since.
	wholeTag = "whole="
)

type damageNote struct {
	id, volume, snapshot string
	isMended, isWhole    bool
}

func damageIn(catalogue []restic.Snapshot) (notes []damageNote) {
	tags := map[string]bool{}
	for _, entry := range catalogue {
		for _, tag := range entry.Tags {
			tags[tag] = true
			if backup, isDamage := strings.CutPrefix(tag, damagedTag); isDamage {
				name, snapshot, _ := strings.Cut(backup, "/")
				notes = append(notes, damageNote{id: entry.ID, volume: name, snapshot: snapshot})
			}
		}
	}
	for i := range notes {
		notes[i].isMended, notes[i].isWhole = tags[mendedTag+notes[i].id], tags[wholeTag+notes[i].id]
	}
	return notes
}

// tagsFor returns a tag for each of the notes that applies picks.
func (c catalogued) tagsFor(tag string, applies func(damageNote) bool) (tags []string) {
	for _, note := range c.damage {
		if applies(note) {
			tags = append(tags, tag+note.id)
		}
	}
	return tags
}

func (c catalogued) isDamaged(b api.Backup) bool {
	return slices.ContainsFunc(c.damage, func(note damageNote) bool { return note.snapshot == b.Snapshot && !note.isWhole })
}

// noteDamage takes the outcome of reading a backup, and returns it.
func (o opened) noteDamage(ctx context.Context, name, snapshot string, outcome error) error {
	if !errors.Is(outcome, volume.ErrBadBackup) {
		return outcome
	}
	known, _ := o.withCache().readCatalogue(ctx) // At worst, the damage is noted twice.
	isNoted := slices.ContainsFunc(known.damage, func(note damageNote) bool { return note.snapshot == snapshot && !note.isMended && !note.isWhole })
	if isNoted {
		return outcome
	}
	// The cause is not wrapped, or the damage would count as a failure of the store.
	if err := o.note(ctx, damagedTag+name+"/"+snapshot); err != nil {
		return fmt.Errorf("%w. The next backup will not mend that until a check is run in a store that can be written (%v)", outcome, err) //nolint:errorlint // See above.
	}
	return outcome
}

// noteWhole takes back the notes on a backup that has passed a check.
func (o opened) noteWhole(ctx context.Context, snapshot string) error {
	known, _ := o.withCache().readCatalogue(ctx) // A note that cannot be read marks nothing.
	tags := known.tagsFor(wholeTag, func(note damageNote) bool { return note.snapshot == snapshot && !note.isWhole })
	if len(tags) == 0 {
		return nil
	}
	return o.note(ctx, tags...)
}

// prepare sees that a backup into a repository reuses no block that is missing or, if damage is known, corrupt.
func (o opened) prepare(ctx context.Context, r restic.Repository, isDamaged bool) (err error) {
	_, isAppendOnly := o.appendOnly.Load(o.settings.Location())
	if isAppendOnly && !isDamaged && r.CheckIndex(ctx) == nil {
		return nil
	}
	if isDamaged {
		err = r.DropDamage(ctx)
	} else {
		err = r.RepairIndex(ctx)
	}
	if !errors.Is(err, restic.ErrRefused) {
		return err
	}

	// Nothing can be mended in a store that deletes nothing. A corrupt block shows when the new backup is read back.
	err = r.CheckIndex(ctx)
	if err == nil {
		o.appendOnly.Store(o.settings.Location(), true)
	}
	return explainUnmended(err)
}

func explainUnmended(err error) error {
	if !errors.Is(err, volume.ErrBadBackup) {
		return err
	}
	return fmt.Errorf("the volume's repository is damaged, and could not be mended from here, as in an append-only store: "+
		"mend it as docs/backups.md says, from a machine that may delete: %w", err)
}

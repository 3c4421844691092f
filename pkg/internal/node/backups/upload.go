package backups

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/extras"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Upload sees that a local copy is on its way into its store, and says how far it is.
func (s *Service) Upload(ctx context.Context, object *api.LocalPathSnapshot) State[api.Backup] {
	handle := backup.HandleFor(object)
	wanted := api.Backup{BackupRequest: *object.Spec.Backup.DeepCopy(), Volume: handle.Volume, Snapshot: handle.Snapshot}
	if group := object.Spec.Group; group != nil {
		wanted.Group, wanted.Members = group.Handle, int32(len(group.Members))
	}

	return s.uploads.follow(ctx, handle.Snapshot, object.UID, func(ctx context.Context, r *run[api.Backup]) (made api.Backup, err error) {
		share := s.laneOf(laneKey{store: wanted.Store, lane: toWrite, namespace: wanted.Claim.Namespace})
		if err := share.Acquire(ctx, 1); err != nil {
			return made, err
		}
		defer share.Release(1)

		err = s.inStore(ctx, wanted.Store, toWrite, r.troubled, func(o opened) error {
			made, err = o.upload(ctx, wanted, r.advance)
			return err
		})
		return made, err
	})
}

// StopUpload returns once nothing reads the local copy any more.
func (s *Service) StopUpload(snapshot string) { s.uploads.stop(snapshot) }

func (o opened) upload(ctx context.Context, b api.Backup, advance func(done, total int64)) (api.Backup, error) {
	// An entry that is damaged is no reason to stop backing up.
	known, err := o.withCache().readCatalogue(ctx)
	if err != nil && !errors.Is(err, volume.ErrBadBackup) {
		return b, err
	}
	mended := known.tagsFor(mendedTag, func(note damageNote) bool { return note.volume == b.Volume && !note.isMended })
	isDamaged := len(mended) > 0

	var made restic.Snapshot
	err = o.Store.Export(ctx, volume.ID(b.Snapshot), func(parent string, m archive.Make) error {
		describe(&b, m)
		isNew, err := o.enlist(ctx, b, known)
		if err != nil {
			return err
		}
		return o.write(ctx, b.Volume, func(r restic.Repository) (err error) {
			if !isNew {
				if err := o.prepare(ctx, r, isDamaged); err != nil {
					return err
				}
			}
			made, err = r.Backup(ctx, sourceOf(b, parent), func(done int64) { advance(done, m.Bytes) })
			return err
		})
	})
	if err != nil {
		return b, err
	}
	if !backup.IsWhole(b, made.Summary) {
		return b, fmt.Errorf("restic has stored %d files with %d bytes, but the local copy has %d files with %d bytes: "+
			"look for errors of the pool's disk", made.Summary.Files, made.Summary.Bytes, b.Files, b.Bytes)
	}

	b.ID, b.Location, b.Uploaded = made.ID, o.settings.Location(), made.Summary.Uploaded
	if !isDamaged {
		return b, nil
	}
	if err := o.readBack(ctx, b); err != nil {
		return b, explainUnmended(o.noteDamage(ctx, b.Volume, b.Snapshot, err))
	}
	b.Checked = metav1.NowMicro()
	return b, o.note(ctx, mended...)
}

func sourceOf(b api.Backup, parent string) restic.Source {
	source := restic.Source{Parent: parent, Names: []string{archive.Dir}, Time: b.Taken.Time, Tags: backup.Tags(b)}
	if b.Extras > 0 {
		source.Names = append(source.Names, extras.FileName)
	}
	return source
}

func (o opened) readBack(ctx context.Context, b api.Backup) error {
	return o.read(b.Volume, func(r restic.Repository) error { return restic.Reader{Repository: r, ID: b.ID}.ReadBack(ctx) })
}

func describe(b *api.Backup, m archive.Make) {
	b.Form, b.Size, b.FSType, b.Journal, b.Growing = string(m.Kind), m.Size, string(m.FSType), m.Journal, m.Growing
	b.Taken, b.Torn = metav1.NewMicroTime(m.Instant), m.Torn
	b.Used, b.Files, b.Bytes, b.Extras = m.Used, m.Files, m.Bytes, m.Extras
}

func makeOf(b *api.Backup) archive.Make {
	return archive.Make{
		Kind: volume.Kind(b.Form), Size: b.Size, FSType: volume.FSType(b.FSType), Journal: b.Journal, Growing: b.Growing,
		Instant: b.Taken.Time, Torn: b.Torn,
		Used: b.Used, Files: b.Files, Bytes: b.Bytes, Extras: b.Extras,
	}
}

// Archive returns a backup as something to fill a volume from.
func (s *Service) Archive(b *api.Backup) *archive.Archive {
	open := func(ctx context.Context, work func(archive.Reader) error) error {
		return s.inStore(ctx, b.Store, toRead, nil, func(o opened) error {
			name := backup.RepositoryOf(b.Volume)
			err := o.read(name, func(r restic.Repository) error { return work(restic.Reader{Repository: r, ID: b.ID}) })
			return o.noteDamage(ctx, name, b.Snapshot, o.explainMissing(ctx, err))
		})
	}
	return &archive.Archive{ID: volume.ID(b.Snapshot), Make: makeOf(b), Open: open}
}

// explainMissing tells a repository that is gone from a store that is not there at all.
func (o opened) explainMissing(ctx context.Context, err error) error {
	if !errors.Is(err, restic.ErrNoRepository) {
		return err
	}
	// The causes are not wrapped: a store that has had backups is not new, and a missing backup is no fault of the store.
	if _, noCatalogue := o.readCatalogue(ctx); errors.Is(noCatalogue, volume.ErrStore) {
		return volume.Errorf(volume.ErrStore, "%v: see that RESTIC_REPOSITORY is what it was, and that this node has the store mounted", noCatalogue)
	}
	return volume.Errorf(volume.ErrBadBackup, "the backup is MISSING, since %v: use another one", err)
}

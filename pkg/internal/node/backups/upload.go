package backups

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Upload sees that a local copy is on its way into its store, and says how far it is.
func (s *Service) Upload(ctx context.Context, object *api.LocalPathSnapshot) State[api.Backup] {
	handle := kube.BackupHandleFor(object)
	wanted := api.Backup{BackupRequest: *object.Spec.Backup.DeepCopy(), Volume: handle.Volume, Snapshot: handle.Snapshot}
	if group := object.Spec.Group; group != nil {
		wanted.Group, wanted.Members = group.Handle, int32(len(group.Members))
	}

	return s.uploads.follow(ctx, handle.Snapshot, object.UID, func(ctx context.Context, r *run[api.Backup]) (made api.Backup, err error) {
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
	isNew, err := o.enlist(ctx, b)
	if err != nil {
		return b, err
	}

	var made restic.Snapshot
	err = o.Store.Export(ctx, volume.ID(b.Snapshot), func(parent string, m store.Make) error {
		describe(&b, m)
		source := restic.Source{Parent: parent, Name: store.ArchiveDir, Time: m.Instant, Tags: backup.Tags(b)}
		return o.write(ctx, b.Volume, func(r restic.Repository) (err error) {
			if !isNew {
				if err := r.RepairIndex(ctx); err != nil {
					return err
				}
			}
			made, err = r.Backup(ctx, source, func(done int64) { advance(done, m.Bytes) })
			return err
		})
	})
	if err != nil {
		return b, err
	}

	if !backup.IsWhole(b, made.Summary) {
		return b, volume.Errorf(volume.ErrStore, "restic has stored %d files with %d bytes, but the local copy has %d files with %d bytes: "+
			"look for errors of the pool's disk", made.Summary.Files, made.Summary.Bytes, b.Files, b.Bytes)
	}
	b.ID, b.Location, b.Uploaded = made.ID, o.settings.Location(), made.Summary.Uploaded
	return b, nil
}

func describe(b *api.Backup, m store.Make) {
	b.Form, b.Size, b.FSType, b.Journal, b.Growing = string(m.Kind), m.Size, string(m.FSType), m.Journal, m.Growing
	b.Taken, b.Torn = metav1.NewMicroTime(m.Instant), m.Torn
	b.Used, b.Files, b.Bytes = m.Used, m.Files, m.Bytes
}

func makeOf(b *api.Backup) store.Make {
	return store.Make{
		Kind: volume.Kind(b.Form), Size: b.Size, FSType: volume.FSType(b.FSType), Journal: b.Journal, Growing: b.Growing,
		Instant: b.Taken.Time, Torn: b.Torn,
		Used: b.Used, Files: b.Files, Bytes: b.Bytes,
	}
}

// Archive returns a backup as something to fill a volume from.
func (s *Service) Archive(b *api.Backup) *store.Archive {
	fetch := func(ctx context.Context, parent string, progress func(bytes int64)) error {
		return s.inStore(ctx, b.Store, toRead, nil, func(o opened) error {
			err := o.read(kube.RepositoryOf(b.Volume), func(r restic.Repository) error { return r.Restore(ctx, b.ID, parent, progress) })
			return o.explainMissing(ctx, err)
		})
	}
	return &store.Archive{ID: volume.ID(b.Snapshot), Make: makeOf(b), Fetch: fetch}
}

// explainMissing tells a repository that is gone from a store that is not there at all.
func (o opened) explainMissing(ctx context.Context, err error) error {
	if !errors.Is(err, restic.ErrNoRepository) {
		return err
	}
	// The causes are not wrapped: a store that has had backups is not new, and a missing backup is no fault of the store.
	if _, noCatalogue := o.listings(ctx); errors.Is(noCatalogue, volume.ErrStore) {
		return volume.Errorf(volume.ErrStore, "%v: see that RESTIC_REPOSITORY is what it was, and that this node has the store mounted", noCatalogue)
	}
	return volume.Errorf(volume.ErrBadBackup, "the backup is MISSING, since %v: use another one", err)
}

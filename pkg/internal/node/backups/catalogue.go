package backups

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// catalogue is a repository with one small snapshot for each volume and claim. No volume's handle has this form.
//
// Restic cannot list what lies under a prefix, so this is how a new cluster finds the repositories. It also marks the
// store: a node on which a directory's disk is not mounted finds no catalogue, and so writes nothing there.
const catalogue = "_catalogue"

// spellings are the names that a repository may have. It takes the next if an init at one was cut short.
func spellings(name string) []string { return []string{name, name + "~2", name + "~3"} }

// opened is a store whose Secret has been read.
type opened struct {
	*Service
	settings *backup.Store
	// troubled may be nil.
	troubled func(error)
	// cacheDir is set on what withCache returns.
	cacheDir string
}

// withCache is for the catalogue, which has a file for each volume. Without it, N backups would fetch N×N files.
// The store still says which files it has, but a file that is damaged there is not noticed.
func (o opened) withCache() opened {
	o.cacheDir = filepath.Join(o.Program.TempDir, "cache")
	return o
}

func (o opened) repository(spelling string) restic.Repository {
	r := o.settings.Repository(o.Program, spelling)
	r.CacheDir = o.cacheDir
	if o.troubled == nil {
		return r
	}
	r.Troubled = func(err error) {
		if err != nil {
			err = fmt.Errorf("store %s: %w", o.settings, err)
		}
		o.troubled(err)
	}
	return r
}

// read runs work on the repository of a name.
func (o opened) read(name string, work func(restic.Repository) error) (err error) {
	for _, spelling := range spellings(name) {
		if err = work(o.repository(spelling)); !errors.Is(err, restic.ErrNoRepository) {
			return err
		}
	}
	return volume.Errorf(restic.ErrNoRepository, "it has no repository %s", name)
}

// write is read for work that takes restic's locks.
func (o opened) write(ctx context.Context, name string, work func(restic.Repository) error) error {
	unlock, err := o.writing.Lock(ctx, repositoryKey{o.settings.Location(), name})
	if err != nil {
		return err
	}
	defer unlock()
	return o.read(name, work)
}

// create makes a repository, unless it is there.
func (o opened) create(ctx context.Context, name string) (isNew bool, err error) {
	unlock, err := o.writing.Lock(ctx, repositoryKey{o.settings.Location(), name})
	if err != nil {
		return false, err
	}
	defer unlock()

	for _, spelling := range spellings(name) {
		if isNew, err = o.repository(spelling).Init(ctx); !errors.Is(err, restic.ErrHalfMade) {
			return isNew, err
		}
	}
	return false, fmt.Errorf("%w: remove what is left of %v", err, spellings(name))
}

// listing is an entry of a catalogue.
type listing struct{ location, volume, namespace, claim string }

func (o opened) listingOf(b api.Backup) listing {
	return listing{location: o.settings.Location(), volume: b.Volume, namespace: b.Claim.Namespace, claim: b.Claim.Name}
}

// catalogued is what a catalogue says.
type catalogued struct {
	// entries has the ids of the snapshots that say each listing.
	entries map[listing][]string
	damage  []damageNote
}

// readCatalogue returns what it could read along with volume.ErrBadBackup.
func (o opened) readCatalogue(ctx context.Context) (found catalogued, err error) {
	var snapshots []restic.Snapshot
	err = o.read(catalogue, func(r restic.Repository) (err error) {
		snapshots, err = r.Snapshots(ctx)
		return err
	})
	if errors.Is(err, restic.ErrNoRepository) {
		return found, o.explainNoCatalogue()
	}

	found.entries = map[listing][]string{}
	for _, snapshot := range snapshots {
		b, unreadable := backup.FromTags(snapshot)
		if unreadable != nil {
			err = volume.Errorf(volume.ErrBadBackup, "%w", unreadable)
		}
		if b != nil && b.Volume == string(volume.IDFor(b.Volume)) {
			found.entries[o.listingOf(*b)] = append(found.entries[o.listingOf(*b)], snapshot.ID)
		}
	}
	found.damage = damageIn(snapshots)
	return found, err
}

func (o opened) note(ctx context.Context, tags ...string) error {
	return o.withCache().write(ctx, catalogue, func(r restic.Repository) error { return r.Note(ctx, tags) })
}

func (o opened) explainNoCatalogue() error {
	dir := o.settings.Directory()
	if _, err := os.Stat(dir); dir != "" && err != nil {
		return volume.Errorf(volume.ErrStore, "the driver's pod on this node cannot use the directory (%w): "+
			"make it on a disk that every node mounts beneath a pool root, such as /mnt", err)
	}
	if err := o.settings.CheckNew(); err != nil {
		return volume.Errorf(volume.ErrStore, "it has no catalogue of backups, and none is made with these settings, since %w", err)
	}
	return volume.Errorf(volume.ErrStoreNew, "it has no catalogue of backups")
}

// enlist sees that a backup's repository exists and is in the catalogue. It reports whether it has made the repository.
// It looks each time, since a store that had lost either would hide all later backups from a new cluster.
func (o opened) enlist(ctx context.Context, b api.Backup, known catalogued) (isNew bool, err error) {
	isNew, err = o.create(ctx, b.Volume)
	isWhole := func(id string) bool { return o.holdsEntry(ctx, id) }
	if err != nil || slices.ContainsFunc(known.entries[o.listingOf(b)], isWhole) {
		return isNew, err
	}
	return isNew, o.note(ctx, backup.CatalogueTags(b)...)
}

// holdsEntry reads one entry from the store itself.
func (o opened) holdsEntry(ctx context.Context, id string) bool {
	isWhole := func(spelling string) bool { return o.repository(spelling).Holds(ctx, id) }
	return slices.ContainsFunc(spellings(catalogue), isWhole)
}

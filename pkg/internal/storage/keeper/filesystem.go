package keeper

import (
	"cmp"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A pool's marker is among the first things that a copy to another disk brings over, so it does not prove that the
// rest has come. A pool that is found on another filesystem therefore waits for an admin's word.

// consentPath is the file by which an admin accepts a filesystem on the node itself, as where there is no Kubernetes.
// Its name is that of the filesystem, so a copy of it accepts no other.
func consentPath(p *pool.Pool, filesystem string) string {
	return p.Join(volume.OwnDir, "accept-"+filesystem)
}

func (k *Keeper) checkFilesystem(p *pool.Pool, seen sighting) error {
	// The state comes first: the marker of a disk that the pool has since left still names that disk.
	former := cmp.Or(k.State.Filesystem(seen.marker.UUID).Identity, seen.marker.Filesystem)
	if former == "" || former == seen.filesystem {
		return nil
	}

	consent, err := pool.Exists(consentPath(p, seen.filesystem))
	if err != nil {
		return err
	}
	if !consent && !k.Index.NoteChange(p, seen.marker.UUID, seen.filesystem) {
		return volume.Errorf(volume.ErrFilesystemChanged, "it is on another filesystem (%s) than before (%s), so it may be a "+
			"partial or stale copy: mount its own disk; or, once the copy is whole, run: localpath accept-disk %s %s --keep-volumes "+
			"(or make the file %s)", seen.filesystem, former, k.State.ID(), p.Name, consentPath(p, seen.filesystem))
	}

	// Some tools copy no empty directories.
	if err := k.probe(p); err != nil {
		return err
	}
	return record.MakeDirs(p.Path)
}

// rememberFilesystem notes the filesystem in the state and in the marker, either of which is enough.
// A full disk must not keep a pool offline, so a failure is only logged.
func (k *Keeper) rememberFilesystem(p *pool.Pool, seen sighting, place disk.Place) {
	err := k.State.RememberFilesystem(state.Filesystem{
		PoolUUID: seen.marker.UUID, Identity: seen.filesystem, MountPoint: place.MountPoint,
	})

	if seen.marker.Filesystem != seen.filesystem {
		seen.marker.Filesystem = seen.filesystem
		err = errors.Join(err, durable.Save(record.MarkerPath(p.Path), seen.marker))
	}
	if consent, _ := pool.Exists(consentPath(p, seen.filesystem)); consent && err == nil {
		err = durable.Remove(consentPath(p, seen.filesystem))
	}
	if err != nil {
		k.Log.Warn("Cannot note which filesystem the pool is on", "pool", p.Name, "err", err)
	}
}

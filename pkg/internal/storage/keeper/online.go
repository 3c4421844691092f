package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/directory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// sighting is what lies at a pool's path. It is the zero value if there is no marker.
type sighting struct {
	marker     record.Marker
	filesystem string
}

func (s sighting) missing() bool { return s == sighting{} }

func lookAt(path string) (sighting, error) {
	var seen sighting
	var err error
	seen.marker, err = record.LoadMarker(path)
	if err == nil {
		seen.filesystem, err = disk.Identity(filepath.Join(path, volume.OwnDir))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return sighting{}, nil
	}
	return seen, err
}

// bringOnline returns why what lies at the pool's path may not be served. The caller holds p.checking.
func (k *Keeper) bringOnline(p *pool.Pool, call *stall.Call) error {
	status := k.Index.StatusOf(p)
	seen, lookErr := lookAt(p.Path)
	unchanged := seen.marker.UUID == status.UUID && seen.filesystem == status.Filesystem
	if lookErr == nil && status.Offline == nil && unchanged {
		return nil
	}

	k.Index.NoteBare(p, lookErr == nil && seen.missing())
	memory, err := k.memoryOf(p)
	if err != nil {
		return err
	}
	if !seen.missing() && seen.marker.UUID == memory.UUID {
		k.Index.EndOutage(p)
	}
	if refusal := k.Refusal(p.Path); refusal != "" {
		return errors.New(refusal)
	}
	if lookErr != nil {
		return lookErr
	}
	if err := k.admit(p, status, memory, seen); err != nil {
		return err
	}

	if seen.missing() {
		seen, err = k.initPool(p, status.Config, memory)
	} else {
		err = k.probe(p)
	}
	if err != nil {
		return err
	}
	return k.load(p, seen, call)
}

// admit decides whether what was seen may become the pool.
func (k *Keeper) admit(p *pool.Pool, status index.Status, memory state.Pool, seen sighting) error {
	if !seen.missing() {
		if err := k.checkMarker(p, seen.marker); err != nil {
			return err
		}
	}

	away := seen.missing() || seen.marker.UUID != memory.UUID
	if away && memory.Held && !status.Config.Ephemeral {
		if !k.Index.NoteOutage(p, memory.UUID) {
			return k.explainOutage(p, status, memory, seen)
		}
		// A pool that is no longer configured has nothing to start afresh for.
		if status.IsRemoved() {
			return cmp.Or(k.forget(p, k.Index.RetireIfRemoved), pool.ErrRetired)
		}
	}

	knownUnused := !away && !memory.Held
	if seen.missing() || knownUnused {
		return nil
	}
	return k.checkFilesystem(p, seen)
}

// checkMarker refuses another node's marker, and that of another pool that is online or has held volumes.
func (k *Keeper) checkMarker(p *pool.Pool, found record.Marker) error {
	if found.NodeID != k.State.ID() {
		return fmt.Errorf("its marker is of node id %s, and this node's is %s: mount this node's own disk; or, for the node "+
			"to take that id in place of its own, remove %s and restart the driver", found.NodeID, k.State.ID(), k.State.Dir())
	}

	owner := cmp.Or(k.Index.PoolServing(found.UUID), k.State.Holder(found.UUID))
	if owner == "" || owner == p.Name {
		return nil
	}
	return fmt.Errorf("it is the directory of pool %[1]s, or a copy of it: mount the right disk here, or make this "+
		"the path of %[1]s; rename a pool in an edit of its own, to a name that no pool with volumes has", owner)
}

func (k *Keeper) initPool(p *pool.Pool, config volume.PoolConfig, memory state.Pool) (sighting, error) {
	if config.RequireMount {
		place, err := disk.PlaceOf(p.Path)
		if err != nil {
			return sighting{}, err
		}
		startedBefore := memory.UUID != "" && memory.Path == p.Path
		if err := checkMounted(place, startedBefore, k.State.Filesystem(memory.UUID).MountPoint); err != nil {
			return sighting{}, err
		}
	}
	if err := k.probe(p); err != nil {
		return sighting{}, err
	}
	if err := makePoolDirs(p.Path); err != nil {
		return sighting{}, err
	}

	filesystem, err := disk.Identity(p.Join(volume.OwnDir))
	if err != nil {
		return sighting{}, err
	}
	fresh := record.Marker{UUID: uuid.NewString(), NodeID: k.State.ID(), Filesystem: filesystem}
	return sighting{marker: fresh, filesystem: filesystem}, durable.Save(record.MarkerPath(p.Path), fresh)
}

func makePoolDirs(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	if err := directory.Seal(path); err != nil {
		return err
	}
	if err := record.MakeDirs(path); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(path), durable.SyncDir(filepath.Dir(path)))
}

// checkMounted refuses to start a pool where its disk seems to be missing. A pool that has been started in a
// system directory before, as on a cloud's scratch disk at /mnt, may start there again.
func checkMounted(place disk.Place, startedBefore bool, formerMountPoint string) error {
	// Format 1 has no mount point.
	asBefore := startedBefore && (formerMountPoint == "" || formerMountPoint == place.MountPoint)
	switch {
	case place.OnRoot:
		return errors.New("it is on the root filesystem: mount its disk, or set requireMount: false")
	case place.InSystemDir && !asBefore:
		return fmt.Errorf("it is on the filesystem of %s, and not on a disk of its own: mount its disk, or set requireMount: false",
			place.MountPoint)
	}
	return nil
}

func (k *Keeper) explainOutage(p *pool.Pool, status index.Status, memory state.Pool, seen sighting) error {
	giveUp := fmt.Sprintf("if it is gone for good run: localpath accept-disk %s %s", k.State.ID(), p.Name)
	if status.IsRemoved() {
		giveUp = fmt.Sprintf("as the pool is no longer configured, run: localpath forget-pool %s %s", k.State.ID(), p.Name)
	}

	switch {
	case memory.Path != p.Path:
		return fmt.Errorf("its volumes were made at %s, and its marker is not at the new path: change the path back, "+
			"or move the whole directory there; for new volumes alone, add a pool under another name", memory.Path)
	case seen.missing():
		return fmt.Errorf("it has held volumes, but its marker (UUID %s) is missing, so its disk is probably not mounted: "+
			"mount the disk, or %s", memory.UUID, giveUp)
	}
	return fmt.Errorf("its marker has UUID %s, but the pool that held volumes has %s: mount that disk, or %s",
		seen.marker.UUID, memory.UUID, giveUp)
}

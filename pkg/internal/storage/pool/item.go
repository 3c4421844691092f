package pool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Item is a volume, a snapshot or a spare replica, as one operation sees it.
type Item struct {
	*record.Record

	Ref  record.Ref
	Pool *Pool
	// Damage is set if the record cannot be trusted. Nothing is then done to the data.
	Damage error
}

// Dir is where the item's data lies.
func (i Item) Dir() string {
	if i.Ref.IsSpare() {
		return i.Ref.Spare.DirIn(i.Pool.Path)
	}
	return i.Pool.Join(i.Path)
}

// RecordPath is where the item's record lies.
func (i Item) RecordPath() string { return i.Ref.PathIn(i.Pool.Path) }

// StagedDir is where the data lies while it is being made.
func (i Item) StagedDir() string { return i.Pool.Join(record.StagingDir, i.Incarnation) }

// TrashedDir is where the data lies once it is deleted.
func (i Item) TrashedDir() string { return i.Pool.Join(record.TrashDir, i.Incarnation) }

// Backend serves the item's kind of storage.
func (i Item) Backend() backend.Backend { return kinds.Of(i.Record) }

// Data is the item as its backend sees it.
func (i Item) Data() backend.Data { return i.DataAt(i.Dir()) }

// DataAt is Data for an item that is not in its place.
func (i Item) DataAt(dir string) backend.Data {
	return backend.Data{Record: i.Record, Pool: i.Pool.Path, Dir: dir, Mounter: i.Pool.Mounter}
}

// IsDevice reports whether pods see a block device.
func (i Item) IsDevice() bool {
	_, is := i.Backend().(backend.Device)
	return is
}

// IsFile reports whether the volume is kept in one file.
func (i Item) IsFile() bool {
	_, is := i.Backend().(backend.File)
	return is
}

// IsEnforced asks the backend whether the volume is held to its size.
func (i Item) IsEnforced() bool {
	limited, ok := i.Backend().(backend.Limited)
	return ok && limited.Enforced(i.Data())
}

// Unregister drops what the item's backend keeps outside its directory.
func (i Item) Unregister() error {
	if registered, ok := i.Backend().(backend.Registered); ok {
		return registered.Unregister(i.Data())
	}
	return nil
}

// TrashRecord moves the record beside the deleted data.
func (i Item) TrashRecord() error { return durable.Move(i.RecordPath(), i.TrashedDir()+record.Suffix) }

// Live returns the publications that are mounted now.
func (i Item) Live() ([]record.Publication, error) {
	var live []record.Publication
	for _, p := range i.Publications {
		mounted, err := i.Pool.Mounter.IsPublished(p.Target)
		if err != nil {
			return nil, err
		}
		if mounted {
			live = append(live, p)
		}
	}
	return live, nil
}

// DetachUnused frees the devices of a volume that no target shows. Those under filesystems free themselves.
func (i Item) DetachUnused() error {
	device, ok := i.Backend().(backend.Device)
	if !ok || i.Ref.Snapshot {
		return nil
	}
	live, err := i.Live()
	if err != nil {
		return err
	}

	for _, readOnly := range []bool{false, true} {
		if slices.ContainsFunc(live, func(p record.Publication) bool { return p.ReadOnly == readOnly }) {
			continue
		}
		if err := device.Detach(i.Data(), readOnly); err != nil {
			return err
		}
	}
	return nil
}

// CheckData opens nothing: on Windows an open directory is in its pod's way.
func (i Item) CheckData() error {
	found, err := i.HasDirectory()
	if file, isFile := i.Backend().(backend.File); isFile && found {
		found, err = Exists(file.File(i.Data()))
	}
	if found || err != nil {
		return err
	}
	return i.explainMissing()
}

// HasDirectory reports whether the item's path leads through real directories only.
func (i Item) HasDirectory() (bool, error) {
	if i.Ref.IsSpare() {
		return Exists(i.Dir())
	}
	path := i.Pool.Path
	for name := range strings.SplitSeq(i.Path, "/") {
		path = filepath.Join(path, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		if err != nil || info.Mode().Type() != fs.ModeDir {
			return false, err
		}
	}
	return true, nil
}

func (i Item) explainMissing() error {
	advice := "put it back; or, " + StartAfresh(i.Ref)
	// A file that is removed lives on for as long as it is open. If it cannot be told whether it is, it may be.
	if live, err := i.Live(); i.IsFile() && (len(live) > 0 || err != nil) {
		advice = "a pod still has it open, so copy the data out of that pod first: it is gone for good when the pod ends"
	}
	return volume.Errorf(volume.ErrDataLost, "the data of %s is missing from %s, and no empty one is made in its place: %s",
		i.Ref, i.Dir(), advice)
}

// StartAfresh never speaks of one claim alone: a database would start on half of its files.
func StartAfresh(ref record.Ref) string {
	if ref.Snapshot {
		return "to give it up, delete its VolumeSnapshot"
	}
	return "to restore it or start afresh, run localpath doctor, which names all the claims that must be replaced together"
}

// As returns the same data under another of its refs.
func (i Item) As(ref record.Ref) Item {
	i.Ref = ref
	return i
}

// IncomingPath leads from the pool to the copy that a rollback has staged.
func (i Item) IncomingPath() string { return record.RollbackDir + "/" + i.Incarnation }

// IncomingDir is IncomingPath in full.
func (i Item) IncomingDir() string { return i.Pool.Join(i.IncomingPath()) }

// SetAside hands a directory, if it is there, to the janitor.
func (i Item) SetAside(dir string) error {
	defer i.Pool.TrashDue.Send()
	return MoveIfThere(dir, i.Pool.Join(record.StagingDir, record.NewIncarnation()))
}

// SyncStaged must succeed before any record names the staged data.
func (i Item) SyncStaged() error {
	return errors.Join(durable.SyncDir(i.StagedDir()), durable.SyncDir(filepath.Dir(i.StagedDir())))
}

// HoldPlace makes the directories above a new item's, and keeps them and the pool's records from other work until release.
func (i Item) HoldPlace() (release func(), err error) {
	releaseRecords := i.Pool.HoldRecords()
	i.Pool.Parents.RLock()
	release = func() {
		i.Pool.Parents.RUnlock()
		releaseRecords()
	}

	if err := i.Pool.CheckCurrent(); err != nil {
		return release, err
	}
	return release, i.MakeParents()
}

// MakeParents needs the pool's parents held for reading, until the item's directory is in place.
func (i Item) MakeParents() error {
	names := strings.Split(i.Path, "/")
	parent, err := mount.OpenDir(i.Pool.Path, subpath.Path{Names: names[:len(names)-1]}, mount.Create)
	if err != nil {
		return err
	}
	parent.Close()
	return nil
}

// CheckNotHeld refuses a change to a volume that is being rolled back.
func (i Item) CheckNotHeld() error {
	if i.Rollback == nil {
		return nil
	}
	return volume.Errorf(ErrHeld, "%s is being rolled back, and can be used when that has ended: see kubectl get localpathrollbacks", i.Ref)
}

// CheckRenamable refuses data that is missing, or whose directory is a mount point.
func (i Item) CheckRenamable(cure string) error {
	if err := i.CheckData(); err != nil {
		return err
	}
	isMount, err := i.Pool.Mounter.IsPublished(i.Dir())
	if isMount {
		return volume.Errorf(volume.ErrUnsupported, "a filesystem is mounted at %s, so that directory cannot be replaced: %s", i.Dir(), cure)
	}
	return err
}

// Users returns the UIDs of the pods that have the item mounted, sorted.
func (i Item) Users() (pods []string, err error) {
	live, err := i.Live()
	for _, publication := range live {
		pods = append(pods, publication.PodUID)
	}
	slices.Sort(pods)
	return pods, err
}

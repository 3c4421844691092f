package store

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
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// item is a view of an entry for one operation.
type item struct {
	*record.Record

	ref    Ref
	pool   *pool
	damage error
}

func (i item) dir() string {
	if i.ref.IsSpare() {
		return i.ref.Spare.DirIn(i.pool.path)
	}
	return i.pool.join(i.Path)
}

func (i item) recordPath() string { return i.ref.PathIn(i.pool.path) }

func (i item) stagedDir() string { return i.pool.join(record.StagingDir, i.Incarnation) }

func (i item) trashedDir() string { return i.pool.join(record.TrashDir, i.Incarnation) }

func (i item) backend() backend.Backend { return kinds.Of(i.Record) }

func (i item) data() backend.Data { return i.dataAt(i.dir()) }

func (i item) dataAt(dir string) backend.Data {
	return backend.Data{Record: i.Record, Pool: i.pool.path, Dir: dir, Mounter: i.pool.mounter}
}

func (i item) isDevice() bool {
	_, is := i.backend().(backend.Device)
	return is
}

func (i item) isFile() bool {
	_, is := i.backend().(backend.File)
	return is
}

// isEnforced asks the backend whether the volume is held to its size.
func (i item) isEnforced() bool {
	limited, ok := i.backend().(backend.Limited)
	return ok && limited.Enforced(i.data())
}

// unregister drops what the item's backend keeps outside its directory.
func (i item) unregister() error {
	if registered, ok := i.backend().(backend.Registered); ok {
		return registered.Unregister(i.data())
	}
	return nil
}

func (i item) trashRecord() error { return durable.Move(i.recordPath(), i.trashedDir()+record.Suffix) }

// live returns the publications that are mounted now.
func (i item) live() ([]record.Publication, error) {
	var live []record.Publication
	for _, p := range i.Publications {
		mounted, err := i.pool.mounter.IsPublished(p.Target)
		if err != nil {
			return nil, err
		}
		if mounted {
			live = append(live, p)
		}
	}
	return live, nil
}

// detachUnused frees the devices of a volume that no target shows. Those under filesystems free themselves.
func (i item) detachUnused() error {
	device, ok := i.backend().(backend.Device)
	if !ok || i.ref.Snapshot {
		return nil
	}
	live, err := i.live()
	if err != nil {
		return err
	}

	for _, readOnly := range []bool{false, true} {
		if slices.ContainsFunc(live, func(p record.Publication) bool { return p.ReadOnly == readOnly }) {
			continue
		}
		if err := device.Detach(i.data(), readOnly); err != nil {
			return err
		}
	}
	return nil
}

// checkData opens nothing: on Windows an open directory is in its pod's way.
func (i item) checkData() error {
	found, err := i.hasDirectory()
	if file, isFile := i.backend().(backend.File); isFile && found {
		found, err = exists(file.File(i.data()))
	}
	if found || err != nil {
		return err
	}
	return i.explainMissing()
}

// hasDirectory reports whether the item's path leads through real directories only.
func (i item) hasDirectory() (bool, error) {
	if i.ref.IsSpare() {
		return exists(i.dir())
	}
	path := i.pool.path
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

func (i item) explainMissing() error {
	advice := "put it back; or, " + startAfresh(i.ref)
	// A file that is removed lives on for as long as it is open. If it cannot be told whether it is, it may be.
	if live, err := i.live(); i.isFile() && (len(live) > 0 || err != nil) {
		advice = "a pod still has it open, so copy the data out of that pod first: it is gone for good when the pod ends"
	}
	return volume.Errorf(volume.ErrDataLost, "the data of %s is missing from %s, and no empty one is made in its place: %s",
		i.ref, i.dir(), advice)
}

// startAfresh never speaks of one claim alone: a database would start on half of its files.
func startAfresh(ref Ref) string {
	if ref.Snapshot {
		return "to give it up, delete its VolumeSnapshot"
	}
	return "to restore it or start afresh, run localpath doctor, which names all the claims that must be replaced together"
}

package record

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The directories of ours in a pool.
const (
	VolumesDir   = volume.OwnDir + "/volumes"
	SnapshotsDir = volume.OwnDir + "/snapshots"
	StagingDir   = volume.OwnDir + "/staging"
	TrashDir     = volume.OwnDir + "/trash"
	FrozenDir    = volume.OwnDir + "/frozen"
	// RollbackDir is made when it is first needed. It is apart from StagingDir, which the janitor empties.
	RollbackDir = volume.OwnDir + "/rollback"
	// MovesDir holds the spare copies.
	MovesDir = volume.OwnDir + "/moves"
)

// Suffix ends the name of a record's file.
const Suffix = ".json"

// Ref names a volume or a snapshot. The two have separate ids.
type Ref struct {
	ID       volume.ID
	Snapshot bool
	// Spare is set on a copy that cannot be used, beside the one that can.
	Spare Spare
}

// Served returns the ref of the copy that can be used.
func (r Ref) Served() Ref { return Ref{ID: r.ID, Snapshot: r.Snapshot} }

// IsSpare reports whether the ref is that of a following or a fenced copy.
func (r Ref) IsSpare() bool { return r.Spare != Spare{} }

// IsFenced reports whether the ref is that of a fenced replica.
func (r Ref) IsFenced() bool { return r.Spare.Role == Fenced }

func (r Ref) String() string {
	switch r.Spare.Role {
	case Following:
		return "the follower of " + r.Served().String()
	case Fenced:
		return "the fenced replica of " + r.Served().String()
	}
	if r.Snapshot {
		return "snapshot " + string(r.ID)
	}
	return "volume " + string(r.ID)
}

// PathIn returns the path of the record in a pool.
func (r Ref) PathIn(pool string) string {
	if r.IsSpare() {
		return r.Spare.DirIn(pool) + Suffix
	}
	if r.Snapshot {
		return filepath.Join(pool, SnapshotsDir, string(r.ID)+Suffix)
	}
	return filepath.Join(pool, VolumesDir, string(r.ID)+Suffix)
}

// SnapshotPath leads from a pool to a snapshot's data.
func SnapshotPath(incarnation string) string { return SnapshotsDir + "/" + incarnation }

// List returns the volumes and snapshots that have a record in a pool. On error it returns those that it found.
func List(pool string) ([]Ref, error) {
	var refs []Ref
	var errs []error
	for _, dir := range []string{VolumesDir, SnapshotsDir} {
		files, err := os.ReadDir(filepath.Join(pool, dir))
		errs = append(errs, err)

		for _, file := range files {
			id, isRecord := strings.CutSuffix(file.Name(), Suffix)
			if isRecord {
				refs = append(refs, Ref{ID: volume.ID(id), Snapshot: dir == SnapshotsDir})
			}
		}
	}
	return refs, errors.Join(errs...)
}

// RemoveUnfinished removes the files of records whose writing a crash cut short. One that stays does no harm.
func RemoveUnfinished(pool string) {
	for _, dir := range []string{VolumesDir, SnapshotsDir, MovesDir} {
		files, _ := os.ReadDir(filepath.Join(pool, dir))
		for _, file := range files {
			if strings.HasSuffix(file.Name(), Suffix+durable.TempSuffix) {
				_ = os.Remove(filepath.Join(pool, dir, file.Name()))
			}
		}
	}
}

// MakeDirs makes those of our directories that a pool lacks.
func MakeDirs(pool string) error {
	for _, dir := range []string{VolumesDir, SnapshotsDir, StagingDir, TrashDir, FrozenDir, MovesDir} {
		if err := os.MkdirAll(filepath.Join(pool, dir), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// Marker proves that a directory is the pool it is taken for, and not the bare mount point of a missing disk.
type Marker struct {
	UUID   string `json:"uuid"`
	NodeID string `json:"nodeID"`
	// Filesystem is the identity of the one that the marker was written on, so a copy of the marker gives itself away.
	// Format 1 has none.
	Filesystem string `json:"filesystem,omitempty"`
}

// MarkerPath returns the path of a pool's marker.
func MarkerPath(pool string) string { return filepath.Join(pool, volume.OwnDir, "pool.json") }

// LoadMarker reads a pool's marker.
func LoadMarker(pool string) (Marker, error) { return durable.Load[Marker](MarkerPath(pool)) }

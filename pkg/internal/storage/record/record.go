// Package record is the format in which a pool stores what it knows of each volume and snapshot.
// It owns the names and fields on disk, and touches nobody's data.
package record

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Record is what a pool stores of a volume or snapshot. One that others can see is never changed, only replaced.
type Record struct {
	Name string `json:"name"`
	// Incarnation tells this data from any other that had or will have the same name.
	Incarnation string      `json:"incarnation"`
	Kind        volume.Kind `json:"kind"`
	// Path leads from the pool to the data's directory.
	Path    string        `json:"path"`
	Size    int64         `json:"size"`
	Created time.Time     `json:"created"`
	Claim   volume.Claim  `json:"claim,omitzero"`
	Source  volume.Source `json:"source,omitzero"`
	Inline  bool          `json:"inline,omitempty"`
	Recipe  volume.Recipe `json:"recipe,omitzero"`
	// Adopted marks data that was there before its volume. Only an order to delete removes it.
	Adopted bool `json:"adopted,omitempty"`
	// Undeleted is the incarnation that the data had in the trash.
	Undeleted string `json:"undeleted,omitempty"`
	// KeepUntil is when the data may leave the trash.
	KeepUntil time.Time `json:"keepUntil,omitzero"`

	// Footprint is the room set aside, and 0 for a volume that is not reserved.
	Footprint int64 `json:"footprint"`
	// Shared is the most that the data may still share with its source, by reflink.
	Shared  int64         `json:"shared,omitempty"`
	Project uint32        `json:"project,omitempty"`
	FSType  volume.FSType `json:"fsType,omitempty"`
	Journal int64         `json:"journal,omitempty"`
	// Growing is set from when Size is reserved until the user can store that much.
	Growing bool `json:"growing,omitempty"`
	// Atomic is set on a copy that shows its source at one instant.
	Atomic bool `json:"atomic,omitempty"`
	// Torn says why a copy does not.
	Torn string `json:"torn,omitempty"`
	// Instant is the moment that a copy shows, and Paused how long its source's writers were held still for it.
	Instant time.Time     `json:"instant,omitzero"`
	Paused  time.Duration `json:"paused,omitempty"`
	Group   Group         `json:"group,omitzero"`
	// Rollback is set while the volume is being rolled back.
	Rollback *Rollback `json:"rollback,omitempty"`

	// Epoch rises with each promotion. Of a volume's replicas, only one of the highest epoch may be mounted.
	Epoch int64 `json:"epoch,omitempty"`
	// Replica is set on a spare, and until a promotion has put it in place.
	Replica *Replica `json:"move,omitempty"`

	// Published is set before the first mount, and stays set.
	Published    bool          `json:"published,omitempty"`
	Publications []Publication `json:"publications,omitempty"`
}

// Group is snapshots that were taken together.
type Group struct {
	ID volume.ID `json:"id"`
	// Sources are all of its members' volumes, sorted.
	Sources []volume.ID `json:"sources"`
}

// New returns the record of new data.
func New(name string) *Record {
	return &Record{Name: name, Incarnation: NewIncarnation(), Created: time.Now().UTC()}
}

// NewIncarnation returns a name that no data has had.
func NewIncarnation() string { return strings.ToLower(rand.Text()) }

// LoadTrashed reads the record of deleted data in a pool.
func LoadTrashed(pool, incarnation string) (*Record, error) {
	if !incarnationForm.MatchString(incarnation) {
		return nil, fmt.Errorf("%.64q is no incarnation: %w", incarnation, fs.ErrNotExist)
	}

	rec, err := durable.Load[Record](filepath.Join(pool, TrashDir, incarnation+Suffix))
	if err != nil {
		return nil, err
	}
	if rec.Incarnation != incarnation {
		return nil, fmt.Errorf("the record of %s in the trash is that of %.64q", incarnation, rec.Incarnation)
	}
	return &rec, nil
}

var incarnationForm = regexp.MustCompile(`^[a-z0-9]{8,64}$`)

// Validate keeps a damaged record from leading a mount or a deletion to other data.
func (r *Record) Validate(ref Ref) error {
	if err := r.validatePath(ref); err != nil {
		return err
	}

	switch {
	case volume.IDFor(r.Name) != ref.ID:
		return fmt.Errorf("it is the record of %q", r.Name)
	case !incarnationForm.MatchString(r.Incarnation), r.Undeleted != "" && !incarnationForm.MatchString(r.Undeleted):
		return errors.New("it has no incarnation")
	case r.Size <= 0 || r.Size > volume.MaxSize || r.Footprint < 0 || r.Footprint > 2*volume.MaxSize:
		return errors.New("its size is out of range")
	}

	for _, p := range r.Publications {
		pinned, err := subpath.Parse(strings.Join(p.Pinned, "/"), subpath.Native())
		if err != nil || !slices.Equal(pinned.Names, p.Pinned) {
			return fmt.Errorf("pinned subPath %q does not lie in the volume", p.Pinned)
		}
	}
	return nil
}

func (r *Record) validatePath(ref Ref) error {
	path, err := subpath.Parse(r.Path, subpath.Native())
	if err != nil || len(path.Names) == 0 || path.String() != r.Path {
		return fmt.Errorf("path %q does not lie in the pool", r.Path)
	}

	allowed := !strings.EqualFold(path.Names[0], volume.OwnDir)
	if ref.Snapshot {
		allowed = r.Path == SnapshotPath(r.Incarnation)
	}
	if !allowed {
		return fmt.Errorf("path %q is not one that this data can have", r.Path)
	}
	return nil
}

// WhyTorn is for a copy that is not atomic. Format 1 has no reason.
func (r *Record) WhyTorn() string {
	return cmp.Or(r.Torn, "the volume was in use while it was copied")
}

// With returns a changed copy.
func (r *Record) With(change func(*Record)) *Record {
	next := *r
	next.Publications = slices.Clone(r.Publications)
	change(&next)
	return &next
}

// Length is the room that the data may take, with the overhead of a filesystem of its own.
func (r *Record) Length() int64 {
	if r.FSType == "" {
		return r.Size
	}
	return volume.ImageLength(r.FSType, r.Size, r.Journal)
}

package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Role is what a replica is for. A spare has it in the names of its files, so a rename changes it, even on a full disk.
type Role string

const (
	// Serving is the one replica that can be mounted. It is no spare.
	Serving Role = "serving"
	// Following is a replica that the serving one is filling.
	Following Role = "incoming"
	// Fenced is a replica that has served, and has been succeeded.
	Fenced Role = "fenced"
)

// Spare names a following or fenced replica. Those lie in MovesDir, from where nothing is ever mounted.
type Spare struct {
	ID   string
	Role Role
}

// DirIn returns the path of the copy's data in a pool.
func (s Spare) DirIn(pool string) string {
	return filepath.Join(pool, MovesDir, s.ID+"."+string(s.Role))
}

// JournalIn returns the path of a standby's journal in a pool.
func (s Spare) JournalIn(pool string) string { return s.DirIn(pool) + ".journal" }

// Validate keeps a name from leading out of MovesDir.
func (s Spare) Validate() error {
	if !incarnationForm.MatchString(s.ID) || (s.Role != Following && s.Role != Fenced) {
		return volume.Errorf(volume.ErrInvalid, "%.64q and %.64q name no replica", s.ID, s.Role)
	}
	return nil
}

// Replica is what a spare's record says beyond that of a serving replica. It is all that the cluster needs to know the spare again.
type Replica struct {
	ID string `json:"transfer"`
	// Peer is the name of the node that fills a follower, or that has taken over from a fenced replica.
	Peer string `json:"peer"`
	// Group is the same for the replicas that change roles together.
	Group string `json:"group,omitempty"`
	// Members is set on a standby, and counts the standbys of its group, which show one instant together.
	Members int32 `json:"members,omitempty"`
	// Instant is the moment that the replica shows. A standby may have yet to apply the journal of that instant.
	// It is zero while a follower shows none.
	Instant time.Time `json:"instant,omitzero"`
	// KeepFor is how long a fenced replica is kept, if that is known.
	KeepFor *time.Duration `json:"keepFor,omitempty"`
	// Diverged means that a fenced replica may hold writes that its successor lacks.
	Diverged bool `json:"diverged,omitempty"`
	// Unchecked means that a fenced replica's successor was filled from tracked writes, and has yet to be checked against it.
	Unchecked bool `json:"unchecked,omitempty"`
	// NextEpoch is the record's epoch once a promotion has put the replica in place.
	NextEpoch int64 `json:"nextEpoch,omitempty"`
	// Whole is only read: format 2 has it in place of Instant.
	Whole bool `json:"whole,omitempty"`
}

// ListSpares returns the spare copies that have a record in a pool.
func ListSpares(pool string) ([]Spare, error) {
	files, err := os.ReadDir(filepath.Join(pool, MovesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var spares []Spare
	for _, file := range files {
		name, isRecord := strings.CutSuffix(file.Name(), Suffix)
		id, role, _ := strings.Cut(name, ".")
		spare := Spare{ID: id, Role: Role(role)}
		if isRecord && spare.Validate() == nil {
			spares = append(spares, spare)
		}
	}
	return spares, err
}

// LoadSpare reads the record of a spare copy, and validates it.
func LoadSpare(pool string, spare Spare) (Ref, *Record, error) {
	path := spare.DirIn(pool) + Suffix
	rec, err := durable.Load[Record](path)
	if err != nil {
		return Ref{}, nil, err
	}
	ref := Ref{ID: volume.IDFor(rec.Name), Snapshot: rec.Path == SnapshotPath(rec.Incarnation), Spare: spare}
	if err := rec.Validate(ref); err != nil {
		return Ref{}, nil, fmt.Errorf("%s: %w", path, err)
	}
	// A replica that was fenced on a full disk has only been renamed.
	if rec.Replica == nil || rec.Replica.ID != spare.ID {
		rec.Replica = &Replica{ID: spare.ID}
	}
	// In format 2, the two ends of a move share their id.
	if replica := rec.Replica; replica.Instant.IsZero() && replica.Group == "" {
		replica.Group = spare.ID
		if replica.Whole || spare.Role == Fenced {
			info, err := os.Stat(path)
			if err != nil {
				return Ref{}, nil, err
			}
			replica.Instant = info.ModTime()
		}
	}
	return ref, &rec, nil
}

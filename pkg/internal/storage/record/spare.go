package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Role is what a spare copy is. It is in the names of the copy's files, so a rename changes it, even on a full disk.
type Role string

const (
	// Incoming is a copy that a move is filling.
	Incoming Role = "incoming"
	// Fenced is the copy that a move has left behind.
	Fenced Role = "fenced"
)

// Spare names a copy in MovesDir.
type Spare struct {
	// Transfer is the same at both ends of one volume's or snapshot's move.
	Transfer string
	Role     Role
}

// DirIn returns the path of the copy's data in a pool.
func (s Spare) DirIn(pool string) string {
	return filepath.Join(pool, MovesDir, s.Transfer+"."+string(s.Role))
}

// Validate keeps a name from leading out of MovesDir.
func (s Spare) Validate() error {
	if !incarnationForm.MatchString(s.Transfer) || (s.Role != Incoming && s.Role != Fenced) {
		return volume.Errorf(volume.ErrInvalid, "%.64q and %.64q name no copy of a move", s.Transfer, s.Role)
	}
	return nil
}

// Move is what a spare copy's record says of its move.
type Move struct {
	Transfer string `json:"transfer"`
	// Peer is the name of the node at the other end.
	Peer string `json:"peer"`
	// Whole is set while an incoming copy is durable, and equal to what the last pass has read.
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
		transfer, role, _ := strings.Cut(name, ".")
		spare := Spare{Transfer: transfer, Role: Role(role)}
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
	// A copy that was fenced on a full disk has only been renamed.
	if rec.Move == nil || rec.Move.Transfer != spare.Transfer {
		rec.Move = &Move{Transfer: spare.Transfer}
	}
	return ref, &rec, nil
}

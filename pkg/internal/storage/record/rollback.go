package record

import (
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// RollbackStage says how far one volume's rollback has come.
type RollbackStage string

const (
	// Held volumes take no new mounts, as at every later stage.
	Held RollbackStage = "held"
	// Staged means that the snapshot's copy lies whole in RollbackDir.
	Staged RollbackStage = "staged"
	// Committed means that all members were staged. Once one member is committed, all go forward.
	Committed RollbackStage = "committed"
	// Swapped means that the copy is the volume's data.
	Swapped RollbackStage = "swapped"
)

// Rollback is a volume's part in the rollback of one volume or more.
type Rollback struct {
	ID string `json:"id"`
	// Members are all of the rollback's volumes.
	Members []volume.ID   `json:"members"`
	Since   time.Time     `json:"since"`
	Stage   RollbackStage `json:"stage"`
	// Next is what the record must say of the staged copy.
	Next Contents `json:"next,omitzero"`
}

// IsCommitted reports whether the rollback can only go forward.
func (r *Rollback) IsCommitted() bool { return r.Stage == Committed || r.Stage == Swapped }

// Contents are the fields of a volume's record that go with its data.
type Contents struct {
	Shared  int64  `json:"shared,omitempty"`
	Project uint32 `json:"project,omitempty"`
	Growing bool   `json:"growing,omitempty"`
	Torn    string `json:"torn,omitempty"`
}

// AtStage returns a copy whose rollback is at another stage.
func (r *Record) AtStage(stage RollbackStage) *Record {
	return r.With(func(next *Record) {
		rollback := *r.Rollback
		rollback.Stage = stage
		next.Rollback = &rollback
	})
}

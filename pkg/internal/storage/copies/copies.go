// Package copies fills new snapshots and volumes from their sources, at one instant: it runs mirrors, and pauses the
// writers for their last pass. It writes only in the staging directory, and leaves room, locks and records to the store.
//
// Passes go on until one is very short, or hardly shorter than the last. Writers that cannot be paused are watched: the
// copy shows one instant if nothing changes for two whole passes.
package copies

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ScratchSuffix follows the name of a target's staging directory in that of a directory that its copy may use.
const ScratchSuffix = ".scratch"

// Source is what is copied, as it is while its lock is held.
type Source struct {
	backend.Data

	Ref  record.Ref
	Kind backend.Backend
	// Live are its publications that are mounted now.
	Live []record.Publication
	// Disturbed reports whether it has been opened for writing since.
	Disturbed func() bool
	// Watch returns the source of its changes.
	Watch func() changes.Source
}

// Copy is one copy of one source or more. It notes in each target's record what it has made, and whether that is atomic.
type Copy struct {
	// Lock takes the locks of all sources, and looks at them afresh.
	Lock func(ctx context.Context) (sources []Source, unlock func(), err error)
	// Targets has one for each source.
	Targets []backend.Data
	// AllowTorn takes a copy that does not show its sources at one instant. Without it, such a copy is refused.
	AllowTorn bool
	Pauser    *pause.Pauser
	// Patience, if set, returns the longest pause that these pods come through unharmed.
	Patience func(ctx context.Context, podUIDs []string) Patience
	// Copied counts the bytes done.
	Copied *atomic.Int64
	Log    *slog.Logger
	// Afar is set if the one source is not on this node. Lock and Pauser are then not used.
	Afar *Afar
}

// Patience is how long a pause may last. Its zero value sets no limit.
type Patience struct {
	Limit time.Duration
	// Cure says how to raise the limit.
	Cure string
}

// Afar is a source that another node sends, or that comes from a backup store.
type Afar struct {
	Ref   record.Ref
	Holds tree.Usage
	// Fill receives the source into an empty directory, and returns its record.
	Fill func(dir string) (*record.Record, error)
}

// CheckFits refuses to copy a tree into a volume that cannot hold it.
func CheckFits(from record.Ref, holds tree.Usage, kind backend.Backend, target backend.Data) error {
	limited, ok := kind.(backend.Limited)
	if !ok || holds.Bytes <= limited.Capacity(target) {
		return nil
	}
	return volume.Errorf(volume.ErrTooSmall, "the source, %s, holds %s, but the new volume is held to %s: %s",
		from, volume.FormatSize(holds.Bytes), volume.FormatSize(target.Size), tooSmallAdvice)
}

const tooSmallAdvice = "make the claim again with more than the source holds, or in a class with sizeLimit: none"

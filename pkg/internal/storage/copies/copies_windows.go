package copies

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ErrUnsupported is the answer to every request for a copy on Windows.
var ErrUnsupported = volume.Errorf(volume.ErrUnsupported, "a Windows node makes no snapshots or clones: use a Linux node")

// Snapshots is not supported on Windows.
func (Copy) Snapshots(context.Context) error { return ErrUnsupported }

// Volume is not supported on Windows.
func (Copy) Volume(_ context.Context, _, _ backend.Backend, _ volume.Owner) error {
	return ErrUnsupported
}

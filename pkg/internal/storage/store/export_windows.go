package store

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Export is not supported on Windows.
func (*Store) Export(context.Context, volume.ID, func(string, archive.Make) error) error {
	return copies.ErrUnsupported
}

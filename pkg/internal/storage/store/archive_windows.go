package store

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Export is not supported on Windows.
func (*Store) Export(context.Context, volume.ID, func(string, Make) error) error {
	return copies.ErrUnsupported
}

func (*Store) fetch(context.Context, *Archive, string, func(int64)) error {
	return copies.ErrUnsupported
}

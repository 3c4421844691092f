package archive

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
)

// Fetch is not supported on Windows.
func (*Archive) Fetch(context.Context, *mount.Mounter, string, func(int64)) error {
	return copies.ErrUnsupported
}

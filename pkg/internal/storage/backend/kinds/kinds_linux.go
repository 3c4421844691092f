package kinds

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/directory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/image"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// HasImages reports whether this OS serves image and block volumes, and copies.
const HasImages = true

var byName = map[volume.Kind]backend.Backend{
	volume.Directory: directory.Backend{},
	volume.Image:     image.Backend{},
	volume.Block:     image.Block{},
}

// CheckPlatform refuses what this OS cannot make. Linux can make all.
func CheckPlatform(volume.Spec) error { return nil }

// Package block keeps a raw block volume in an image, and shows it as a loop device.
package block

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/image"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
)

// Backend keeps a volume as an image with no filesystem of ours.
type Backend struct{ image.Raw }

var (
	_ backend.Limited = Backend{}
	_ backend.Device  = Backend{}
	_ backend.File    = Backend{}
)

// Publish implements backend.Device.
func (Backend) Publish(data backend.Data, target string, readOnly bool) error {
	return image.Of(data).PublishDevice(target, readOnly)
}

// Detach implements backend.Device.
func (b Backend) Detach(data backend.Data, readOnly bool) error {
	// A device is found by its file.
	found, err := durable.Exists(b.File(data))
	if !found {
		return err
	}
	return image.Of(data).Detach(readOnly)
}

// Flush implements backend.File.
func (Backend) Flush(data backend.Data) error { return image.Of(data).Flush() }

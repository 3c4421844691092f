package image

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
)

// Block keeps a raw block volume as an image with no filesystem of ours, and shows it as a loop device.
type Block struct{ raw }

var (
	_ backend.Limited = Block{}
	_ backend.Device  = Block{}
	_ backend.File    = Block{}
)

// Raw devices have the sector size that most programs expect.
const rawSector = 512

// Publish implements backend.Device. Read-only needs a device of its own,
// since the flags of a bind mount do not apply to a device.
func (b Block) Publish(data backend.Data, target string, readOnly bool) error {
	device, err := attach(b.File(data), readOnly, rawSector)
	if err != nil {
		return err
	}
	defer device.Close()
	if err := device.keep(); err != nil {
		return err
	}
	return data.Mounter.PublishDevice(device.Name(), target)
}

// Detach implements backend.Device. The device goes once its last user has closed it.
func (b Block) Detach(data backend.Data, readOnly bool) error {
	// A device is found by its file.
	found, err := durable.Exists(b.File(data))
	if !found {
		return err
	}
	return withLoop(b.File(data), readOnly, func(device loop) error {
		return errors.Join(device.Sync(), unix.IoctlSetInt(device.fd(), unix.LOOP_CLR_FD, 0))
	})
}

// Flush implements backend.File.
func (b Block) Flush(data backend.Data) error { return withLoop(b.File(data), false, loop.Sync) }

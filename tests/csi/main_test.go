// Package csi_test drives the real binary over CSI, on real filesystems, with no Kubernetes.
package csi_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

// start returns a driver with one pool, on a disk of its own.
func start(t *testing.T, fsType string, args ...string) (*h.Driver, *h.Disk) {
	t.Helper()
	disk := h.NewDisk(t, fsType, 8*h.GiB)
	return h.StartDriver(t, append(args, "--pool", "default="+disk.Path)...), disk
}

func forEachKind(t *testing.T, test func(t *testing.T, kind h.Kind)) {
	t.Helper()
	for name, kind := range h.Kinds() {
		t.Run(name, func(t *testing.T) { test(t, kind) })
	}
}

func readOnly(request *csi.NodePublishVolumeRequest) { request.Readonly = true }

func attribute(key, value string) func(*csi.NodePublishVolumeRequest) {
	return func(request *csi.NodePublishVolumeRequest) { request.VolumeContext[key] = value }
}

// dataPath is a file in a filesystem volume, and the device of a block volume.
func dataPath(kind h.Kind, target string) string {
	if kind.Block {
		return target
	}
	return filepath.Join(target, "data")
}

func pattern(seed byte, size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{seed}), size)
}

// write stores data durably.
func write(path string, data io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, data, make([]byte, h.MiB))
	return errors.Join(err, file.Sync(), file.Close())
}

const stampSize = 256 * h.KiB

func stamp(t *testing.T, kind h.Kind, target string, seed byte) {
	t.Helper()
	require.NoError(t, write(dataPath(kind, target), pattern(seed, stampSize)))
}

func requireStamp(t *testing.T, kind h.Kind, target string, seed byte) {
	t.Helper()
	file, err := os.Open(dataPath(kind, target))
	require.NoError(t, err)
	defer file.Close()
	got, _ := io.ReadAll(io.LimitReader(file, stampSize))
	want, _ := io.ReadAll(pattern(seed, stampSize))
	require.True(t, string(want) == string(got), "%s does not hold pattern %d", target, seed) //nolint:testifylint // A diff would be huge.
}

// requireHolds mounts a volume for a moment.
func requireHolds(t *testing.T, d *h.Driver, v h.Volume, seed byte) {
	t.Helper()
	target := d.Publish(v)
	requireStamp(t, v.Kind, target, seed)
	d.Unpublish(v, target)
}

func names(t require.TestingT, path ...string) (found []string) {
	entries, err := os.ReadDir(filepath.Join(path...))
	require.NoError(t, err)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func awaitEmpty(t *testing.T, path ...string) {
	t.Helper()
	h.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, names(c, path...)) })
}

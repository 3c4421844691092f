package bench_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// loopVariant is an ext4 image that differs in one thing from those that the driver makes.
type loopVariant struct {
	name string
	// attach holds flags of losetup, and queue a setting of the device's, as NAME=VALUE.
	attach, queue string
	// written has all blocks written ahead, so that none is an unwritten extent.
	written bool
}

func (v loopVariant) mount(b *testing.B) (dir string) {
	b.Helper()
	image, dir := filepath.Join(h.TempDir(b), "image"), h.TempDir(b)
	h.Run(b, "fallocate", "-l", "640M", image)
	if v.written {
		h.Run(b, "dd", "if=/dev/zero", "of="+image, "bs=1M", "count=640", "conv=notrunc,fsync")
	}
	h.Run(b, "mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1", image)
	flags := strings.Fields("--find --show --direct-io=on --sector-size=4096 " + v.attach)
	device := h.Run(b, "losetup", append(flags, image)...)
	b.Cleanup(func() { h.Run(b, "losetup", "-d", device) })

	if name, value, isSet := strings.Cut(v.queue, "="); isSet {
		// The setting would outlive this use of the device.
		setting := filepath.Join("/sys/block", filepath.Base(device), "queue", name)
		before := h.Run(b, "cat", setting)
		require.NoError(b, os.WriteFile(setting, []byte(value), 0o600))
		b.Cleanup(func() { require.NoError(b, os.WriteFile(setting, []byte(before), 0o600)) })
	}
	h.Run(b, "mount", "-o", "noinit_itable", device, dir)
	b.Cleanup(func() { h.Run(b, "umount", dir) })
	return dir
}

// BenchmarkLoopSettings shows what each setting of an image would gain. A second plain one shows the noise.
func BenchmarkLoopSettings(b *testing.B) {
	variants := []loopVariant{
		{name: "plain"},
		{name: "plain-again"},
		{name: "sector-512", attach: "--sector-size=512"},
		{name: "page-cache", attach: "--direct-io=off"},
		{name: "nomerges", queue: "nomerges=2"},
		{name: "rq-affinity", queue: "rq_affinity=2"},
		{name: "no-throttling", queue: "wbt_lat_usec=0"},
		{name: "written-ahead", written: true},
	}
	dirs := make([]string, len(variants))
	for i, v := range variants {
		dirs[i] = v.mount(b)
	}

	for name, job := range map[string][]string{"read": {"--rw=randread", "--direct=1"}, "synced write": {"--rw=randwrite", "--fdatasync=1"}} {
		b.Run("4KiB "+name, func(b *testing.B) {
			rates := make([]samples, len(variants))
			for round := range len(variants) - 1 {
				for place := range variants {
					i := (place + round) % len(variants)
					rates[i] = append(rates[i], fio(b, dirs[i], slices.Concat(job, []string{"--bs=4k"})...))
				}
			}
			report(b, rates[0].median(), "plain-iops")
			for i, v := range variants[1:] {
				report(b, rates[i+1].median()/rates[0].median(), "x-"+v.name)
			}
		})
	}
}

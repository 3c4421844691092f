package bench_test

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// timeCopy is for work that fills the page cache. A virtual machine's host may take free memory back, and its first use
// then costs more than the copy. So every contender begins with memory that has just been used.
func (s *samples) timeCopy(b *testing.B, work func()) {
	b.Helper()
	memory, err := unix.Mmap(-1, 0, int(4*h.GiB), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	require.NoError(b, err)
	require.NoError(b, unix.Munmap(memory))
	s.time(work)
}

// bounds are what no copy to another node's disk can beat.
type bounds struct{ link, syncedWrite samples }

// measure sends so many bytes over loopback, and writes a directory that is in the page cache to a new disk.
func (bs *bounds) measure(b *testing.B, dir string, bytes int64) {
	b.Helper()
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer listener.Close()
	bs.link.time(func() {
		var sending errgroup.Group
		sending.Go(func() error { return sendZeros(listener, bytes) })
		conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", listener.Addr().String())
		require.NoError(b, err)
		defer conn.Close()
		_, err = io.Copy(io.Discard, conn)
		require.NoError(b, err)
		require.NoError(b, sending.Wait())
	})

	disk := h.NewDisk(b, "ext4", 10*h.GiB)
	bs.syncedWrite.timeCopy(b, func() {
		h.Run(b, "cp", "-a", "--reflink=never", dir, disk.Path)
		h.Run(b, "sync", "-f", disk.Path)
	})
	disk.Discard()
}

func sendZeros(listener net.Listener, bytes int64) error {
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	piece := make([]byte, h.MiB)
	for sent := int64(0); sent < bytes && err == nil; sent += h.MiB {
		_, err = conn.Write(piece)
	}
	return err
}

// compare gives a copy's rate as a share of the slower bound's.
func (bs *bounds) compare(b *testing.B, copies samples) {
	b.Helper()
	report(b, bs.link.median(), "link-ms")
	report(b, bs.syncedWrite.median(), "synced-write-ms")
	atLeast(b, max(bs.link.median(), bs.syncedWrite.median())/copies.median(), 0.8, "of-the-slower")
}

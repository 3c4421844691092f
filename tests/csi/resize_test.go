package csi_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const (
	sector                         = 512
	superblockStart, superblockEnd = 1024, 2048
)

// startWithoutOnlineGrowth returns a driver that has to grow ext4 with its tools, and a way to put a script in a tool's place.
func startWithoutOnlineGrowth(t *testing.T) (d *h.Driver, disk *h.Disk, replace func(tool, script string) (undo func())) {
	t.Helper()
	d, disk = start(t, "ext4")
	tools := h.TempDir(t)
	d.Under("setpriv", "--bounding-set=-sys_resource", "--inh-caps=-sys_resource", "env", "PATH="+tools+":"+os.Getenv("PATH"))
	d.Restart()
	return d, disk, func(tool, script string) func() {
		require.NoError(t, os.WriteFile(filepath.Join(tools, tool), []byte("#!/bin/sh\n"+script), 0o700))
		return func() { require.NoError(t, os.Remove(filepath.Join(tools, tool))) }
	}
}

// growPartly leaves an image as a crash in resize2fs does: with only some of its sectors written,
// or with all of them and the first bytes of the superblock, which comes last.
func growPartly(t *testing.T, image string, random *rand.Rand, inSuperblock bool) {
	t.Helper()
	h.AwaitDetached(t, image)
	state, err := os.ReadFile(image)
	require.NoError(t, err)
	h.Run(t, "resize2fs", "-f", image, fmt.Sprint(len(state)/1024, "K"))
	grown, err := os.ReadFile(image)
	require.NoError(t, err)
	require.False(t, bytes.Equal(state[superblockStart:superblockEnd], grown[superblockStart:superblockEnd]))
	file, err := os.OpenFile(image, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	undo := func(from, to int) {
		_, err := file.WriteAt(state[from:to], int64(from))
		require.NoError(t, err)
	}
	if inSuperblock {
		undo(superblockStart+8+2*random.IntN(100), superblockEnd)
		return
	}
	for at := 0; at < len(grown); at += sector {
		if !bytes.Equal(state[at:at+sector], grown[at:at+sector]) && (at < superblockEnd || random.IntN(2) == 0) {
			undo(at, at+sector)
		}
	}
}

func TestAnExt4ImageOutlivesACrashInItsGrowth(t *testing.T) {
	d, disk, replace := startWithoutOnlineGrowth(t)
	for round := range 8 {
		name, size := fmt.Sprint("v", round), []int64{24 * h.MiB, 160 * h.MiB}[round/4]
		v := d.Create(name, h.Image("ext4"), 16*h.MiB)
		target := d.Publish(v)
		stamp(t, v.Kind, target, 1)
		d.Unpublish(v, target)

		undo := replace([]string{"e2fsck", "resize2fs"}[round/4], "kill -9 $PPID")
		_, err := d.Grow(v, size)
		require.Error(t, err)
		undo()
		d.Kill()
		image := filepath.Join(disk.Path, name, "localpath.img")
		growPartly(t, image, rand.New(rand.NewPCG(1, uint64(round))), round%2 == 0)
		d.Restart()

		if round%4 >= 2 {
			requireHolds(t, d, d.Create(name+"-clone", v.Kind, size, v.AsSource()), 1)
		}
		target = d.Publish(v)
		requireStamp(t, v.Kind, target, 1)
		require.GreaterOrEqual(t, statsOf(t, d, v, target)[0].GetTotal(), size)
		d.Unpublish(v, target)
		require.Equal(t, []string{"localpath.img"}, names(t, disk.Path, name))
		h.AwaitDetached(t, image)
		h.Run(t, "e2fsck", "-f", "-n", image)
	}
}

func TestAnExt4ImageThatFailsItsCheckIsServedUngrown(t *testing.T) {
	d, _, replace := startWithoutOnlineGrowth(t)
	v := d.Create("v", h.Image("ext4"), 16*h.MiB)
	target := d.Publish(v)
	stamp(t, v.Kind, target, 1)
	d.Unpublish(v, target)
	replace("e2fsck", "echo run fsck manually; exit 4")
	_, err := d.Grow(v, 24*h.MiB)
	require.ErrorContains(t, err, "run fsck manually")
	requireHolds(t, d, v, 1)
}

// A later release must mend what this one left, so the copy's name and form are part of the format.
func TestTheSuperblockIsSavedAsItIsBesideItsImage(t *testing.T) {
	d, disk, replace := startWithoutOnlineGrowth(t)
	v := d.Create("v", h.Image("ext4"), 16*h.MiB)
	replace("e2fsck", "kill -9 $PPID")
	_, err := d.Grow(v, 24*h.MiB)
	require.Error(t, err)
	image, err := os.ReadFile(filepath.Join(disk.Path, "v", "localpath.img"))
	require.NoError(t, err)
	saved, err := os.ReadFile(filepath.Join(disk.Path, "v", "localpath.img.superblock"))
	require.NoError(t, err)
	require.Equal(t, image[superblockStart:superblockEnd], saved)
}

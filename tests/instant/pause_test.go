package instant_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// busyPod keeps changing a file that is large enough for its pause to be caught.
type busyPod struct {
	*h.Driver
	*h.PodCgroup

	t       *testing.T
	cgroups *h.Cgroups
	volume  h.Volume
	// image, if set, is snapshotted together with the volume.
	image  h.Volume
	target string
	taken  int
}

func startBusyPod(t *testing.T, version int, flags ...string) *busyPod {
	t.Helper()
	cgroups := h.NewCgroups(t, version)
	p := &busyPod{t: t, cgroups: cgroups, Driver: startDriver(t, "ext4", append(flags, cgroups.Flag())...), PodCgroup: cgroups.Pod()}
	p.volume = p.Create("v", h.Kind{}, volumeSize)
	p.target = p.Publish(p.volume, p.Mounting)
	require.NoError(t, os.WriteFile(filepath.Join(p.target, "large"), bytes.Repeat([]byte{1}, int(48*h.MiB)), 0o600))

	p.run(p.Command("sh", "-c", `while sleep 0.05; do date +%N 1<>"$0/large"; done`, p.target))
	return p
}

func (p *busyPod) run(cmd *exec.Cmd) {
	require.NoError(p.t, cmd.Start())
	p.t.Cleanup(func() {
		p.End()
		_ = cmd.Wait()
	})
}

func (p *busyPod) snapshot(name string) error {
	sources := []string{p.volume.GetVolumeId()}
	if p.image.Volume != nil {
		sources = append(sources, p.image.GetVolumeId())
	}
	// A pause that nothing ends must fail its test, and not sit out a long limit.
	ctx, cancel := context.WithTimeout(p.t.Context(), h.Patience)
	defer cancel()
	_, err := p.CreateVolumeGroupSnapshot(ctx, &csi.CreateVolumeGroupSnapshotRequest{Name: name, SourceVolumeIds: sources})
	return err
}

// catchPause stops the driver in the middle of a pause. It returns the guard's process id, and the snapshot's outcome.
func (p *busyPod) catchPause() (guard int, outcome chan error) {
	p.t.Helper()
	for range 50 {
		p.taken++
		name, outcome := fmt.Sprint("s", p.taken), make(chan error, 1)
		go func() { outcome <- p.snapshot(name) }()
		require.Eventually(p.t, func() bool { return p.IsPaused() || len(outcome) > 0 }, h.Patience, 200*time.Microsecond)

		p.Signal(unix.SIGSTOP)
		// A guard whose input has been closed is about to end the pause by itself.
		if guards := p.cgroups.Guards(); len(guards) == 1 && p.holdsInputOf(guards[0]) && p.IsPaused() {
			return guards[0], outcome
		}
		p.Signal(unix.SIGCONT)
		require.NoError(p.t, <-outcome)
	}
	require.FailNow(p.t, "the driver was never caught in a pause")
	return 0, nil
}

func (p *busyPod) holdsInputOf(guard int) bool {
	h.Eventually(p.t, func(c *assert.CollectT) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID()))
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread)
			assert.Contains(c, string(stat), ") T ")
		}
	})

	input, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", guard))
	open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
	return err == nil && slices.ContainsFunc(open, func(fd string) bool {
		target, _ := os.Readlink(fd)
		return target == input
	})
}

func (p *busyPod) awaitThaw() {
	p.t.Helper()
	p.awaitGuardsEnd()
	require.False(p.t, p.IsPaused())
}

func (p *busyPod) awaitGuardsEnd() {
	p.t.Helper()
	h.Eventually(p.t, func(c *assert.CollectT) { assert.Empty(c, p.cgroups.Guards()) })
}

func TestAPodIsNeverLeftPaused(t *testing.T) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("cgroup v", version), func(t *testing.T) {
			// With this limit, only what is tested can end a pause in time.
			p := startBusyPod(t, version, "--freeze-limit=1h")
			for range rounds() {
				t.Log("The driver is killed, and does not come back.")
				_, outcome := p.catchPause()
				p.Kill()
				p.awaitThaw()
				require.Error(t, <-outcome)
				p.Restart()

				t.Log("The guard is killed.")
				guard, outcome := p.catchPause()
				require.NoError(t, unix.Kill(guard, unix.SIGKILL))
				p.Signal(unix.SIGCONT)
				h.RequireCode(t, <-outcome, codes.InvalidArgument, "guard has died")
				p.awaitThaw()

				t.Log("Both are killed.")
				guard, outcome = p.catchPause()
				require.NoError(t, unix.Kill(guard, unix.SIGKILL))
				p.Kill()
				require.Error(t, <-outcome)
				require.True(t, p.IsPaused())
				p.Restart()
				p.awaitThaw()
			}

			_, err := p.Snapshot("last", p.volume, "required")
			require.NoError(t, err)
		})
	}
}

func TestAPauseEndsAtItsLimitThoughTheDriverHangs(t *testing.T) {
	p := startBusyPod(t, 2, "--freeze-limit=4s")
	_, outcome := p.catchPause()
	p.awaitThaw()
	p.Signal(unix.SIGCONT)
	h.RequireCode(t, <-outcome, codes.InvalidArgument, "the pause reached its limit of 4s")
}

func TestAPauseThatSomethingElseHasEndedGivesNoCopy(t *testing.T) {
	p := startBusyPod(t, 2, "--freeze-limit=1h")
	// Its writer is stopped, so that nothing but the thaw itself can tell.
	_, outcome := p.catchPause()
	thaw := p.Freeze()
	p.StopProcesses()
	thaw()
	p.Signal(unix.SIGCONT)
	h.RequireCode(t, <-outcome, codes.InvalidArgument, "something else has thawed cgroup")
}

func TestNoPauseIsMadeThatWouldOutlastItsLimit(t *testing.T) {
	p := startBusyPod(t, 2, "--freeze-limit=1us")
	_, err := p.Snapshot("refused", p.volume, "required")
	h.RequireCode(t, err, codes.InvalidArgument, "in 1 files) takes")
	require.ErrorContains(t, err, "a pause may last 1µs, so none was made: raise --freeze-limit")

	_, err = p.Snapshot("torn", p.volume, "preferred")
	require.NoError(t, err)
}

func TestAWriterOutsideThePodIsNoticed(t *testing.T) {
	p := startBusyPod(t, 2, "--freeze-limit=1h")
	stop := make(chan struct{})
	defer close(stop)
	outsider, err := os.OpenFile(filepath.Join(p.target, "large"), os.O_WRONLY, 0)
	require.NoError(t, err)
	go func() {
		defer outsider.Close()
		for tick := time.Tick(100 * time.Microsecond); ; <-tick {
			select {
			case <-stop:
				return
			default:
				_, _ = outsider.WriteAt([]byte{2}, 0)
			}
		}
	}()

	// On a busy machine the outsider may get no turn in a pause, and then the snapshot is rightly taken.
	h.Eventually(t, func(c *assert.CollectT) {
		p.taken++
		_, err := p.Snapshot(fmt.Sprint("s", p.taken), p.volume, "required")
		assert.ErrorContains(c, err, `"large" in volume v was changed by a process that is not in the volume's pods`)
	})
	p.awaitThaw()
}

func TestABlockVolumeIsTakenAtOneInstant(t *testing.T) {
	cgroups := h.NewCgroups(t, 2)
	p := &busyPod{t: t, Driver: startDriver(t, "ext4", cgroups.Flag()), PodCgroup: cgroups.Pod()}
	const size = 32 * h.MiB
	v := p.Create("v", h.Kind{Block: true}, size)
	device := p.Publish(v, p.Mounting)
	// Each number goes to the device's start, and then to its end. Neither is synced.
	p.run(p.Command("perl", "-e", `open D, "+<", $ARGV[0] or die; while (++$n) {
		for $at (0, $ARGV[1]) { sysseek D, $at, 0; syswrite D, pack("Q<", $n) } select undef, undef, undef, 0.0002 }`, device, fmt.Sprint(size-8)))
	ends := func(path string) (first, second uint64) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[size-8:])
	}

	for round := range rounds() {
		var written uint64
		require.Eventually(t, func() bool { _, written = ends(device); return written > 0 }, h.Patience, time.Millisecond)
		clone := p.Create(fmt.Sprint("clone", round), v.Kind, size, v.AsSource())
		target := p.Publish(clone)
		first, second := ends(target)
		require.GreaterOrEqual(t, second, written)
		require.LessOrEqual(t, first-second, uint64(1))
		p.Unpublish(clone, target)
	}
	p.End()
	p.Unpublish(v, device)
}

func isFrozen(t require.TestingT, target string) bool {
	// Freezing fails only if it is frozen already.
	if _, err := h.Output(h.Command("fsfreeze", "--freeze", target)); err != nil {
		require.ErrorContains(t, err, "busy")
		return true
	}
	require.NoError(t, h.Command("fsfreeze", "--unfreeze", target).Run())
	return false
}

func TestAnImageIsNeverLeftFrozen(t *testing.T) {
	cgroups := h.NewCgroups(t, 2)
	p := &busyPod{t: t, cgroups: cgroups, Driver: startDriver(t, "ext4", cgroups.Flag(), "--freeze-limit=1h"), PodCgroup: cgroups.Pod()}
	// The image is grouped with a directory, whose pod's pause shows when the freeze begins.
	p.volume = p.Create("v", h.Kind{}, volumeSize)
	p.Publish(p.volume, p.Mounting)
	p.image = p.Create("image", h.Image("ext4"), 128*h.MiB)
	target := p.Publish(p.image, p.Mounting)
	require.NoError(t, os.WriteFile(filepath.Join(target, "large"), bytes.Repeat([]byte{1}, int(64*h.MiB)), 0o600))

	h.Run(t, "mount", "-o", "remount,bind,strictatime", target)

	for _, guardDiesToo := range []bool{false, true} {
		guard, outcome := p.catchPause()
		h.Eventually(t, func(c *assert.CollectT) { assert.True(c, seemsFrozen(target)) })
		if guardDiesToo {
			require.NoError(t, unix.Kill(guard, unix.SIGKILL))
		}
		p.Kill()
		require.Error(t, <-outcome)

		p.awaitGuardsEnd()
		// A failure here must not skip the restart, which thaws.
		assert.Equal(t, guardDiesToo, isFrozen(t, target))
		p.Restart()
		require.False(t, isFrozen(t, target))
	}
	p.Unpublish(p.image, target)
}

// seemsFrozen disturbs no freeze that is under way: a frozen filesystem skips the update of an access time.
func seemsFrozen(dir string) bool {
	var before, after unix.Stat_t
	_ = unix.Stat(dir, &before)
	time.Sleep(20 * time.Millisecond) // The kernel's clock must tick.
	_, _ = os.ReadDir(dir)
	_ = unix.Stat(dir, &after)
	return before.Atim == after.Atim
}

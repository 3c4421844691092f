package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/google/uuid"
	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Cgroups is a subtree of the machine's cgroups that stands for a node's whole tree.
type Cgroups struct {
	// Root is laid out as /sys/fs/cgroup is, under that version.
	Root string

	t   testing.TB
	top string
}

// NewCgroups makes a tree of version 1 or 2. It skips the test on a machine that does not mount that version.
func NewCgroups(t testing.TB, version int) *Cgroups {
	t.Helper()
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		isFreezer := m.FSType == "cgroup" && slices.Contains(strings.Split(m.VFSOptions, ","), "freezer")
		wanted := map[int]bool{1: isFreezer, 2: m.FSType == "cgroup2"}[version]
		return !wanted, wanted
	})
	require.NoError(t, err)
	if len(mounts) == 0 {
		t.Skipf("This machine mounts no freezer of cgroup v%d.", version)
	}

	c := &Cgroups{t: t}
	c.top, err = os.MkdirTemp(mounts[0].Mountpoint, "localpath-test.") //nolint:usetesting // It is a cgroup.
	require.NoError(t, err)
	t.Cleanup(func() { removeCgroup(t, c.top) })

	c.Root = c.top
	if version == 1 {
		c.Root = TempDir(t)
		freezer := filepath.Join(c.Root, "freezer")
		require.NoError(t, os.Mkdir(freezer, 0o700))
		require.NoError(t, unix.Mount(c.top, freezer, "", unix.MS_BIND, ""))
		t.Cleanup(func() { _ = unix.Unmount(freezer, unix.MNT_DETACH) })
	}
	return c
}

// Flag gives a driver this tree.
func (c *Cgroups) Flag() string { return "--cgroup-root=" + c.Root }

// Guards returns the processes that have moved to the top of the tree.
func (c *Cgroups) Guards() []int { return processesIn(c.top) }

func processesIn(cgroup string) (pids []int) {
	text, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

// removeCgroup ends the processes in a test's own cgroup, and those below it.
func removeCgroup(t testing.TB, cgroup string) {
	t.Helper()
	entries, err := os.ReadDir(cgroup)
	if err != nil {
		return
	}
	// Under v1 a frozen process cannot be killed.
	if _, err := os.Stat(filepath.Join(cgroup, "freezer.state")); err == nil {
		require.NoError(t, os.WriteFile(filepath.Join(cgroup, "freezer.state"), []byte("THAWED"), 0))
	}
	for _, entry := range entries {
		if entry.IsDir() {
			removeCgroup(t, filepath.Join(cgroup, entry.Name()))
		}
	}

	Eventually(t, func(c *assert.CollectT) {
		for _, pid := range processesIn(cgroup) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		assert.NoError(c, unix.Rmdir(cgroup))
	})
}

// PodCgroup holds the processes of what stands for a pod.
type PodCgroup struct {
	UID string

	t   testing.TB
	dir string
}

// Pod makes a pod's cgroup as kubelet's cgroupfs driver names it.
func (c *Cgroups) Pod() *PodCgroup {
	uid := uuid.NewString()
	return c.pod(uid, "kubepods/burstable/pod"+uid)
}

// SystemdPod makes a pod's cgroup as kubelet's systemd driver names it.
func (c *Cgroups) SystemdPod() *PodCgroup {
	uid := uuid.NewString()
	return c.pod(uid, "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"+strings.ReplaceAll(uid, "-", "_")+".slice")
}

func (c *Cgroups) pod(uid, path string) *PodCgroup {
	c.t.Helper()
	p := &PodCgroup{UID: uid, t: c.t, dir: filepath.Join(c.top, path)}
	require.NoError(c.t, os.MkdirAll(filepath.Join(p.dir, "container"), 0o755))
	return p
}

// Mounting is a change to a request, which makes it this pod's.
func (p *PodCgroup) Mounting(request *csi.NodePublishVolumeRequest) {
	request.VolumeContext["csi.storage.k8s.io/pod.uid"] = p.UID
}

// Command returns a command that runs in the pod.
func (p *PodCgroup) Command(name string, args ...string) *exec.Cmd {
	procs := filepath.Join(p.dir, "container", "cgroup.procs")
	return Command("sh", append([]string{"-c", `echo $$ >"$0" && exec "$@"`, procs, name}, args...)...)
}

// End kills the pod's processes.
func (p *PodCgroup) End() { removeCgroup(p.t, p.dir) }

// StopProcesses sends SIGSTOP to the pod's processes.
func (p *PodCgroup) StopProcesses() {
	for _, pid := range processesIn(filepath.Join(p.dir, "container")) {
		_ = unix.Kill(pid, unix.SIGSTOP) // It may have ended.
	}
}

// Freeze freezes a pod under cgroup v2 until thaw is called.
func (p *PodCgroup) Freeze() (thaw func()) {
	set := func(value string) {
		require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, "cgroup.freeze"), []byte(value), 0))
	}
	set("1")
	Eventually(p.t, func(c *assert.CollectT) {
		events, _ := os.ReadFile(filepath.Join(p.dir, "cgroup.events"))
		assert.Contains(c, string(events), "frozen 1")
	})
	return func() { set("0") }
}

// IsPaused reports whether the pod has been told to freeze.
func (p *PodCgroup) IsPaused() bool {
	v1, _ := os.ReadFile(filepath.Join(p.dir, "freezer.self_freezing"))
	v2, _ := os.ReadFile(filepath.Join(p.dir, "cgroup.freeze"))
	require.NotEmpty(p.t, string(v1)+string(v2))
	return string(v1)+string(v2) == "1\n"
}

// Holds reports whether a command has entered the pod.
func (p *PodCgroup) Holds(cmd *exec.Cmd) bool {
	return slices.Contains(processesIn(filepath.Join(p.dir, "container")), cmd.Process.Pid)
}

package pause

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

// freezer is how one version of cgroups is frozen.
type freezer struct {
	control, frozen, thawed string
	// state is the file that holds isFrozen once every process has stopped.
	state, isFrozen string
	// own holds 1 if the cgroup itself has been told to freeze.
	own string
}

var (
	freezerV1 = freezer{
		control: "freezer.state", frozen: "FROZEN", thawed: "THAWED",
		state: "freezer.state", isFrozen: "FROZEN", own: "freezer.self_freezing",
	}
	freezerV2 = freezer{
		control: "cgroup.freeze", frozen: "1", thawed: "0",
		state: "cgroup.events", isFrozen: "frozen 1", own: "cgroup.freeze",
	}
)

const freezePoll = 200 * time.Microsecond

func (c Cgroup) freezer() freezer {
	if magicOf(string(c)) == unix.CGROUP_SUPER_MAGIC {
		return freezerV1
	}
	return freezerV2
}

// magicOf returns the kind of a path's filesystem, or 0.
func magicOf(path string) disk.Type {
	magic, _ := disk.TypeOf(path)
	return magic
}

func (c Cgroup) holds(file, text string) (bool, error) {
	contents, err := os.ReadFile(filepath.Join(string(c), file))
	return strings.Contains(string(contents), text), err
}

func (c Cgroup) write(file, text string) error {
	control, err := os.OpenFile(filepath.Join(string(c), file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = control.WriteString(text)
	return errors.Join(err, control.Close())
}

// checkThawed refuses a cgroup whose thaw is somebody else's business.
func (c Cgroup) checkThawed() error {
	frozen, err := c.holds(c.freezer().own, "1")
	if frozen {
		return fmt.Errorf("something else has frozen %s", c)
	}
	return err
}

func (c Cgroup) freeze() error { return c.write(c.freezer().control, c.freezer().frozen) }

// awaitFrozen waits for the system calls in flight, such as a write, to end.
func (c Cgroup) awaitFrozen(ctx context.Context) error {
	f := c.freezer()
	for ctx.Err() == nil {
		frozen, err := c.holds(f.state, f.isFrozen)
		if frozen || err != nil {
			return err
		}
		if err := c.checkNotThawed(); err != nil {
			return err
		}
		time.Sleep(freezePoll)
	}
	return ctx.Err()
}

// checkNotThawed notices a pause that systemd, the runtime or a person has ended.
func (c Cgroup) checkNotThawed() error {
	frozen, err := c.holds(c.freezer().own, "1")
	if err == nil && !frozen {
		return fmt.Errorf("something else has thawed %s", c)
	}
	return err
}

func (c Cgroup) thaw() error {
	if err := c.write(c.freezer().control, c.freezer().thawed); !isGone(err) {
		return err
	}
	return nil
}

// processes returns the directories in /proc of all that is in a cgroup or below it. What cannot be read has ended.
func (c Cgroup) processes() (found []string) {
	ids, _ := os.ReadFile(filepath.Join(string(c), "cgroup.procs"))
	for id := range strings.FieldsSeq(string(ids)) {
		found = append(found, "/proc/"+id)
	}
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if entry.IsDir() {
			found = append(found, Cgroup(filepath.Join(string(c), entry.Name())).processes()...)
		}
	}
	return found
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// hierarchiesIn returns the root itself if it is a hierarchy, and otherwise those that are mounted in it.
func hierarchiesIn(root string) ([]Cgroup, error) {
	isHierarchy := func(path string) bool {
		return magicOf(path) == unix.CGROUP_SUPER_MAGIC || magicOf(path) == unix.CGROUP2_SUPER_MAGIC
	}
	if isHierarchy(root) {
		return []Cgroup{Cgroup(root)}, nil
	}

	entries, err := os.ReadDir(root)
	var found []Cgroup
	for _, entry := range entries {
		path := filepath.Join(root, entry.Name())
		if entry.IsDir() && isHierarchy(path) {
			found = append(found, Cgroup(path))
		}
	}
	return found, err
}

// guardCgroup is for a hierarchy whose top takes no processes, as on a node that is itself a container.
const guardCgroup = "localpath-pause-guard"

// leaveForTop moves this process out of its container, whose processes the runtime finds and kills by cgroup.
func leaveForTop(root string) error {
	hierarchies, err := hierarchiesIn(root)
	if err != nil {
		return err
	}

	// The thread stays locked, since it may be in another namespace from here on.
	runtime.LockOSThread()
	joinHostCgroupNamespace()

	pid := strconv.Itoa(os.Getpid())
	for _, top := range hierarchies {
		err := top.write("cgroup.procs", pid)
		if errors.Is(err, unix.EBUSY) {
			own := filepath.Join(string(top), guardCgroup)
			err = errors.Join(os.MkdirAll(own, 0o755), Cgroup(own).write("cgroup.procs", pid))
		}
		if err != nil {
			return fmt.Errorf("leave the driver's cgroup: %w", err)
		}
	}
	return nil
}

// joinHostCgroupNamespace is for a runtime, such as Docker, that gives even a privileged container a cgroup namespace of
// its own. No process can move itself out of one. If this fails, so does the move, and says why.
func joinHostCgroupNamespace() {
	host, err := os.Open("/proc/1/ns/cgroup")
	if err != nil {
		return
	}
	defer host.Close()
	_ = unix.Setns(int(host.Fd()), unix.CLONE_NEWCGROUP)
}

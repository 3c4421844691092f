package pause

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
)

func (p *Pauser) pausesDir() string { return filepath.Join(p.StateDir, "pauses") }

func (p *Pauser) stopsDir() string { return filepath.Join(p.StateDir, "stops") }

func (p *Pauser) fencesDir() string { return filepath.Join(p.StateDir, "fences") }

func isNoted(dir string, cgroup Cgroup) bool {
	notes, _ := readNotes(dir) // The lease guard soon renews a fence that is thawed by mistake.
	return slices.ContainsFunc(notes, func(n note) bool { return slices.Contains(n.Cgroups, cgroup) })
}

// thaw is the one way to end a pause or a stop. It leaves a fenced pod frozen.
func (p *Pauser) thaw(cgroups ...Cgroup) (err error) {
	for _, cgroup := range cgroups {
		if !isNoted(p.fencesDir(), cgroup) {
			err = errors.Join(err, cgroup.thaw())
		}
	}
	return err
}

// note is a pause, a stop or a fence, as it has been left on disk.
type note struct {
	plan

	path    string
	written time.Time
}

func readNotes(dir string) (notes []note, err error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		n := note{path: filepath.Join(dir, file.Name())}
		text, readErr := os.ReadFile(n.path)
		info, statErr := file.Info()
		if cmp.Or(readErr, statErr) != nil {
			err = errors.Join(err, readErr, statErr)
			continue
		}
		// Nothing was frozen after a note that was not written whole.
		_ = json.Unmarshal(text, &n.plan)
		n.written = info.ModTime()
		notes = append(notes, n)
	}
	return notes, err
}

// Recover ends the pauses of cgroups that an earlier driver has noted, and takes over its stops.
// Filesystems are noted in their pools.
func (p *Pauser) Recover() error {
	notes, err := readNotes(p.pausesDir())
	for _, n := range notes {
		thawErr := p.thaw(n.Cgroups...)
		if thawErr == nil {
			thawErr = os.Remove(n.path)
		}
		err = errors.Join(err, thawErr)
	}
	return errors.Join(err, p.loadStops())
}

// Thaw is for a node whose driver stays away. It ends every stop, and every pause that is past its limit,
// and returns what it has thawed. CgroupRoot need not be where the driver had it.
func (p *Pauser) Thaw() (thawed []string, err error) {
	pauses, pausesErr := readNotes(p.pausesDir())
	stops, stopsErr := readNotes(p.stopsDir())
	err = errors.Join(pausesErr, stopsErr)
	for _, n := range slices.Concat(pauses, stops) {
		// A guard may still hold this one, for a copy that is being made.
		time.Sleep(min(time.Until(n.written.Add(n.Limit)), n.Limit))

		var failure error
		for _, mount := range n.Mounts {
			failure = errors.Join(failure, thawMount(mount))
			thawed = append(thawed, "the filesystem at "+mount)
		}
		for _, noted := range n.Cgroups {
			cgroup := Cgroup(filepath.Join(p.CgroupRoot, strings.TrimPrefix(string(noted), n.CgroupRoot)))
			if _, err := os.Stat(string(cgroup)); err == nil {
				failure = errors.Join(failure, p.thaw(cgroup))
				thawed = append(thawed, cgroup.String())
			}
		}
		// The note stays, for the driver to see that all is thawed from where it stands.
		err = errors.Join(err, failure)
	}
	return thawed, err
}

func thawMount(path string) error {
	isMount, err := mountinfo.Mounted(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !isMount) {
		return nil
	}
	mount, err := os.Open(path)
	if err != nil {
		return err
	}
	defer mount.Close()
	return ThawFilesystem(int(mount.Fd()))
}

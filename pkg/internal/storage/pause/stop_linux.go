package pause

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A stop freezes pods until it is ended. Unlike a pause it has no limit and no guard, and it outlives the driver.

// Stop freezes the pods with these UIDs, under a name that is fit for a file. It reports whether it has found any.
func (p *Pauser) Stop(ctx context.Context, name string, podUIDs []string) (bool, error) {
	cgroups, err := p.Find(podUIDs)
	if err != nil || len(cgroups) == 0 {
		return false, err
	}
	unlock, err := p.cgroups.LockAll(ctx, cgroups)
	if err != nil {
		return false, err
	}
	defer unlock()

	all := slices.Concat(cgroups, p.stoppedAs(name))
	slices.Sort(all)
	all = slices.Compact(all)
	if err := p.writeLastingNote(p.stopsDir(), name, all); err != nil {
		return false, err
	}
	p.setStop(name, all)
	for _, cgroup := range cgroups {
		if err := cgroup.freeze(); err != nil && !isGone(err) {
			return true, err
		}
	}
	return true, nil
}

// writeLastingNote may replace one whose pods are frozen, so it is never seen in part. A reboot thaws all, so nothing is synced.
func (p *Pauser) writeLastingNote(dir, name string, cgroups []Cgroup) error {
	note, err := json.Marshal(plan{CgroupRoot: p.CgroupRoot, Cgroups: cgroups})
	if err != nil {
		return err
	}
	draft := dir + "-" + name
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(draft, note, 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(dir, name))
}

// Resume ends a stop. A pod that is stopped under another name too stays frozen.
func (p *Pauser) Resume(ctx context.Context, name string) error {
	cgroups := p.stoppedAs(name)
	unlock, err := p.cgroups.LockAll(ctx, cgroups)
	if err != nil {
		return err
	}
	defer unlock()

	p.setStop(name, nil)
	if err := p.thaw(slices.DeleteFunc(slices.Clone(cgroups), p.isStopped)...); err != nil {
		p.setStop(name, cgroups)
		return err
	}
	return os.RemoveAll(filepath.Join(p.stopsDir(), name))
}

// HasLapsed reports whether a stop holds nothing any more, or is in the way of its pod's end.
// Under cgroups v1 a frozen process does not die even of SIGKILL.
func (p *Pauser) HasLapsed(name string) bool {
	var processes []string
	for _, cgroup := range p.stoppedAs(name) {
		if isFrozen, _ := cgroup.holds(cgroup.freezer().own, "1"); isFrozen {
			processes = append(processes, cgroup.processes()...)
		}
	}
	return len(processes) == 0 || slices.ContainsFunc(processes, isBeingKilled)
}

// LetDie thaws, for a moment, the stopped cgroups in which a process cannot die. The stop goes on.
func (p *Pauser) LetDie(ctx context.Context, name string) (err error) {
	for _, cgroup := range p.stoppedAs(name) {
		if !cgroup.isStuckDying() || isNoted(p.fencesDir(), cgroup) {
			continue
		}
		unlock, lockErr := p.cgroups.Lock(ctx, cgroup)
		if lockErr != nil {
			return lockErr
		}
		err = errors.Join(err, cgroup.thawWhileDying())
		if freezeErr := cgroup.freeze(); !isGone(freezeErr) {
			err = errors.Join(err, freezeErr)
		}
		unlock()
	}
	return err
}

func (c Cgroup) isStuckDying() bool {
	return c.freezer() == freezerV1 && slices.ContainsFunc(c.processes(), isBeingKilled)
}

func (c Cgroup) thawWhileDying() error {
	const longestThaw = 100 * time.Millisecond
	err := c.thaw()
	for end := time.Now().Add(longestThaw); c.isStuckDying() && time.Now().Before(end); {
		time.Sleep(freezePoll)
	}
	return err
}

var pendingSignals = regexp.MustCompile(`(?m)^ShdPnd:\s*([0-9a-f]+)$`)

func isBeingKilled(process string) bool {
	status, _ := os.ReadFile(filepath.Join(process, "status"))
	line := pendingSignals.FindSubmatch(status)
	if line == nil {
		return false
	}
	pending, _ := strconv.ParseUint(string(line[1]), 16, 64)
	return pending&(1<<(unix.SIGKILL-1)) != 0
}

func (p *Pauser) stoppedAs(name string) []Cgroup {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stops[name]
}

func (p *Pauser) setStop(name string, cgroups []Cgroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stops == nil {
		p.stops = map[string][]Cgroup{}
	}
	p.stops[name] = cgroups
	if cgroups == nil {
		delete(p.stops, name)
	}
}

func (p *Pauser) isStopped(cgroup Cgroup) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cgroups := range p.stops {
		if slices.Contains(cgroups, cgroup) {
			return true
		}
	}
	return false
}

func (p *Pauser) loadStops() error {
	notes, err := readNotes(p.stopsDir())
	for _, note := range notes {
		p.setStop(filepath.Base(note.path), append([]Cgroup{}, note.Cgroups...))
	}
	return err
}

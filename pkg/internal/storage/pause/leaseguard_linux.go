package pause

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	if len(os.Args) == 3 && os.Args[0] == leaseGuardName {
		g := &leaseGuard{pauser: &Pauser{CgroupRoot: os.Args[1], StateDir: os.Args[2], Limit: time.Second}, watched: map[string]*watched{}}
		g.run()
		os.Exit(0)
	}
}

const (
	// A fence is renewed this often, in case something has thawed it.
	fenceInterval = 100 * time.Millisecond
	// Its pods' cgroups are looked for this often, since a pod with no cgroup of its own gets one with each container.
	findInterval = time.Second
)

// leaseGuard is the process that fences pods at their deadlines. It ends when it has none left.
type leaseGuard struct {
	pauser  *Pauser
	watched map[string]*watched
}

type watched struct {
	Deadline

	// frozen is empty unless the pods are fenced.
	frozen  []Cgroup
	foundAt time.Time
}

func (g *leaseGuard) run() {
	signal.Ignore(unix.SIGPIPE, unix.SIGTERM, unix.SIGHUP, unix.SIGINT)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0) // Without the right to this, it is as safe as the driver.
	problem := leaveForTop(g.pauser.CgroupRoot)
	socketPath := filepath.Join(g.pauser.StateDir, leaseSocket)
	own, statErr := os.Stat(socketPath)
	inherited, err := net.FileListener(os.NewFile(firstFilesystem, leaseSocket))
	listener, isUnix := inherited.(*net.UnixListener)
	if errors.Join(statErr, err) != nil || !isUnix {
		return
	}

	fences, _ := readNotes(g.pauser.fencesDir()) // What cannot be read is found again by its pods.
	for _, fence := range fences {
		g.watched[filepath.Base(fence.path)] = &watched{frozen: fence.Cgroups}
	}
	for rest := answerTime; ; {
		_ = listener.SetDeadline(time.Now().Add(rest))
		driver, acceptErr := listener.Accept()
		if now, err := os.Stat(socketPath); errors.Is(err, os.ErrNotExist) || (err == nil && !os.SameFile(own, now)) {
			return
		}
		if acceptErr == nil {
			g.hear(driver, problem)
		}
		if rest = g.enforce(); len(g.watched) == 0 || problem != nil {
			return
		}
	}
}

// hear takes the deadlines, and answers once it has acted on them.
func (g *leaseGuard) hear(driver net.Conn, problem error) {
	defer driver.Close()
	_ = driver.SetDeadline(time.Now().Add(time.Second / 2))
	var all []Deadline
	if json.NewDecoder(driver).Decode(&all) != nil {
		return
	}

	next := map[string]*watched{}
	for _, deadline := range all {
		w := g.watched[deadline.Name]
		if w == nil {
			w = &watched{}
		}
		if w.Term == deadline.Term {
			deadline.Until = max(deadline.Until, w.Until)
		}
		if deadline.Pods == nil {
			deadline.Pods = w.Pods
		}
		w.Deadline, next[deadline.Name] = deadline, w
	}
	for name, w := range g.watched {
		if next[name] == nil {
			g.lift(name, w)
		}
	}
	g.watched = next
	g.enforce()

	var answer string
	if problem != nil {
		answer = problem.Error()
	}
	_ = driver.SetDeadline(time.Now().Add(time.Second / 2))
	_ = json.NewEncoder(driver).Encode(answer) //nolint:errchkjson // A driver that hears nothing starts another guard.
}

// enforce returns how soon it must be called again.
func (g *leaseGuard) enforce() (rest time.Duration) {
	rest = time.Second
	for name, w := range g.watched {
		left := w.Until - Uptime()
		if left > 0 {
			g.lift(name, w)
			rest = min(rest, left)
			continue
		}
		g.fence(name, w)
		rest = min(rest, fenceInterval)
	}
	return rest
}

// fence goes on after any failure, and is called again soon.
func (g *leaseGuard) fence(name string, w *watched) {
	if time.Since(w.foundAt) > findInterval {
		found, _ := g.pauser.Find(w.Pods)
		w.foundAt = time.Now()
		found = slices.DeleteFunc(found, func(cgroup Cgroup) bool { return slices.Contains(w.frozen, cgroup) })
		if len(found) > 0 {
			w.frozen = append(w.frozen, found...)
			for _, cgroup := range found {
				_ = cgroup.freeze() // The note may have to wait for a disk.
			}
			_ = g.pauser.writeLastingNote(g.pauser.fencesDir(), name, w.frozen)
		}
	}

	for _, cgroup := range w.frozen {
		if cgroup.isStuckDying() {
			cgroup.killAll()
		}
		_ = cgroup.freeze()
	}
}

// killAll ends the processes of a cgroup of version 1, which do not die while they are frozen. None of them runs again.
func (c Cgroup) killAll() {
	for _, process := range c.processes() {
		pid, _ := strconv.Atoi(filepath.Base(process))
		if pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL) // It may have ended.
		}
	}
	_ = c.thawWhileDying()
}

// lift leaves a pod frozen that another fence or a stop holds.
func (g *leaseGuard) lift(name string, w *watched) {
	frozen := w.frozen
	w.frozen, w.foundAt = nil, time.Time{}
	if len(frozen) == 0 {
		return
	}
	_ = os.Remove(filepath.Join(g.pauser.fencesDir(), name))
	for _, cgroup := range frozen {
		if !isNoted(g.pauser.stopsDir(), cgroup) {
			_ = g.pauser.thaw(cgroup) // Only a cgroup that is gone refuses.
		}
	}
}

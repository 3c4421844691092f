// Package pause holds a volume's writers still for a moment: pods by the cgroup freezer, and images by freezing their
// filesystems. The writers cannot notice either, but by the clock. Harm tells of the one exception.
//
// Nothing may stay paused, whatever becomes of the driver. So each pause is made and ended by a guard, a process of its
// own that has left the driver's cgroups. It ends the pause when the driver says so, when the driver dies, or at the limit.
// If the guard dies the driver ends the pause, and if both do, the next driver finds a note of it.
package pause

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
)

var (
	// ErrLimit is a pause that was ended by its limit.
	ErrLimit = errors.New("the pause has reached its limit")
	// ErrGone is a cgroup that was removed before it could be frozen.
	ErrGone = errors.New("a container has ended")
	// ErrFailed is a pause that could not be made, or did not hold.
	ErrFailed = errors.New("the pause failed")
)

// Cgroup is the directory of a cgroup that has a freezer.
type Cgroup string

func (c Cgroup) String() string { return "cgroup " + string(c) }

// Pauser makes a node's pauses.
type Pauser struct {
	// CgroupRoot is where the host's cgroups are mounted. With none, no pod is paused.
	CgroupRoot string
	// StateDir holds a note of each running pause, and of each stop.
	StateDir string
	// Limit is the longest that a pause lasts. With 0 there are none.
	Limit time.Duration

	// Two pauses of one cgroup take turns, or the first to end would end both.
	cgroups lock.Set[Cgroup]

	mu sync.Mutex
	// stops has the cgroups that are frozen with no limit, by the name that they were stopped under.
	stops map[string][]Cgroup
}

// Stops returns the names of the stops that are in force.
func (p *Pauser) Stops() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.stops))
}

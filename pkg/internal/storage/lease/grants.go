package lease

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
)

// Grants are the leases that a node's standbys give, by the standbys' ids. Only a new term or a new state is written to disk.
type Grants struct {
	stateDir string

	mu       sync.Mutex
	grantors map[string]Grantor
}

// NewGrants touches no disk.
func NewGrants(stateDir string) *Grants {
	return &Grants{stateDir: stateDir, grantors: map[string]Grantor{}}
}

func (g *Grants) dir() string { return filepath.Join(g.stateDir, "leases", "granted") }

func (g *Grants) pathOf(follower string) string {
	return filepath.Join(g.dir(), filepath.Base(follower)+noteSuffix)
}

// Change gives a standby another grantor, durably, and returns it. With an error nothing has changed.
func (g *Grants) Change(follower string, change func(g Grantor, now time.Duration) Grantor) (Grantor, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before, isLoaded := g.grantors[follower]
	if !isLoaded {
		grant, err := durable.Load[Grant](g.pathOf(follower))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Grantor{}, err
		}
		before = Grantor{Grant: grant, Heard: pause.Uptime()}
		g.grantors[follower] = before
	}

	next := change(before, pause.Uptime())
	if next.Grant != before.Grant {
		if err := makeDir(g.stateDir, g.dir()); err != nil {
			return Grantor{}, err
		}
		if err := durable.Save(g.pathOf(follower), next.Grant); err != nil {
			return Grantor{}, err
		}
	}
	g.grantors[follower] = next
	return next, nil
}

// Forget is for a standby that has been promoted or discarded.
func (g *Grants) Forget(follower string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.grantors, follower)
	return durable.Remove(g.pathOf(follower))
}

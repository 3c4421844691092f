package lease

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const noteSuffix = ".json"

func holdsDir(stateDir string) string { return filepath.Join(stateDir, "leases", "held") }

// Holds are the leases of a node's volumes. It keeps them on disk, and has the guard freeze the pods of one that ends.
type Holds struct {
	pauser *pause.Pauser
	// podsOf returns the UIDs of a volume's pods, or nil if the volume is not known yet.
	podsOf func(volume.ID) []string

	mu      sync.Mutex
	holders map[volume.ID]Holder
}

// LoadHolds reads which volumes are armed. None of them has a lease until its standby answers.
func LoadHolds(pauser *pause.Pauser, podsOf func(volume.ID) []string) (*Holds, error) {
	h := &Holds{pauser: pauser, podsOf: podsOf, holders: map[volume.ID]Holder{}}
	files, err := os.ReadDir(holdsDir(pauser.StateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		name, isNote := strings.CutSuffix(file.Name(), noteSuffix)
		if !isNote {
			continue
		}
		hold, err := durable.Load[Hold](h.pathOf(volume.ID(name)))
		if err != nil {
			// No standby knows this term, so only the API can disarm the volume.
			hold = Hold{Term: -1}
		}
		h.holders[volume.ID(name)] = Holder{Hold: hold}
	}
	return h, nil
}

func (h *Holds) pathOf(id volume.ID) string {
	return filepath.Join(holdsDir(h.pauser.StateDir), string(id)+noteSuffix)
}

// Obstacle says why no volume can be armed on this node, or is "".
func (h *Holds) Obstacle() string { return h.pauser.Obstacle() }

// Of returns a volume's holder.
func (h *Holds) Of(id volume.ID) Holder {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.holders[id]
}

// Armed returns the volumes that need a lease.
func (h *Holds) Armed() []volume.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.holders))
}

// Change gives a volume another holder, and reports whether that has another Hold. The guard learns of a mere renewal at the next Guard.
func (h *Holds) Change(id volume.ID, change func(Holder) Holder) (isNews bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.holders[id]
	next := change(before)
	switch {
	case next.Hold == before.Hold && next.IsArmed():
		h.holders[id] = next
		return false, nil
	case next.Hold == before.Hold:
		return false, nil
	case !next.IsArmed():
		return true, h.disarmLocked(id)
	}

	if err := h.armLocked(id, next); err != nil {
		return false, errors.Join(err, h.disarmLocked(id))
	}
	return true, nil
}

func (h *Holds) armLocked(id volume.ID, holder Holder) error {
	if err := makeDir(h.pauser.StateDir, holdsDir(h.pauser.StateDir)); err != nil {
		return err
	}
	if err := durable.Save(h.pathOf(id), holder.Hold); err != nil {
		return err
	}
	h.holders[id] = holder
	return h.guardLocked()
}

// disarmLocked syncs nothing. A note that a crash brings back only has the volume wait for its standby or the API.
func (h *Holds) disarmLocked(id volume.ID) error {
	delete(h.holders, id)
	return errors.Join(h.guardLocked(), durable.Remove(h.pathOf(id)))
}

func makeDir(stateDir, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(filepath.Dir(dir)), durable.SyncDir(stateDir))
}

// Guard gives the guard the present deadlines and pods, and starts it again if it has died.
func (h *Holds) Guard() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	// Review removes the notes from another process.
	maps.DeleteFunc(h.holders, func(id volume.ID, _ Holder) bool {
		_, err := os.Stat(h.pathOf(id))
		return errors.Is(err, fs.ErrNotExist)
	})
	return h.guardLocked()
}

func (h *Holds) guardLocked() error {
	var all []pause.Deadline
	for id, holder := range h.holders {
		all = append(all, pause.Deadline{Name: string(id), Term: int64(holder.Term), Until: holder.Until, Pods: h.podsOf(id)})
	}
	return h.pauser.SetDeadlines(all)
}

// Review returns the armed volumes of a node. It disarms them on an admin's word that no standby has taken over.
func Review(pauser *pause.Pauser, disarms bool) ([]volume.ID, error) {
	h, err := LoadHolds(pauser, nil)
	if err != nil {
		return nil, err
	}
	if !disarms {
		return h.Armed(), nil
	}
	if err := os.RemoveAll(holdsDir(pauser.StateDir)); err != nil {
		return nil, err
	}
	return h.Armed(), pauser.SetDeadlines(nil)
}

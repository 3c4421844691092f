// Package state keeps what a node remembers outside its pools: its id, and enough of each pool to notice its absence.
// It writes only in the state directory.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Pool is what is remembered of a pool.
type Pool struct {
	Name string `json:"name"`
	Path string `json:"path"`
	UUID string `json:"uuid"`
	// Held is set before the pool's first volume is made, and stays set.
	Held bool `json:"held,omitempty"`
}

// Filesystem is where a pool was last served from.
type Filesystem struct {
	PoolUUID   string `json:"poolUUID"`
	Identity   string `json:"identity"`
	MountPoint string `json:"mountPoint,omitempty"`
}

type file struct {
	ID          string       `json:"id"`
	BoundTo     string       `json:"boundTo,omitempty"`
	Pools       []Pool       `json:"pools,omitempty"`
	Filesystems []Filesystem `json:"filesystems,omitempty"`
	// Config is the last good configuration, for a start without the API server.
	Config []volume.PoolConfig `json:"config,omitempty"`
}

// State is the node's identity and its memory of its pools. All of it can be rebuilt from the pools.
type State struct {
	dir string
	// writing is held across a write. Readers never take it, so they never wait for the disk.
	writing sync.Mutex
	file    atomic.Pointer[file]
}

// Load reads the state directory, which is made if it is missing.
func Load(dir string) (*State, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}

	s := &State{dir: dir}
	stored, err := durable.Load[file](s.path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; if the file is damaged, make sure that every pool's disk is mounted and remove it", err)
	}
	s.file.Store(&stored)
	return s, nil
}

// Dir returns the state directory.
func (s *State) Dir() string { return s.dir }

func (s *State) path() string { return filepath.Join(s.dir, "node.json") }

// update writes nothing if nothing changes, since the disk may be full. It may call change twice.
func (s *State) update(change func(*file)) error {
	if s.changed(change) == nil {
		return nil
	}

	s.writing.Lock()
	defer s.writing.Unlock()

	next := s.changed(change)
	if next == nil {
		return nil
	}
	if err := durable.Save(s.path(), *next); err != nil {
		return err
	}
	s.file.Store(next)
	return nil
}

// changed returns a changed copy of the file, or nil if there is no change.
func (s *State) changed(change func(*file)) *file {
	now := s.file.Load()
	next := *now
	next.Pools = slices.Clone(now.Pools)
	next.Filesystems = slices.Clone(now.Filesystems)

	change(&next)
	if reflect.DeepEqual(&next, now) {
		return nil
	}

	next.Filesystems = slices.DeleteFunc(next.Filesystems, func(f Filesystem) bool {
		return !slices.ContainsFunc(next.Pools, func(p Pool) bool { return p.UUID == f.PoolUUID })
	})
	return &next
}

// ID returns the node's id, or "" if none has been chosen.
func (s *State) ID() string { return s.file.Load().ID }

// BoundTo returns the Node name that the id was last known to be bound to.
func (s *State) BoundTo() string { return s.file.Load().BoundTo }

// Config returns the pools that were last configured.
func (s *State) Config() []volume.PoolConfig { return s.file.Load().Config }

// Bind remembers the Node name that the id is bound to.
func (s *State) Bind(nodeName string) error {
	return s.update(func(f *file) { f.BoundTo = nodeName })
}

// Init chooses the node's id, with what the cluster remembers of its pools.
func (s *State) Init(id string, pools []Pool, filesystems []Filesystem) error {
	return s.update(func(f *file) {
		f.ID = id
		f.Pools = slices.Clone(pools)
		f.Filesystems = slices.Clone(filesystems)
	})
}

package store

import (
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

// Configure sets the pools. One that is left out but has held volumes is still served, and takes no new ones.
func (s *Store) Configure(configs []volume.PoolConfig) error {
	if err := s.namePools(slices.Clone(configs)); err != nil {
		return err
	}
	s.checkPools()
	return nil
}

func (s *Store) namePools(configs []volume.PoolConfig) error {
	markers := map[string]string{}
	for _, config := range configs {
		markers[config.Path] = markerUUID(config.Path)
	}
	for _, memory := range s.options.State.read().Pools {
		markers[memory.Path] = markerUUID(memory.Path)
	}
	s.naming.Lock()
	defer s.naming.Unlock()
	err := s.options.State.update(func(f *stateFile) {
		f.Config = slices.Clone(configs)
		matched := matchMemories(f.Pools, configs, markers)
		var kept []PoolMemory
		for i, memory := range f.Pools {
			switch name, configured := matched[i]; {
			case configured:
				memory.Name = name
			case !memory.Held || isTakenOver(f.Pools, matched, memory.UUID):
				continue
			default:
				memory.Name = freeName(configs, memory.Name)
				configs = append(configs, volume.PoolConfig{Name: memory.Name, Path: memory.Path, Overcommit: 1})
			}
			kept = append(kept, memory)
		}
		f.Pools = kept
	})
	if err == nil {
		s.locked(func() { s.setPools(configs) })
	}
	return err
}

// matchMemories returns, by a memory's index, the name of the configured pool that it is of. markers holds the UUID found at each path.
func matchMemories(memories []PoolMemory, configs []volume.PoolConfig, markers map[string]string) map[int]string {
	unchanged := func(m PoolMemory, c volume.PoolConfig) bool { return c.Name == m.Name && c.Path == m.Path }
	moved := func(m PoolMemory, c volume.PoolConfig) bool {
		// Under another name, a marker that is also at its old path is of a copy.
		return m.UUID != "" && markers[c.Path] == m.UUID && (c.Name == m.Name || markers[m.Path] != m.UUID)
	}
	renamed := func(m PoolMemory, c volume.PoolConfig) bool { return c.Path == m.Path }
	notMovedYet := func(m PoolMemory, c volume.PoolConfig) bool { return c.Name == m.Name }

	matched, open := map[int]string{}, slices.Clone(configs)
	for _, matches := range []func(PoolMemory, volume.PoolConfig) bool{unchanged, moved, renamed, notMovedYet} {
		for i, memory := range memories {
			at := slices.IndexFunc(open, func(c volume.PoolConfig) bool { return matches(memory, c) })
			if at >= 0 && matched[i] == "" {
				matched[i] = open[at].Name
				open = slices.Delete(open, at, at+1)
			}
		}
	}
	return matched
}

// isTakenOver reports whether a configured pool has served this UUID, as after a move that followed a rename.
func isTakenOver(memories []PoolMemory, matched map[int]string, poolUUID string) bool {
	for i := range matched {
		if memories[i].UUID == poolUUID {
			return true
		}
	}
	return false
}

func freeName(configs []volume.PoolConfig, name string) string {
	for slices.ContainsFunc(configs, func(c volume.PoolConfig) bool { return c.Name == name }) {
		name += "-former"
	}
	return name
}

func (s *Store) setPools(configs []volume.PoolConfig) {
	next := make([]*pool, len(configs))
	for i, config := range configs {
		same := slices.IndexFunc(s.pools, func(p *pool) bool { return p.name == config.Name && p.path == config.Path })
		if same >= 0 {
			next[i] = s.pools[same]
		} else {
			next[i] = newPool(config, s.homeAt(config.Path))
		}
		next[i].config = config
	}
	for _, old := range s.pools {
		if !slices.Contains(next, old) {
			old.offline, old.retired = errRetired, true
			s.dropEntries(old)
		}
	}
	s.pools = next
	s.watcher.Room()
}

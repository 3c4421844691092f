package cluster

import (
	"hash/maphash"
	"maps"
	"sync"
	"unique"
)

// Even the smallest map takes hundreds of bytes, and most claims and PVs have the same labels, annotations and sizes as many others.

// mostShared bounds what is remembered of maps that may never come again.
const mostShared = 4096

// sharedMaps lets cached objects, which nothing changes, use one map for all that are equal.
type sharedMaps[K, V comparable] struct {
	mu     sync.Mutex
	byHash map[uint64]map[K]V
}

var sharingSeed = maphash.MakeSeed()

// share returns a map that equals the given one, and must not be changed.
func (s *sharedMaps[K, V]) share(given map[K]V) map[K]V {
	if len(given) == 0 {
		return given
	}
	type entry struct {
		key   K
		value V
	}
	var hash uint64
	for key, value := range given {
		hash += maphash.Comparable(sharingSeed, entry{key, value})
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byHash[hash]; maps.Equal(known, given) {
		return known
	}
	if s.byHash == nil || len(s.byHash) >= mostShared {
		s.byHash = map[uint64]map[K]V{}
	}
	s.byHash[hash] = withSharedEntries(given)
	return s.byHash[hash]
}

// withSharedEntries is for maps that differ in one entry, and have the text of the others in common.
func withSharedEntries[K, V comparable](given map[K]V) map[K]V {
	shared := make(map[K]V, len(given))
	for key, value := range given {
		shared[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	return shared
}

// Package lock has a lock for each key, which honours cancellation.
package lock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
)

// Set keeps only the locks that are held. Its zero value is ready for use.
type Set[K interface {
	comparable
	fmt.Stringer
}] struct {
	mu sync.Mutex
	// held has a channel for each held lock, which closes on release.
	held map[K]chan struct{}
}

// Lock waits for a key's lock.
func (s *Set[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	for ctx.Err() == nil {
		unlock, released := s.take(key)
		if unlock != nil {
			return unlock, nil
		}

		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("wait for another operation on %s: %w", key, ctx.Err())
}

// LockAll waits for several keys' locks, in the one order that all goroutines keep. With an error it holds none.
func (s *Set[K]) LockAll(ctx context.Context, keys []K) (unlockAll func(), err error) {
	keys = slices.SortedFunc(slices.Values(keys), func(a, b K) int { return cmp.Compare(a.String(), b.String()) })

	var unlocks []func()
	unlockAll = func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}
	for _, key := range slices.Compact(keys) {
		unlock, err := s.Lock(ctx, key)
		if err != nil {
			unlockAll()
			return nil, err
		}
		unlocks = append(unlocks, unlock)
	}
	return unlockAll, nil
}

// TryLock takes a key's lock if it is free.
func (s *Set[K]) TryLock(key K) (unlock func(), ok bool) {
	unlock, _ = s.take(key)
	return unlock, unlock != nil
}

// take returns either the lock's release, or a channel to wait on.
func (s *Set[K]) take(key K) (unlock func(), released <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if other, taken := s.held[key]; taken {
		return nil, other
	}
	if s.held == nil {
		s.held = map[K]chan struct{}{}
	}

	own := make(chan struct{})
	s.held[key] = own
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.held, key)
		close(own)
	}, nil
}

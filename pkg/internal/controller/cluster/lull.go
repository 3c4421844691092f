package cluster

import (
	"context"
	"sync"
	"time"
)

const (
	// lullTime is more than Kubernetes takes to bind a claim to its new PV.
	lullTime = 100 * time.Millisecond
	// LongestDelay is how long a stream of claims can hold other writes back.
	LongestDelay = 30 * time.Second
)

// Lull puts off the writes that nobody waits for, so that those that bind new claims go first.
type Lull struct {
	mu          sync.Mutex
	lastBinding time.Time
	waiting     []putOff
	arrived     chan struct{}
}

type putOff struct {
	since time.Time
	work  func()
}

// NewLull returns one that does nothing until it is started.
func NewLull() *Lull { return &Lull{arrived: make(chan struct{}, 1)} }

// NoteBinding is called when a claim gets its PV, and when it is bound.
func (l *Lull) NoteBinding() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastBinding = time.Now()
}

// Later runs work once there has been no binding for a moment. Work runs one at a time, in order.
func (l *Lull) Later(work func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, putOff{since: time.Now(), work: work})
	select {
	case l.arrived <- struct{}{}:
	default:
	}
}

// Start implements manager.Runnable.
func (l *Lull) Start(ctx context.Context) error {
	for ctx.Err() == nil {
		work, due := l.next()
		if work != nil {
			work()
			continue
		}
		select {
		case <-ctx.Done():
		case <-l.arrived:
		case <-due:
		}
	}
	return nil
}

// next returns the work to do now, or else when there may be some.
func (l *Lull) next() (work func(), due <-chan time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		return nil, nil
	}

	first := l.waiting[0]
	if wait := min(lullTime-time.Since(l.lastBinding), LongestDelay-time.Since(first.since)); wait > 0 {
		return nil, time.After(wait)
	}
	l.waiting = l.waiting[1:]
	return first.work, nil
}

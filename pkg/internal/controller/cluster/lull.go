package cluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const (
	// lullTime is more than Kubernetes takes to bind a claim to its new PV.
	lullTime = 100 * time.Millisecond
	// LongestDelay is how long a stream of claims can hold other writes back.
	LongestDelay = 30 * time.Second
)

// Lull puts off the writes that nobody waits for, so that those that bind new claims go first.
type Lull struct {
	waiting workqueue.TypedInterface[*putOff]

	mu          sync.Mutex
	lastBinding time.Time
}

type putOff struct {
	since time.Time
	work  func()
}

// NewLull returns one that does nothing until it is started.
func NewLull() *Lull { return &Lull{waiting: workqueue.NewTyped[*putOff]()} }

// NoteBinding is called when a claim gets its PV, and when it is bound.
func (l *Lull) NoteBinding() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastBinding = time.Now()
}

// Later runs work once there has been no binding for a moment. Work runs one at a time, in order.
func (l *Lull) Later(work func()) { l.waiting.Add(&putOff{since: time.Now(), work: work}) }

// Start implements manager.Runnable.
func (l *Lull) Start(ctx context.Context) error {
	context.AfterFunc(ctx, l.waiting.ShutDown)
	for {
		next, _ := l.waiting.Get() // The queue shuts down only after the context has ended.
		for ctx.Err() == nil && l.delayOf(next) > 0 {
			time.Sleep(l.delayOf(next))
		}
		if ctx.Err() != nil {
			return nil
		}

		next.work()
		l.waiting.Done(next)
	}
}

// delayOf returns how much longer the work must wait, which is at most lullTime.
func (l *Lull) delayOf(p *putOff) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(lullTime-time.Since(l.lastBinding), LongestDelay-time.Since(p.since))
}

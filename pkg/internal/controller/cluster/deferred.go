package cluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const (
	// quietTime is more than Kubernetes takes to bind a claim to its new PV.
	quietTime = 100 * time.Millisecond
	// LongestDelay is how long a stream of claims can hold other writes back.
	LongestDelay = 30 * time.Second
)

// DeferredWrites puts off the writes that nobody waits for, so that those that bind new claims go first.
type DeferredWrites struct {
	waiting workqueue.TypedInterface[*putOff]

	mu          sync.Mutex
	lastBinding time.Time
}

type putOff struct {
	since time.Time
	work  func()
}

// NewDeferredWrites returns one that does nothing until it is started.
func NewDeferredWrites() *DeferredWrites {
	return &DeferredWrites{waiting: workqueue.NewTyped[*putOff]()}
}

// NoteBinding is called when a claim gets its PV, and when it is bound.
func (d *DeferredWrites) NoteBinding() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastBinding = time.Now()
}

// Later runs work once there has been no binding for a moment. Work runs one at a time, in order.
func (d *DeferredWrites) Later(work func()) { d.waiting.Add(&putOff{since: time.Now(), work: work}) }

// Start implements manager.Runnable.
func (d *DeferredWrites) Start(ctx context.Context) error {
	context.AfterFunc(ctx, d.waiting.ShutDown)
	for {
		next, _ := d.waiting.Get() // The queue shuts down only after the context has ended.
		for ctx.Err() == nil && d.delayOf(next) > 0 {
			time.Sleep(d.delayOf(next))
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The manager is stopping, which is no failure.
		}

		next.work()
		d.waiting.Done(next)
	}
}

// delayOf returns how much longer the work must wait, which is at most quietTime.
func (d *DeferredWrites) delayOf(p *putOff) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(quietTime-time.Since(d.lastBinding), LongestDelay-time.Since(p.since))
}

package kube

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Trigger is a controller's source of keys that come from elsewhere than the API.
type Trigger struct {
	queue atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]
}

// Start is called by the controller.
func (t *Trigger) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	t.queue.Store(&queue)
	return nil
}

// Pull queues a name, and never blocks. Before the controller starts there is no need, since it then looks at everything.
func (t *Trigger) Pull(name string) {
	if queue := t.queue.Load(); queue != nil {
		(*queue).Add(requestFor(name))
	}
}

// PullAfter is Pull with a delay. Pulls of one name that come meanwhile are merged.
func (t *Trigger) PullAfter(name string, delay time.Duration) {
	if queue := t.queue.Load(); queue != nil {
		(*queue).AddAfter(requestFor(name), delay)
	}
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

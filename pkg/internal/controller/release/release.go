// Package release carries out LocalPathReleases. It deletes claims and pods, and never data.
package release

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/stores"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	plan "github.com/localpath-csi/localpath/pkg/internal/plan/release"
)

const (
	interval = time.Second
	// storePatience is how long a node may take to list a store.
	storePatience = 30 * time.Minute
)

type reconciler struct {
	*cluster.View

	// answers holds the stores' lists, since the task of one store may be deleted before that of the next has ended.
	answers *cache.Expiring
}

// Add registers the reconciler.
func Add(mgr manager.Manager, view *cluster.View) error {
	// One worker, so that two replicas never both find that it is their turn.
	return kube.NewController(mgr, "releases", 1).
		Watches(&api.LocalPathRelease{}, kube.Name(client.Object.GetName), cluster.Changes(client.Object.GetGeneration)).
		Complete(kube.Step(reconciler{View: view, answers: cache.NewExpiring()}.step))
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	request, err := kube.Find[api.LocalPathRelease](ctx, r.Server, "", key.Name)
	if request == nil {
		return 0, err
	}
	status := &request.Status
	if status.Phase.HasEnded() {
		return kube.RemoveEnded(ctx, r, request, status.Since.Time)
	}

	release := plan.Release{Client: r.Server, Spec: request.Spec, ListStore: r.listerFor(request)}
	f := facts{age: time.Since(request.CreationTimestamp.Time), claims: status.Claims, stepErrs: map[string]error{}}
	if len(status.Claims) == 0 {
		f.claims, f.planErr = release.Plan(ctx)
		// The plan is recorded before any claim is touched.
		if len(f.claims) > 0 {
			return time.Millisecond, r.record(ctx, request, verdict{api.WorkRunning, "waiting for the claims to be replaced", f.claims})
		}
	}
	for _, claim := range f.claims {
		if claim.Phase == api.WorkRunning {
			f.stepErrs[claim.PV] = release.Step(ctx, claim)
		}
	}
	return interval, r.record(ctx, request, decide(f))
}

func (r reconciler) record(ctx context.Context, request *api.LocalPathRelease, v verdict) error {
	for _, claim := range v.claims {
		if !slices.Contains(request.Status.Claims, claim) {
			log.FromContext(ctx).Info("A claim has come further", "pv", claim.PV, "phase", claim.Phase, "reason", claim.Message)
		}
	}
	return r.Report(ctx, request, v.phase, v.message, func() { request.Status.Claims = v.claims })
}

func (r reconciler) listerFor(request *api.LocalPathRelease) plan.StoreLister {
	return func(ctx context.Context, store, namespace string) (none api.StoreTaskStatus, err error) {
		key := [...]string{string(request.UID), store, namespace}
		remembered, _ := r.answers.Get(key)
		if answer, isKnown := remembered.(api.StoreTaskStatus); isKnown {
			return answer, nil
		}
		// A node can only say that it may not read a Secret, also of one that does not exist.
		if _, err := backup.ReadStore(ctx, r.Server, r.Namespace, store); err != nil {
			return none, err
		}

		task, err := stores.List(ctx, r.Server, request, store, namespace)
		switch {
		case err != nil:
			return none, err
		case task != nil && task.Status.Ended != nil:
			r.answers.Set(key, task.Status, patience)
			return task.Status, nil
		case task != nil && time.Since(task.CreationTimestamp.Time) > storePatience:
			return none, fmt.Errorf("no node has read store %s in %s: see kubectl get localpathstoretask %s", store, storePatience, task.Name)
		}
		return none, fmt.Errorf("%w for a node to read store %s", heal.ErrWaiting, store)
	}
}

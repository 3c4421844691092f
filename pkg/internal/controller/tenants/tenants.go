// Package tenants answers LocalPathQueries and carries out LocalPathRequests, for users who have rights in one namespace.
// It gives them their turns and reports. The jobs themselves are the command line's, and keep to the object's namespace.
package tenants

import (
	"context"
	"errors"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Jobs is the work that a tenant can ask for.
type Jobs interface {
	Answer(ctx context.Context, query *api.LocalPathQuery) ([]byte, error)
	// Do is called again for a request that was running when the controller last stopped.
	Do(ctx context.Context, request *api.LocalPathRequest, say func(line string)) error
}

// Access is how jobs reach the cluster, with the controller's rights.
type Access struct {
	Server client.Client
	// Reader reads the kinds that grow with the cluster from the cache. What it returns must not be changed.
	Reader        client.Reader
	Namespace     string
	Affinity      topology.Form
	ServerVersion string
}

// keepAnswered is how long a query stays. Its asker reads the answer at once.
const keepAnswered = time.Minute

// Add registers the reconcilers. It completes the access from the view.
func Add(mgr manager.Manager, view *cluster.View, access Access, newJobs func(Access) Jobs) error {
	access.Server, access.Reader, access.Namespace = view.Server, reader{view}, view.Namespace
	jobs := newJobs(access)
	ownKey := kube.Keys(func(_ context.Context, object client.Object) []client.ObjectKey {
		return []client.ObjectKey{client.ObjectKeyFromObject(object)}
	})
	requests := &requests{View: view, jobs: jobs, running: map[client.ObjectKey]*job{}}
	return errors.Join(
		// Each answer holds a list of all volumes for a moment.
		kube.NewController(mgr, "queries", 1).Watches(&api.LocalPathQuery{}, ownKey).Complete(kube.Step(queries{view, jobs}.step)),
		kube.NewController(mgr, "requests", 1).Watches(&api.LocalPathRequest{}, ownKey).Complete(kube.Step(requests.step)),
	)
}

type queries struct {
	*cluster.View

	jobs Jobs
}

func (q queries) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	query, err := kube.Find[api.LocalPathQuery](ctx, q, key.Namespace, key.Name)
	if query == nil {
		return 0, err
	}
	left := keepAnswered - time.Since(query.CreationTimestamp.Time)
	switch {
	case left <= 0:
		return 0, kube.DeleteByUID(ctx, q, query)
	case query.Status.Phase.HasEnded():
		return left, nil
	}

	answer, err := q.jobs.Answer(ctx, query)
	if err != nil {
		return left, q.Report(ctx, query, api.WorkRefused, err.Error(), nil)
	}
	return left, q.Report(ctx, query, api.WorkDone, "", func() { query.Status.Answer = answer })
}

// reader leaves to the server each kind that the cache lacks, or holds only a part of.
type reader struct{ view *cluster.View }

func (r reader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return r.view.Server.Get(ctx, key, object, options...)
}

func (r reader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	isCached := false
	switch list.(type) {
	case *corev1.PersistentVolumeList, *corev1.NodeList, *api.LocalPathNodeList, *api.LocalPathVolumeList, *api.LocalPathSnapshotList:
		isCached = true
	case *snapshotv1.VolumeSnapshotList, *snapshotv1.VolumeSnapshotContentList:
		isCached = r.view.HasSnapshotAPI.Load()
	}
	if isCached {
		return r.view.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	}
	return r.view.Server.List(ctx, list, options...)
}

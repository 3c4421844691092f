package provision

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	lib "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
	libmetrics "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller/metrics"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// library is sig-storage-lib-external-provisioner, running on the manager's caches and under its leader election.
// Its provisioner's name is fixed, so there is one instance for each name that we serve.
type library struct {
	claims   *wakeable[*corev1.PersistentVolumeClaim]
	volumes  *wakeable[*corev1.PersistentVolume]
	classes  toolscache.SharedIndexInformer
	counters libmetrics.Metrics
}

// wakeable is an informer that can repeat an event to the library, which has no other way to be told to look again.
type wakeable[P client.Object] struct {
	toolscache.SharedIndexInformer

	mu       sync.Mutex
	handlers []toolscache.ResourceEventHandler
}

func (w *wakeable[P]) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	w.mu.Lock()
	defer w.mu.Unlock()

	w.handlers = append(w.handlers, handler)
	return w.SharedIndexInformer.AddEventHandlerWithResyncPeriod(handler, period)
}

// AddIndexers lets a second instance of the library find its index there already.
func (w *wakeable[P]) AddIndexers(indexers toolscache.Indexers) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	present := w.GetIndexer().GetIndexers()
	maps.DeleteFunc(indexers, func(name string, _ toolscache.IndexFunc) bool { return present[name] != nil })
	return w.SharedIndexInformer.AddIndexers(indexers)
}

func (w *wakeable[P]) wake(object P) {
	w.mu.Lock()
	defer w.mu.Unlock()

	for _, handler := range w.handlers {
		handler.OnUpdate(object, object)
	}
}

func informerOf[P client.Object](ctx context.Context, mgr manager.Manager, kind P) (*wakeable[P], error) {
	informer, err := kube.SharedInformer(ctx, mgr, kind)
	return &wakeable[P]{SharedIndexInformer: informer}, err
}

func newLibrary(ctx context.Context, mgr manager.Manager) (*library, error) {
	claims, claimsErr := informerOf(ctx, mgr, &corev1.PersistentVolumeClaim{})
	volumes, volumesErr := informerOf(ctx, mgr, &corev1.PersistentVolume{})
	classes, classesErr := kube.SharedInformer(ctx, mgr, &storagev1.StorageClass{})
	if err := errors.Join(claimsErr, volumesErr, classesErr); err != nil {
		return nil, err
	}

	protectSharedScheme()

	counters := libmetrics.New("localpath")
	metrics.Registry.MustRegister(
		counters.PersistentVolumeClaimProvisionTotal, counters.PersistentVolumeClaimProvisionFailedTotal,
		counters.PersistentVolumeDeleteTotal, counters.PersistentVolumeDeleteFailedTotal)
	return &library{claims: claims, volumes: volumes, classes: classes, counters: counters}, nil
}

// protectSharedScheme must run before the manager starts. Each new instance of the library adds the core types to
// client-go's scheme, which has them already. That writes to maps that running clients read, and can crash the process.
func protectSharedScheme() {
	addCoreTypes := corev1.AddToScheme
	corev1.AddToScheme = func(scheme *runtime.Scheme) error {
		if scheme == clientscheme.Scheme {
			return nil
		}
		return addCoreTypes(scheme)
	}
}

// serve starts an instance for a provisioner name.
func (l *library) serve(mgr manager.Manager, r *reconciler, name string) error {
	backOff := func() workqueue.TypedRateLimiter[string] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, time.Minute)
	}

	guard := &guardedClient{Interface: r.Clientset, view: r.View}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		lib.NewProvisionController(ctx, guard, name, &provisioner{reconciler: r, guard: guard},
			lib.ClaimsInformer(l.claims), lib.VolumesInformer(l.volumes), lib.ClassesInformer(l.classes),
			lib.LeaderElection(false), lib.Threadiness(cluster.Workers), lib.RateLimiter(backOff()), lib.MetricsInstance(l.counters),
			// By default the library gives up after 15 failures, deletes a volume whose PV it cannot save,
			// and skips a PV that is deleted before its claim.
			lib.FailedProvisionThreshold(0), lib.FailedDeleteThreshold(0), lib.CreateProvisionedPVLimiter(backOff()), lib.AddFinalizer(true),
		).Run(ctx)
		return nil
	}))
}

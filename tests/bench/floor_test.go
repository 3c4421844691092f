package bench_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const (
	floorName      = "floor.example.test"
	floorDirectory = "/mnt/ready"
)

// contender is a provisioner with a two-node cluster of its own, so that it never pays for watching the other's claims.
type contender struct {
	*h.Space

	class string
	// arrivals holds, by name, a channel that closes when that claim is Bound or that pod is Ready.
	arrivals sync.Map
	watches  informers.SharedInformerFactory
}

func nodeName(i int) string { return fmt.Sprintf("n%d.dc1.example.test", 1+i%2) }

func newContender(b *testing.B) *contender {
	b.Helper()
	cluster := h.UpFor(b, h.Latest, 2)
	c := &contender{Space: cluster.NewSpace(b)}
	c.watches = informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(cluster.REST), 0, informers.WithNamespace(c.Name))
	onChange(b, c.watches.Core().V1().PersistentVolumeClaims().Informer(), func(claim *h.Claim) {
		if claim.Status.Phase == corev1.ClaimBound {
			c.arrive(claim.Name)
		}
	})
	onChange(b, c.watches.Core().V1().Pods().Informer(), func(pod *h.Pod) {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				c.arrive(pod.Name)
			}
		}
	})
	c.watches.Start(b.Context().Done())
	c.watches.WaitForCacheSync(b.Context().Done())
	return c
}

func onChange[P metav1.Object](b *testing.B, informer cache.SharedIndexInformer, handle func(P)) {
	b.Helper()
	seen := func(object any) {
		if typed, ok := object.(P); ok {
			handle(typed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, object any) { seen(object) }})
	require.NoError(b, err)
}

func (c *contender) arrive(name string) {
	if arrival, expected := c.arrivals.LoadAndDelete(name); expected {
		close(arrival.(chan struct{})) //nolint:forcetypeassert // Nothing else is stored.
	}
}

// expect is called before the object is made. The function that it returns waits for the object's arrival.
func (c *contender) expect(name string) (await func()) {
	arrival := make(chan struct{})
	c.arrivals.Store(name, arrival)
	return func() {
		ctx, cancel := context.WithTimeout(c.T.Context(), h.Patience)
		defer cancel()
		select {
		case <-arrival:
		case <-ctx.Done():
			require.Fail(c.T, name+" never arrived")
		}
	}
}

// startOurs installs deploy as a user would.
func startOurs(b *testing.B) *contender {
	b.Helper()
	c := newContender(b)
	require.NoError(b, c.Install())
	c.class = "localpath"
	return c
}

// startFloor starts the least that a provisioner can do: it writes a PV as soon as Kubernetes hands it
// the claim, and touches no node.
func startFloor(b *testing.B) *contender {
	b.Helper()
	c := newContender(b)
	c.class = c.Class(nil, func(class *storagev1.StorageClass) { class.Provisioner = floorName })
	for _, node := range []string{"n1", "n2"} {
		c.Shell(b, node, "mkdir "+floorDirectory)
	}
	written := map[types.UID]bool{}
	onChange(b, c.watches.Core().V1().PersistentVolumeClaims().Informer(), func(claim *h.Claim) {
		if claim.Annotations[h.HandedTo] == floorName && !written[claim.UID] {
			written[claim.UID] = true
			go func() { assert.NoError(b, c.Create(b.Context(), floorPV(claim))) }()
		}
	})
	return c
}

func floorPV(claim *h.Claim) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID)}, Spec: corev1.PersistentVolumeSpec{
		Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
		ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: floorDirectory}},
	}}
}

package moves_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// kubelet runs every pod as a writer. A pod starts only if it finds each write that its claims have acknowledged.
type kubelet struct {
	site *site

	mu      sync.Mutex
	nodes   map[string]*node
	pods    map[types.UID]*podState
	ledgers map[types.UID]*ledger
}

type podState struct {
	stop      context.CancelFunc
	name      string
	isRunning bool
}

func newKubelet(s *site) *kubelet {
	return &kubelet{site: s, nodes: map[string]*node{}, pods: map[types.UID]*podState{}, ledgers: map[types.UID]*ledger{}}
}

func (k *kubelet) add(n *node) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.nodes[n.name] = n
}

// startKubelet comes after the nodes that get pods, so that those have ended before their disks are unmounted.
func (s *site) startKubelet() {
	k := s.kubelet
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { k.sync(ctx, &running) }, 100*time.Millisecond)
	})
	s.T.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

func (k *kubelet) sync(ctx context.Context, running *sync.WaitGroup) {
	var pods corev1.PodList
	if k.site.List(ctx, &pods, client.InNamespace(k.site.Name)) != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range pods.Items {
		pod := &pods.Items[i]
		n := k.nodes[pod.Spec.NodeName]
		if n != nil && k.pods[pod.UID] == nil {
			life, stop := context.WithCancel(ctx)
			k.pods[pod.UID] = &podState{stop: stop, name: pod.Name}
			running.Go(func() { k.runPod(ctx, life, n, pod) })
		}
		if n != nil && pod.DeletionTimestamp != nil {
			k.pods[pod.UID].stop()
		}
	}
	// The API server deletes at once a pod whose grace period is over.
	for uid, state := range k.pods {
		if !slices.ContainsFunc(pods.Items, func(pod h.Pod) bool { return pod.UID == uid }) {
			state.stop()
		}
	}
}

// persist repeats work until it succeeds, and reports whether it has.
func persist(ctx context.Context, work func() error) bool {
	for ctx.Err() == nil {
		if work() == nil {
			return true
		}
		time.Sleep(50 * time.Millisecond)
	}
	return false
}

// mount is one of a pod's claims.
type mount struct {
	*ledger

	request *csi.NodePublishVolumeRequest
}

func (k *kubelet) runPod(ctx, life context.Context, n *node, pod *h.Pod) {
	var mounts []mount
	var asked []*csi.NodePublishVolumeRequest
	for _, v := range pod.Spec.Volumes {
		var m mount
		isMounted := persist(life, func() (err error) {
			m, err = k.mountOf(life, n, pod, v.PersistentVolumeClaim.ClaimName)
			if err != nil {
				return err
			}
			asked = append(asked, m.request)
			_, err = n.driver.NodePublishVolume(life, m.request)
			return err
		})
		if isMounted {
			k.count(m.ledger, n, +1)
			mounts = append(mounts, m)
		}
	}
	if life.Err() == nil {
		k.write(life, pod, mounts)
	}

	for _, m := range mounts {
		k.count(m.ledger, n, -1)
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), h.Patience)
	defer cancel()
	for _, request := range slices.CompactFunc(asked, func(a, b *csi.NodePublishVolumeRequest) bool { return a.GetTargetPath() == b.GetTargetPath() }) {
		assert.True(k.site.T, persist(patience, func() error {
			_, err := n.driver.NodeUnpublishVolume(patience, &csi.NodeUnpublishVolumeRequest{VolumeId: request.GetVolumeId(), TargetPath: request.GetTargetPath()})
			return err
		}))
	}
	persist(ctx, func() error {
		err := k.site.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		if apierrors.IsConflict(err) {
			return nil
		}
		return client.IgnoreNotFound(err)
	})
}

// mountOf refuses, as kubelet does, a PV that is not bound or is for another node.
func (k *kubelet) mountOf(ctx context.Context, n *node, pod *h.Pod, name string) (mount, error) {
	var claim h.Claim
	var pv corev1.PersistentVolume
	if err := k.site.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &claim); err != nil {
		return mount{}, err
	}
	if err := k.site.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &pv); err != nil {
		return mount{}, err
	}
	if claim.Status.Phase != corev1.ClaimBound || pv.Labels[api.NodeIDLabel] != n.ID {
		return mount{}, errors.New("the PV does not lead here")
	}

	request := n.driver.PublishRequest(h.VolumeOf(&pv))
	request.VolumeContext["csi.storage.k8s.io/pod.uid"], request.VolumeContext["csi.storage.k8s.io/pod.name"] = string(pod.UID), pod.Name
	request.VolumeContext["csi.storage.k8s.io/pod.namespace"] = pod.Namespace
	request.TargetPath = filepath.Join(n.Dir, "pods", string(pod.UID), "volumes", pv.Name, "mount")
	return mount{ledger: k.ledgerOf(claim.UID), request: request}, nil
}

func (k *kubelet) ledgerOf(claim types.UID) *ledger {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ledgers[claim] == nil {
		k.ledgers[claim] = &ledger{mounts: map[string]int{}}
	}
	return k.ledgers[claim]
}

func (k *kubelet) count(l *ledger, n *node, delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mounts[n.name] += delta
	for other, count := range l.mounts {
		assert.False(k.site.T, delta > 0 && other != n.name && count > 0, "a claim is mounted on both %s and %s", n.name, other)
	}
}

func (k *kubelet) setRunning(pod *h.Pod, isRunning bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods[pod.UID].isRunning = isRunning
}

func (k *kubelet) write(life context.Context, pod *h.Pod, mounts []mount) {
	for _, m := range mounts {
		if err := m.verify(m.request.GetTargetPath()); err != nil {
			k.site.T.Errorf("pod %s on %s: %v", pod.Name, pod.Spec.NodeName, err)
			return
		}
	}
	k.setRunning(pod, true)
	defer k.setRunning(pod, false)

	ready := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, pod.UID)
	isReported := false
	for life.Err() == nil {
		k.appendToAll(mounts)
		isReported = isReported || k.site.Status().Patch(life, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, ready)) == nil
		time.Sleep(20 * time.Millisecond)
	}
	// A database writes as it shuts down, too.
	k.appendToAll(mounts)
}

// appendToAll waits out a full disk, so that no write is left half done.
func (k *kubelet) appendToAll(mounts []mount) {
	for _, m := range mounts {
		err := m.append(m.request.GetTargetPath())
		for began := time.Now(); errors.Is(err, syscall.ENOSPC) && time.Since(began) < h.Patience; {
			time.Sleep(50 * time.Millisecond)
			err = m.append(m.request.GetTargetPath())
		}
		assert.NoError(k.site.T, err)
	}
}

// starts counts the pods named db-0 that have been given a node.
func (k *kubelet) starts() (count int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, state := range k.pods {
		if state.name == "db-0" {
			count++
		}
	}
	return count
}

// running counts the pods that write now.
func (k *kubelet) running() (count int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, state := range k.pods {
		if state.isRunning {
			count++
		}
	}
	return count
}

// canMount asks a node for a PV's volume, whatever the PV's affinity says.
func canMount(n *node, pv *corev1.PersistentVolume) error {
	v := h.VolumeOf(pv)
	request := n.driver.PublishRequest(v)
	ctx, cancel := context.WithTimeout(context.Background(), h.Patience)
	defer cancel()
	if _, err := n.driver.NodePublishVolume(ctx, request, grpc.WaitForReady(true)); err != nil {
		return err
	}
	n.driver.Unpublish(v, request.GetTargetPath())
	return nil
}

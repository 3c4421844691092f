package moves_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// ledger is what is known of one claim.
type ledger struct {
	mu           sync.Mutex
	acknowledged uint64
	// mounts counts, by node, the pods that have it mounted.
	mounts map[string]int
}

// A writer goes round the blocks of one file, and writes its count into each.
const (
	blockSize  = 8 << 10
	blockCount = 384
)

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

func blocksIn(target string) string {
	if info, err := os.Stat(target); err == nil && !info.IsDir() {
		return target
	}
	return filepath.Join(target, "blocks")
}

func blockFor(count uint64) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, count), blockSize/8)
}

// append also renames a small file each time, if the volume has files.
func (l *ledger) append(target string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.acknowledged + 1
	file, err := os.OpenFile(blocksIn(target), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(blockFor(next), int64(next%blockCount*blockSize))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if blocksIn(target) != target {
		if err := os.WriteFile(markerIn(target, next), nil, 0o600); err != nil {
			return err
		}
		err = os.RemoveAll(markerIn(target, next-1))
	}
	l.acknowledged = next
	return err
}

func markerIn(target string, count uint64) string { return fmt.Sprint(target, "/count-", count) }

func (l *ledger) verify(target string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.acknowledged == 0 {
		return nil
	}
	file, err := os.Open(blocksIn(target))
	if err != nil {
		return err
	}
	defer file.Close()

	block := make([]byte, blockSize)
	for count := l.acknowledged; count > 0 && count+blockCount > l.acknowledged; count-- {
		if _, err := file.ReadAt(block, int64(count%blockCount*blockSize)); err != nil || !bytes.Equal(block, blockFor(count)) {
			return errors.Join(err, fmt.Errorf("write %d of %d is lost", count, l.acknowledged))
		}
	}
	markers, err := filepath.Glob(target + "/count-*")
	if blocksIn(target) != target && !slices.Equal(markers, []string{markerIn(target, l.acknowledged)}) {
		return fmt.Errorf("after %d writes the volume has %v", l.acknowledged, markers)
	}
	return err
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

// ready waits until a pod has checked its data and writes, and returns its node.
func (s *site) ready(name string) *node {
	s.T.Helper()
	var pod h.Pod
	h.Eventually(s.T, func(c *assert.CollectT) {
		pod = h.Pod{}
		s.Read(c, name, &pod)
		require.Nil(c, pod.DeletionTimestamp)
		require.Equal(c, corev1.PodRunning, pod.Status.Phase, "pod %s on %q: %v", name, pod.Spec.NodeName, pod.Status.Conditions)
	})
	return s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == pod.Spec.NodeName })]
}

func template(name, class string, changes ...func(*h.Claim)) h.Claim {
	claim := h.Claim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("32Mi")}},
	}}
	for _, change := range changes {
		change(&claim)
	}
	return claim
}

// statefulSet starts its replicas on a node, and leaves them free to go elsewhere.
func (s *site) statefulSet(name string, replicas int, on *node, claims []h.Claim, changes ...func(*h.Pod)) *appsv1.StatefulSet {
	s.T.Helper()
	labels := map[string]string{"app": name}
	pod := &h.Pod{Spec: corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: "none"}}}}
	for _, change := range changes {
		change(pod)
	}
	for ordinal := range replicas {
		for _, claim := range claims {
			claim.Namespace, claim.Name = s.Name, fmt.Sprintf("%s-%s-%d", claim.Name, name, ordinal)
			own := claim.DeepCopy()
			h.On(on.name)(own)
			s.Add(own)
			s.Volume(s.Bound(own.Name))
		}
	}

	set := &appsv1.StatefulSet{ObjectMeta: s.Meta(name), Spec: appsv1.StatefulSetSpec{
		ServiceName: name, Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec}, VolumeClaimTemplates: claims,
	}}
	s.Add(set)
	for ordinal := range replicas {
		require.Equal(s.T, on, s.ready(fmt.Sprint(name, "-", ordinal)))
	}
	return set
}

// database is a pod db-0 with the claim data-db-0.
func (s *site) database(on *node) {
	s.T.Helper()
	s.statefulSet("db", 1, on, []h.Claim{template("data", "localpath")})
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

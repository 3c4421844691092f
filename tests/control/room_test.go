package control_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const templateLabel = "cluster-autoscaler.kubernetes.io/template-node"

// awaitCapacity waits until a class has the given room, in whole MiB, on the nodes with a label. -1 means no object.
func awaitCapacity(s *h.Space, class, key, value string, want int64) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var list storagev1.CSIStorageCapacityList
		require.NoError(c, s.List(context.Background(), &list))
		got := []int64{-1, -1}
		for _, item := range list.Items {
			if item.StorageClassName == class && item.NodeTopology.MatchLabels[key] == value {
				got = []int64{item.Capacity.Value() / h.MiB, item.MaximumVolumeSize.Value() / h.MiB}
			}
		}
		assert.Equal(c, []int64{want, want}, got)
	})
}

func trackCapacity(s *h.Space, on bool) {
	s.T.Helper()
	s.Merge(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: h.DriverName}}, `{"spec":{"storageCapacity":%t}}`, on)
}

func TestCapacityFollowsTheRoom(t *testing.T) {
	s, _, m := start(t, 100*h.MiB)
	class := s.Class(nil)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 100)
	claim := s.Claim("data", class, "30Mi", h.On(m.Node.Name))
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 70)
	// Kubernetes' storage tests want one object for each node, so a template gets one only when a claim waits for a node.
	awaitCapacity(s, class, templateLabel, "true", -1)
	// A node that saw nearly all of the file would take the rest for too little to report.
	m.Signal(syscall.SIGSTOP)
	require.NoError(t, os.WriteFile(filepath.Join(m.Pool, "stranger"), make([]byte, 20*h.MiB), 0o600))
	m.Signal(syscall.SIGCONT)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 50)
	s.Remove(claim)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 80)
	large, pod := s.Claim("large", class, "90Mi"), s.Pod("pod", h.Using("large"))
	s.Event("pod", "did not have enough free storage")
	awaitCapacity(s, class, templateLabel, "true", 80)
	s.Remove(pod)
	s.Remove(large)

	trackCapacity(s, false)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, -1)
	awaitCapacity(s, class, templateLabel, "true", -1)
	trackCapacity(s, true)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 80)
	s.Remove(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}})
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, -1)
	s.Remove(m.Node)
	awaitCapacity(s, "localpath", api.NodeIDLabel, m.ID, -1)
}

// Cluster-autoscaler asks the scheduler's own plugins whether a pod would fit a template node.
func TestAPodFitsATemplateNodeAndGetsItsVolumeWhenTheDriverArrives(t *testing.T) {
	s := newSpace(t)
	s.StartController()
	m := s.NewMachine(10 * h.MiB)
	template := s.AddNode(s.Name, map[string]string{templateLabel: "true"})
	s.Claim("data", "localpath", "1Mi")
	s.Pod("pod", h.Using("data"))
	s.Event("data", "node "+s.Name+" has no localpath driver yet")
	s.Remove(template)
	m.Join(s.Name, nil)
	require.Equal(t, s.Name, s.Scheduled("pod"))
}

func TestFiftyClaimsRaceForRoomForTen(t *testing.T) {
	s, controller, small := start(t, 100*h.MiB)
	large := s.AddMachine(s.Name+"-b", 1000*h.MiB, nil)
	controller.Kill()
	for i := range 50 {
		name := fmt.Sprint("c", i)
		s.Claim(name, "localpath", "10Mi", h.On(small.Node.Name))
		s.Pod(name, h.Using(name), h.Preferring(small.Node.Name))
	}
	controller.Start()
	pods := map[string]int{}
	for i := range 50 {
		pods[s.Scheduled(fmt.Sprint("c", i))]++
	}
	require.Equal(t, map[string]int{small.Node.Name: 10, large.Node.Name: 40}, pods)
	small.AwaitVolumes(10)
	large.AwaitVolumes(40)
}

func TestAPodsClaimsAreAdmittedTogether(t *testing.T) {
	s, _, small := start(t, 100*h.MiB)
	s.Claim("x", "localpath", "60Mi")
	s.Claim("y", s.Class(nil), "60Mi")
	s.Pod("pod", h.Using("x"), h.Using("y"), h.Preferring(small.Node.Name))
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, s.Kubectl(c, "-n", s.Name, "get", "events"), "2 new volumes must fit together")
	})
	require.Empty(t, small.Volumes(t))

	large := s.AddMachine(s.Name+"-b", 200*h.MiB, nil)
	require.Equal(t, large.Node.Name, s.Scheduled("pod"))
	large.AwaitVolumes(2)
	require.Empty(t, small.Volumes(t))
}

func inZone(zone string) func(*storagev1.StorageClass) {
	return func(class *storagev1.StorageClass) {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: []string{zone}}},
		}}
	}
}

func TestImmediateBindingAndAllowedTopologies(t *testing.T) {
	s := newSpace(t)
	s.StartController()
	machines := map[string]*h.Machine{}
	for name, room := range map[string]int64{"small": 100, "best": 200, "cordoned": 300, "dead": 400, "west": 500} {
		zone := map[bool]string{true: "west", false: "east"}[name == "west"]
		machines[name] = s.AddMachine(s.Name+name, room*h.MiB, map[string]string{corev1.LabelTopologyZone: zone})
	}
	s.Merge(machines["cordoned"].Node, `{"spec":{"unschedulable":true}}`)
	setReady(s, machines["dead"], false)
	// The controller has seen those two changes once it has seen a later one.
	s.Merge(machines["west"].Node, `{"metadata":{"labels":{%q:"far"}}}`, corev1.LabelTopologyZone)
	awaitCapacity(s, s.Class(nil, inZone("far")), api.NodeIDLabel, machines["west"].ID, 500)

	class := s.Class(nil, h.Immediate, inZone("east"))
	for i, want := range []string{"best", "small"} {
		s.Claim(want, class, []string{"150Mi", "60Mi"}[i])
		require.Equal(t, machines[want].ID, s.Bound(want).Labels[api.NodeIDLabel])
	}
	s.Claim("huge", class, "250Mi")
	s.Event("huge", `250Mi is asked, but the most that is free is 50\.\d+Mi, on node `+s.Name+"best: .*overcommit")

	class = s.Class(nil, inZone("east"))
	s.Claim("waiting", class, "1Mi")
	s.Pod("pod", h.Using("waiting"), h.Preferring(s.Name+"west"))
	require.NotEqual(t, s.Name+"west", s.Scheduled("pod"))
	s.Claim("forced", class, "1Mi", h.On(s.Name+"west"))
	s.Event("forced", "outside the allowedTopologies")
	require.Empty(t, machines["west"].Volumes(t))
}

func TestImmediateClaimsAreSpreadBeforeTheNodesReportThem(t *testing.T) {
	s, _, first := start(t, 500*h.MiB)
	second := s.AddMachine(s.Name+"-b", 500*h.MiB, nil)
	awaitCapacity(s, "localpath", api.NodeIDLabel, first.ID, 500)
	awaitCapacity(s, "localpath", api.NodeIDLabel, second.ID, 500)
	class, counts := s.Class(nil, h.Immediate), map[string]int{}
	for i := range 24 {
		name := fmt.Sprint("c", i)
		s.Claim(name, class, "10Mi")
		counts[s.Bound(name).Labels[api.NodeIDLabel]]++
		require.InDelta(t, counts[first.ID], counts[second.ID], 1, "after %d claims", i+1)
	}
}

func setReady(s *h.Space, m *h.Machine, ready bool) {
	s.T.Helper()
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, map[bool]string{true: "True", false: "Unknown"}[ready])
	require.NoError(s.T, s.Status().Patch(context.Background(), m.Node, client.RawPatch(types.MergePatchType, patch)))
}

func TestAPodWithANodeNameGetsItsVolumeThere(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.AddMachine(s.Name+"-b", 100*h.MiB, nil)
	for name, size := range map[string]string{"fits": "1Mi", "large": "50Mi"} {
		s.Claim(name, "localpath", size)
		s.Pod(name, h.Using(name), func(pod *h.Pod) { pod.Spec.NodeName = m.Node.Name })
	}
	require.Equal(t, m.ID, s.Bound("fits").Labels[api.NodeIDLabel])
	s.Event("large", "can only lie on node "+m.Node.Name+".* but 50Mi is asked")
}

func TestAutoscalersAreToldToKeepNodesWithData(t *testing.T) {
	const autoscaler, karpenter = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"
	s, controller, m := start(t, 10*h.MiB)
	await := func(want ...string) {
		t.Helper()
		h.Eventually(t, func(c *assert.CollectT) {
			var node corev1.Node
			s.Read(c, m.Node.Name, &node)
			assert.Equal(c, want, []string{node.Annotations[autoscaler], node.Annotations[karpenter]})
		})
	}
	s.Merge(m.Node, `{"metadata":{"labels":{"karpenter.sh/nodepool":"general"}}}`)
	s.Claim("cache", s.Class(map[string]string{"nodeLoss": "recreate"}), "1Mi", h.On(m.Node.Name))
	claim := s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	await("true", "true")
	s.Event(m.Node.Name, "NodeMayExpire: .*NodePool general sets none, or sets expireAfter: Never")
	s.Bound("cache")
	s.Remove(claim)
	await("", "")

	// A static PV counts too, also if its affinity does not name the node's id.
	claim = s.Claim("retained", s.Class(nil, h.Retain), "1Mi", h.On(m.Node.Name))
	pv := s.Bound("retained")
	s.Volume(pv)
	await("true", "true")
	s.Remove(claim)
	s.Remove(pv)
	await("", "")
	static := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: pv.Spec}
	static.Spec.ClaimRef, static.Spec.NodeAffinity = nil, nil
	s.Add(static)
	await("true", "true")
	s.Remove(static)
	await("", "")

	// An admin's own annotation stays.
	s.Merge(m.Node, `{"metadata":{"annotations":{%q:"true"}}}`, karpenter)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	await("true", "true")
	controller.Kill()
	controller.Args = append(controller.Args, "--guard-scale-down=false")
	controller.Start()
	await("", "true")
}

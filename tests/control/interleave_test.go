package control_test

import (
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
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func objectOf(claim *h.Claim) *api.LocalPathVolume {
	return &api.LocalPathVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID)}}
}

func awaitObject(s *h.Space, claim *h.Claim) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) { s.Read(c, objectOf(claim).Name, &api.LocalPathVolume{}) })
}

func TestANamesakeNeverGetsOrLosesTheOthersVolume(t *testing.T) {
	for step, request := range map[string]string{
		"before the node is asked": "POST .*/localpathvolumes$",
		"before the PV is written": "POST .*/persistentvolumes$",
		"before it is marked":      "PATCH .*/localpathvolumes/",
	} {
		t.Run(step, func(t *testing.T) {
			s, controller, m := start(t, 10*h.MiB)
			reached, release := controller.Hold(request)
			first := s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
			reached()
			s.Remove(first)
			second := s.Claim("data", "localpath", "2Mi", h.On(m.Node.Name))
			release()

			pv := s.Bound("data")
			require.Equal(t, objectOf(second).Name, pv.Name)
			path := s.Volume(pv).Status.Path
			h.Eventually(t, func(c *assert.CollectT) {
				assert.Equal(c, []string{filepath.Base(path)}, m.Volumes(c))
				assert.NotContains(c, s.Kubectl(c, "get", "pv,localpathvolumes", "-o", "name"), string(first.UID))
			})
		})
	}
}

func TestAPodsClaimsAreAdmittedTogetherThoughACacheLags(t *testing.T) {
	for _, resource := range []string{"pods", "storageclasses"} {
		t.Run(resource, func(t *testing.T) {
			s, controller, small := start(t, 100*h.MiB)
			// The scheduler then needs nothing from the controller to choose the node.
			trackCapacity(s, false)
			defer trackCapacity(s, true)
			bindAnotherClaim := func(name string) {
				s.Claim(name, "localpath", "1Mi", h.On(small.Node.Name))
				s.Bound(name)
			}
			bindAnotherClaim("before")

			catchUp := controller.Lag(resource)
			first := s.Claim("x", "localpath", "60Mi")
			s.Claim("y", s.Class(nil), "60Mi")
			s.Pod("pod", h.Using("x"), h.Using("y"))
			s.Event("x", "ExternalProvisioning")
			// The controller has looked at the pod's claims once it has served a later one.
			bindAnotherClaim("after")
			require.NotContains(t, s.Kubectl(t, "get", "localpathvolumes", "-o", "name"), objectOf(first).Name)

			catchUp()
			h.Eventually(t, func(c *assert.CollectT) {
				assert.Contains(c, s.Kubectl(c, "-n", s.Name, "get", "events"), "2 new volumes must fit together")
			})
			require.Len(t, small.Volumes(t), 2)
		})
	}
}

func TestReschedulingNeverTakesANamesakesNode(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	reached, release := controller.Hold("PATCH .*/persistentvolumeclaims/data$")
	tooLarge := s.Claim("data", "localpath", "1Gi", h.On(m.Node.Name))
	reached()
	s.Remove(tooLarge)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	release()
	// No scheduler would select a node again, as there is no pod.
	s.Bound("data")
}

func TestTheLibraryNeverDeletesANamesakePV(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	claim := s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	reached, release := controller.Hold("DELETE .*/persistentvolumes/" + pv.Name)
	s.Remove(claim)
	reached()
	require.NoError(t, s.Delete(t.Context(), pv))
	s.Merge(pv, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone(pv)
	namesake := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pv.Name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: pv.Spec.Capacity, AccessModes: pv.Spec.AccessModes, StorageClassName: "other",
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
	}}
	s.Add(namesake)
	release()
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, controller.Log(), "UID in the precondition") })
	s.Read(t, pv.Name, namesake)
	require.Nil(t, namesake.DeletionTimestamp)
}

func TestAClaimDeletedWhileTheControllerIsDownLeaksNothing(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	claims := []*h.Claim{s.Claim("bound", "localpath", "1Mi", h.On(m.Node.Name))}
	s.Volume(s.Bound("bound"))
	reached, _ := controller.Hold("POST .*/persistentvolumes$")
	claims = append(claims, s.Claim("committed", "localpath", "1Mi", h.On(m.Node.Name)))
	reached()
	m.Signal(syscall.SIGSTOP)
	claims = append(claims, s.Claim("requested", "localpath", "1Mi", h.On(m.Node.Name)))
	awaitObject(s, claims[2])
	controller.Kill()
	m.Signal(syscall.SIGCONT)
	m.AwaitVolumes(3)
	for _, claim := range claims {
		s.Remove(claim)
	}
	controller.Start()
	m.AwaitVolumes(0)
	for _, claim := range claims {
		s.AwaitGone(objectOf(claim))
	}
}

func TestAPVDeletedBeforeItsClaimLeaksNothing(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	claim := s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	require.NoError(t, s.Delete(t.Context(), pv))
	s.Claim("later", "localpath", "1Mi", h.On(m.Node.Name))
	s.Bound("later")
	require.Len(t, m.Volumes(t), 2, "the data stays for as long as the claim")
	s.Remove(claim)
	s.AwaitGone(pv)
	m.AwaitVolumes(1)
}

func TestAClaimThatLeavesADeadNodeLeavesNothingThere(t *testing.T) {
	s, controller, dead := start(t, 10*h.MiB)
	live := s.AddMachine(s.Name+"-b", 10*h.MiB, nil)
	reached, _ := controller.Hold("PATCH .*/localpathvolumes/")
	// A directory that may be reused is committed by a write of the controller's.
	claim := s.Claim("data", s.Class(map[string]string{"pathPattern": "{{.PVC.Name}}", "reuseExisting": "true"}), "1Mi", h.On(dead.Node.Name))
	reached()
	controller.Kill()
	dead.Kill()
	s.Merge(claim, `{"metadata":{"annotations":{%q:%q}}}`, h.SelectedNode, live.Node.Name)
	controller.Start()
	require.Equal(t, live.ID, s.Bound("data").Labels[api.NodeIDLabel])
	require.Len(t, dead.Volumes(t), 1)
	dead.Start()
	dead.AwaitVolumes(0)
	require.Len(t, live.Volumes(t), 1)
}

func TestANodesAnswerAndAWithdrawalNeverBothWin(t *testing.T) {
	for _, answersFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("the node answers first: ", answersFirst), func(t *testing.T) {
			s, controller, first := start(t, 10*h.MiB)
			second := s.AddMachine(s.Name+"-b", 10*h.MiB, nil)
			first.Signal(syscall.SIGSTOP)
			claim := s.Claim("data", "localpath", "1Mi", h.On(first.Node.Name))
			awaitObject(s, claim)

			reached, release := controller.Hold("PATCH .*/localpathvolumes/")
			s.Merge(claim, `{"metadata":{"annotations":{%q:%q}}}`, h.SelectedNode, second.Node.Name)
			reached()
			winner, loser := second, first
			if answersFirst {
				winner, loser = first, second
				first.Signal(syscall.SIGCONT)
				s.Kubectl(t, "wait", "--for=jsonpath={.status.phase}=Ready", "localpathvolume/"+objectOf(claim).Name, "--timeout=3m")
			}
			release()

			pv := s.Bound("data")
			first.Signal(syscall.SIGCONT)
			require.Equal(t, winner.ID, pv.Labels[api.NodeIDLabel])
			require.DirExists(t, s.Volume(pv).Status.Path)
			h.Eventually(t, func(c *assert.CollectT) { assert.NotContains(c, s.Kubectl(c, "get", "localpathvolumes"), "-left-") })
			loser.AwaitVolumes(0)
		})
	}
}

func TestClaimsForADeadNodeDoNotHoldUpALiveOne(t *testing.T) {
	s, _, dead := start(t, 200*h.MiB)
	live := s.AddMachine(s.Name+"-b", 10*h.MiB, nil)
	dead.Kill()
	var waiting []*h.Claim
	for i := range 100 {
		waiting = append(waiting, s.Claim(fmt.Sprint("c", i), "localpath", "1Mi", h.On(dead.Node.Name)))
	}
	// All hundred are in flight at once, which no pool of workers that waited for the node could do.
	for _, claim := range waiting {
		awaitObject(s, claim)
	}
	s.Claim("live", "localpath", "1Mi", h.On(live.Node.Name))
	s.Bound("live")
	require.Empty(t, dead.Volumes(t))
	require.NoError(t, s.DeleteAllOf(t.Context(), &h.Claim{}, client.InNamespace(s.Name)))
	require.NoError(t, s.DeleteAllOf(t.Context(), &api.LocalPathVolume{}, client.MatchingLabels{api.NodeIDLabel: dead.ID}))
}

func TestDeletionsThatEveryWatchMissedAreHandled(t *testing.T) {
	s := newSpace(t)
	controller := s.StartController()
	m, leaving := s.NewMachine(10*h.MiB), s.AddMachine(s.Name+"-b", 10*h.MiB, nil)
	proxy := s.NewProxy(s.AdminToken())
	m.Join(s.Name+"-a", nil, "--config", filepath.Join(m.Dir, "config.yaml"), "--kubeconfig", proxy.Kubeconfig)
	class, retained := s.Class(nil), s.Class(nil, h.Retain)
	kept, dropped := s.Claim("kept", "localpath", "1Mi", h.On(m.Node.Name)), s.Claim("dropped", retained, "1Mi", h.On(m.Node.Name))
	object, pv := s.Volume(s.Bound("kept")), s.Bound("dropped")
	require.NoError(t, os.WriteFile(filepath.Join(object.Status.Path, "data"), nil, 0o600))
	leaving.Kill()
	unanswered := s.Claim("unanswered", "localpath", "1Mi", h.On(leaving.Node.Name))
	awaitObject(s, unanswered)
	pod := s.Pod("pod", h.Using("nothing"))
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.System, Name: s.Name}}
	s.Add(configMap)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 8)

	proxy.Blind(func() {
		controller.Blind(func() {
			for _, gone := range []client.Object{
				unanswered, dropped, pv, object, pod, configMap, leaving.Node,
				&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}}, &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: m.ID}},
			} {
				s.Remove(gone)
			}
			require.NoError(t, s.DeleteAllOf(t.Context(), &storagev1.CSIStorageCapacity{}, client.InNamespace(h.System)))
		})
	})

	require.FileExists(t, filepath.Join(s.Volume(s.Bound(kept.Name)).Status.Path, "data"))
	h.Eventually(t, func(c *assert.CollectT) {
		var order api.LocalPathVolume
		s.Read(c, objectOf(unanswered).Name, &order)
		assert.Equal(c, &api.Order{Action: api.ActionAbandon}, order.Spec.Order)
	})
	awaitCapacity(s, "localpath", api.NodeIDLabel, m.ID, 8)
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, -1)
	awaitCapacity(s, "localpath", api.NodeIDLabel, leaving.ID, -1)
	require.Len(t, m.Volumes(t), 2)
	require.NotContains(t, controller.Log()+m.Log(), "panic")
}

func TestAnotherControllerTakesOverInABurst(t *testing.T) {
	s, leader, m := start(t, 100*h.MiB, "--leader-elect")
	standby := s.StartController("--leader-elect")
	for i := range 40 {
		if s.Claim(fmt.Sprint("c", i), "localpath", "1Mi", h.On(m.Node.Name)); i == 20 {
			require.Empty(t, standby.Requests("POST .*/localpathvolumes"))
			leader.Kill()
		}
	}
	for i := range 40 {
		s.Bound(fmt.Sprint("c", i))
	}
	m.AwaitVolumes(40)
	h.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, standby.Requests("POST .*/persistentvolumes")) })
}

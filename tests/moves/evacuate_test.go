package moves_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestANodeIsEvacuated(t *testing.T) {
	s := newSite(t)
	a, b, c := s.addNode(ext4(t, "default")), s.addNode(ext4(t, "default")), s.addNode(ext4(t, "default"))
	s.startKubelet()
	s.startSnapshots()
	s.statefulSet("db", 3, a, []h.Claim{template("data", "localpath"), template("wal", "localpath")})

	// Beside those: a snapshot whose claim is gone, a Released volume, a volume with no PV, and a PV that is not ours.
	s.Claim("gone", "localpath", "16Mi", h.On(a.name))
	gone := s.Bound("gone")
	s.Snapshot("lone", "gone", "required")
	s.Taken("lone")
	s.Remove(&h.Claim{ObjectMeta: s.Meta("gone")})
	s.AwaitGone(gone)
	retained := s.Class(nil, h.Retain)
	for _, name := range []string{"released", "unowned"} {
		s.Claim(name, retained, "16Mi", h.On(a.name))
		pv := s.Bound(name)
		s.Volume(pv)
		s.Remove(&h.Claim{ObjectMeta: s.Meta(name)})
		if name == "unowned" {
			s.Remove(pv)
		}
	}
	s.Listed("unowned.*Unowned")
	plain := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Spec: *gone.Spec.DeepCopy()}
	plain.Spec.PersistentVolumeSource, plain.Spec.ClaimRef = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/opt/plain"}}, nil
	plain.Spec.StorageClassName = ""
	s.Add(plain)

	plan, dryErr := s.CLI("evacuate", a.name, "--dry-run")
	require.ErrorContains(t, dryErr, "CANNOT be taken away")
	require.Contains(t, plan, "localpath adopt "+plain.Name)
	require.Contains(t, plan, "pod db-2 is evicted")
	require.Empty(t, s.Kubectl(t, "get", "localpathmoves", "-o", "name"))

	fewest := 3
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) { fewest = min(fewest, s.kubelet.running()) }, time.Millisecond)
	})
	t.Log("The command and the controller are killed, and the command joins the same request again.")
	first := h.StartProcess(t, h.Binary(), "evacuate", a.name, "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, first.Log(), "Finishing") })
	first.Kill()
	s.controller.Kill()
	s.refused("a request with other options has not ended", "evacuate", a.name, "--force")
	s.controller.Start()
	output, err := s.CLI("evacuate", a.name, "--timeout", h.Patience.String())
	stop()
	watching.Wait()
	require.Equal(t, 2, fewest, "one replica is down at a time")
	require.ErrorContains(t, err, "CANNOT be taken away")
	require.Contains(t, output, "Joining the request")
	require.Contains(t, output, "PV plain keeps data at /opt/plain")

	s.Remove(plain)
	require.Contains(t, s.run("evacuate", a.name), "Node "+a.name+" holds no volume or snapshot, and can be taken away")
	require.Equal(t, ".localpath\nlost+found", listPool(t, a.pools["default"]))
	replicas := []*node{s.ready("db-0"), s.ready("db-1"), s.ready("db-2")}
	require.Subset(t, replicas, []*node{b, c}, "the replicas are spread")
	_, lone := s.Taken("lone")
	require.NotEqual(t, a.name, lone.Spec.NodeName)

	t.Log("Nothing lands there until it is opened again.")
	s.refused("is being evacuated", "move", "data-db-0", "--to", a.name)
	s.Claim("late", "localpath", "16Mi")
	s.Pod("late", h.Using("late"), h.Needing(corev1.LabelHostname, a.name))
	s.Event("late", "FailedScheduling.*were unschedulable")
	s.Kubectl(t, "uncordon", a.name)
	s.Event("late", "FailedScheduling.*did not have enough free storage")
	s.Kubectl(t, "cordon", a.name)
	s.run("evacuate", a.name, "--undo")
	require.Equal(t, a, s.ready("late"))
}

func TestAPoolIsEvacuatedFromADrainedNode(t *testing.T) {
	s := newSite(t)
	a, b := s.addNode(ext4(t, "old", "new")), s.addNode(ext4(t, "new"))
	s.startKubelet()
	class := s.Class(map[string]string{"pool": "old"})
	s.statefulSet("db", 1, a, []h.Claim{template("data", class), template("wal", class)})
	s.refused(`has no pool "typo"`, "evacuate", a.name, "--pool", "typo")

	t.Log("A class that names the pool keeps its volumes there.")
	output, err := s.CLI("evacuate", a.name, "--pool", "old")
	require.ErrorContains(t, err, "pool old of node "+a.name+" CANNOT be taken away")
	require.Contains(t, output, "it has no pool old")

	s.Kubectl(t, "delete", "storageclass", class)
	require.Contains(t, s.run("evacuate", a.name, "--pool", "old"), "its disk can be taken away")
	require.Equal(t, a, s.ready("db-0"))
	require.Equal(t, 2, s.kubelet.starts(), "both claims change disks with one eviction")
	require.Equal(t, "new", s.Volume(s.Bound("wal-db-0")).Status.Pool)

	t.Log("After a drain, doctor's cure brings the pod back.")
	s.Kubectl(t, "drain", a.name)
	s.Diagnosis("cordoned.*localpath evacuate "+a.name, "-n", s.Name, "pod/db-0")
	s.run("evacuate", a.name)
	require.Equal(t, b, s.ready("db-0"))
	require.Equal(t, b.ID, s.Bound("data-db-0").Labels[api.NodeIDLabel])
}

func TestAnEvacuationOutlivesItsCommandAndTheDeletedNodeIsForgotten(t *testing.T) {
	s, a, b := start(t)
	s.statefulSet("db", 2, a, []h.Claim{template("data", "localpath")})

	command := h.StartProcess(t, h.Binary(), "evacuate", a.name, "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { s.Read(c, a.name, &api.LocalPathEvacuation{}) })
	command.Kill()
	s.Kubectl(t, "wait", "--for=condition=Ready", "localpathevacuation/"+a.name, "--timeout", h.Patience.String())
	require.Equal(t, []*node{b, b}, []*node{s.ready("db-0"), s.ready("db-1")})
	require.Contains(t, s.controller.Log(), "it is in node "+a.name)

	var disks api.LocalPathNode
	h.Eventually(t, func(c *assert.CollectT) {
		disks = api.LocalPathNode{}
		s.Read(c, a.ID, &disks)
		assert.NotEmpty(c, disks.Status.Replicas, "the fenced copies are still kept")
	})
	a.Kill()
	s.Remove(a.Node)
	s.AwaitGone(&disks)
	require.NotContains(t, s.Localpath("df")+s.Localpath("ls", "-A"), a.name)
}

func TestAnEvacuationTakesALargerBudgetAndSurvivesACancelledMove(t *testing.T) {
	s, a, b := start(t)
	for _, name := range []string{"db", "mq"} {
		s.statefulSet(name, 1, a, []h.Claim{template("data", "localpath")})
		// So many files take a pass some milliseconds on any machine.
		h.Run(t, "sh", "-ec", `cd "$0"; seq 2000 | xargs touch`, s.Volume(s.Bound("data-"+name+"-0")).Status.Path)
	}

	_, err := s.CLI("evacuate", a.name, "--max-downtime=1us", "--timeout=1s")
	require.ErrorContains(t, err, "The cluster goes on with the work")
	s.awaitMessage("data-db-0", "the budget is 1µs")
	s.awaitMessage("data-mq-0", "the budget is 1µs")
	s.Remove(s.moveOf("data-mq-0"))

	output, err := s.CLI("evacuate", a.name, "--max-downtime=1m", "--timeout", h.Patience.String())
	require.ErrorContains(t, err, "CANNOT be taken away")
	require.Contains(t, output, "data-mq-0 is still here: someone has deleted the request")
	require.Equal(t, []*node{b, a}, []*node{s.ready("db-0"), s.ready("mq-0")})
}

func TestUndoingAnEvacuationStopsIt(t *testing.T) {
	s, a, _ := start(t)
	s.Claim("idle", "localpath", "32Mi", h.On(a.name))
	s.Volume(s.Bound("idle"))
	s.controller.Kill()

	_, err := s.CLI("evacuate", a.name, "--timeout=1s")
	require.ErrorContains(t, err, "The cluster goes on with the work")
	s.run("evacuate", a.name, "--undo")
	require.Empty(t, s.Kubectl(t, "get", "localpathevacuations", "-o", "name"))
}

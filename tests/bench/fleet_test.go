package bench_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const (
	fleetNodes   = 1000
	fleetVolumes = 10_000
	// fleetMark is in every object that belongs to a simulated node.
	fleetMark = "simulated-"
)

// BenchmarkFleet runs the real controller and one real node among many whose kubelets and agents are simulated.
func BenchmarkFleet(b *testing.B) {
	cluster := h.UpFor(b, h.Latest, 0)
	require.NoError(b, cluster.Install())
	snapshotController := cluster.StartSnapshotController(b)
	s := cluster.NewSpace(b)
	controller := s.StartController()
	node, traffic := s.AddWatchedMachine("real", h.GiB)
	// The copies below have the size and the shape of what the real parts write.
	model := provision(s, node, "model")
	backup := takeScheduledBackup(s, node)
	snapshotController.Kill()
	cluster.Do(b, "stop", "cp", "kcm")
	cluster.Do(b, "stop", "cp", "scheduler")

	var disks api.LocalPathNode
	s.Read(b, node.ID, &disks)
	disks.Status.Transfers = api.Endpoint{Address: "127.0.0.1:1", Fingerprint: strings.Repeat("0", 64)}
	each(b, fleetNodes, func(i int) error { return simulateNode(s, i, disks.Status) })
	controller.Kill()
	each(b, fleetVolumes, func(i int) error { return simulateVolume(s, i, model, backup) })

	var start samples
	start.time(func() {
		controller.Start()
		awaitFleet(s)
		answerForStandbys(b, s)
	})
	b.Run("writes", func(b *testing.B) {
		const count = 20
		h.AwaitQuiet(b, 10*time.Second, controller, node, traffic)
		before := len(controller.OwnWrites()) + len(traffic.OwnWrites())
		// Far enough apart that no two reports of room are merged.
		for i := range count {
			provision(s, node, fmt.Sprint("new-", i))
			time.Sleep(time.Second)
		}
		h.AwaitQuiet(b, 10*time.Second, controller, node, traffic)
		atMost(b, float64(len(controller.OwnWrites())+len(traffic.OwnWrites())-before)/count, 6, "writes/volume")

		before = len(controller.Writes()) + len(traffic.Writes())
		cpu := cpuOf(controller.PID())
		time.Sleep(90 * time.Second) // The idle stretch is what is measured.
		now := cpuOf(controller.PID())
		atMost(b, float64(len(controller.Writes())+len(traffic.Writes())-before), 0, "idle-writes")
		report(b, (now-cpu)/90, "idle-millicores")
	})
	b.Run("controller", func(b *testing.B) {
		status := statusOf(b, controller.Process)
		report(b, start.median()/1000, "s-to-settle")
		report(b, inMiB(status.RssAnon), "MiB-anon")
		atMost(b, inMiB(status.VmHWM), 300, "MiB-peak-rss")
	})
	b.Run("node", func(b *testing.B) {
		require.Contains(b, traffic.Received(), model.Name)
		atMost(b, float64(strings.Count(traffic.Received(), fleetMark)), 0, "mentions-of-others")
	})
}

// provision hands a claim to the controller as the controller manager would, and returns its PV.
func provision(s *h.Space, node *h.Machine, name string) *corev1.PersistentVolume {
	claim := s.Claim(name, "localpath", "32Mi", h.On(node.Node.Name), h.Annotated(h.HandedTo, h.DriverName))
	pv := &corev1.PersistentVolume{}
	h.Eventually(s.T, func(c *assert.CollectT) { s.Read(c, "pvc-"+string(claim.UID), pv) })
	s.Volume(pv)
	return pv
}

func fleetName(i int) string { return fmt.Sprintf("%s%04d", fleetMark, i%fleetNodes) }

func simulateNode(s *h.Space, i int, status api.NodeStatus) error {
	name := fleetName(i)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.NodeIDLabel: name, corev1.LabelHostname: name}}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for n := range 15 {
		node.Labels[fmt.Sprint("cloud.example.test/label-", n)] = "some-value"
	}
	// Kubelet lists up to 50 images, which are most of a Node.
	for n := range 50 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("example.test/app@sha256:%064d", n)}})
	}
	disks := &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := errors.Join(s.Create(s.T.Context(), node), s.Create(s.T.Context(), disks)); err != nil {
		return err
	}
	unreported := client.MergeFrom(disks.DeepCopy())
	disks.Status = status
	disks.Status.Applicants = []api.Applicant{{NodeName: name, Since: metav1.NowMicro()}}
	return s.Status().Patch(s.T.Context(), disks, unreported)
}

func simulateVolume(s *h.Space, i int, model *corev1.PersistentVolume, backup scheduledBackup) error {
	ctx, node, handle := s.T.Context(), fleetName(i), "pvc-"+string(uuid.NewUUID())
	claim := &h.Claim{ObjectMeta: s.Meta(fmt.Sprint("data-postgres-", i)), Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: handle, StorageClassName: &model.Spec.StorageClassName, AccessModes: model.Spec.AccessModes,
		Resources: corev1.VolumeResourceRequirements{Requests: model.Spec.Capacity},
	}}
	claim.Labels = map[string]string{"app.kubernetes.io/name": "postgres", "app.kubernetes.io/instance": "shop"}
	if hasBackups(i) {
		claim.Labels[scheduledLabel] = "true"
	}
	claim.Annotations = map[string]string{
		h.SelectedNode: node, h.HandedTo: h.DriverName, "volume.beta.kubernetes.io/storage-provisioner": h.DriverName,
		"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes",
	}
	if err := s.Create(ctx, claim); err != nil {
		return err
	}
	pv := model.DeepCopy()
	pv.Name, pv.UID, pv.ResourceVersion, pv.ManagedFields, pv.Labels[api.NodeIDLabel] = handle, "", "", nil, node
	pv.Spec.CSI.VolumeHandle, pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID = handle, claim.Name, claim.UID
	if hasStandby(i) {
		pv.Annotations["localpath.io/standby"] = "true"
	}
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, requirement := range append(term.MatchExpressions, term.MatchFields...) {
			requirement.Values[0] = node
		}
	}
	poolUUID := pv.Spec.CSI.VolumeAttributes["localpath.io/pool-uuid"]
	object := newVolume(node, node, api.ObjectReference{Namespace: s.Name, Name: claim.Name, UID: claim.UID})
	object.Name, object.Spec.Handle, object.Spec.Stage, object.Spec.PoolUUID = handle, handle, api.StageBound, poolUUID
	if err := errors.Join(s.Create(ctx, pv), s.Create(ctx, object)); err != nil {
		return err
	}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: pv.Spec.AccessModes, Capacity: pv.Spec.Capacity}
	pv.Status.Phase = corev1.VolumeBound
	object.Status = api.VolumeStatus{Enforced: new(false), DataStatus: api.DataStatus{
		Phase: api.PhaseReady, Incarnation: pv.Spec.CSI.VolumeAttributes["localpath.io/incarnation"], Pool: "default", PoolUUID: poolUUID,
		Path: "/var/lib/localpath/" + handle + "_" + s.Name + "_" + claim.Name, Form: "directory", Size: object.Spec.Size,
	}}
	err := errors.Join(s.Status().Update(ctx, claim), s.Status().Update(ctx, pv), s.Status().Update(ctx, object))
	if err != nil || !hasBackups(i) {
		return err
	}
	return backup.copyFor(s, claim)
}

// awaitFleet waits until every node has its room published for the classes, and is guarded against autoscalers.
func awaitFleet(s *h.Space) {
	require.EventuallyWithT(s.T, func(c *assert.CollectT) {
		nodes := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
		require.NoError(c, s.List(s.T.Context(), &nodes))
		for _, node := range nodes.Items {
			require.Contains(c, node.Annotations, "karpenter.sh/do-not-disrupt")
		}
		var capacities storagev1.CSIStorageCapacityList
		require.NoError(c, s.List(s.T.Context(), &capacities))
		require.Greater(c, len(capacities.Items), 2*fleetNodes)
	}, h.Patience, 2*time.Second)
}

package doctor_test

import (
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/doctor"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const gib = 1 << 30

// world is a cluster of plain objects. It starts healthy: nodes n1 and n2 have 10Gi each, and in namespace shop
// pod db-0 runs on n1 with claim data. A pointer into it holds until the next object of its kind is added.
type world struct {
	inventory.Objects

	facts doctor.Facts
}

func newWorld() *world {
	w := &world{facts: doctor.Facts{
		Now: time.Now(), ServerVersion: "v1.34.3", Namespace: "localpath-system",
		Controller: &appsv1.Deployment{Status: appsv1.DeploymentStatus{ObservedGeneration: 1, AvailableReplicas: 1}},
	}}
	w.addNode("n1")
	w.addNode("n2")
	w.addClass("localpath", nil)
	w.addBoundClaim("data", "n1")
	run(w.addPod("db-0", "data"), "n1")
	return w
}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)}
}

func add[T any](list *[]T, item T) *T {
	*list = append(*list, item)
	return &(*list)[len(*list)-1]
}

func onlinePool(name string) api.Pool {
	return api.Pool{
		Name: name, Path: "/mnt/" + name, Disk: name, Condition: api.PoolOnline, Schedulable: true,
		Total: 20 * gib, Used: gib, Available: 19 * gib, Reservable: 10 * gib, Free: 10 * gib,
	}
}

func (w *world) addNode(name string) {
	add(&w.Nodes, corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.NodeIDLabel: "id-" + name, corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
	add(&w.LocalNodes, api.LocalPathNode{
		ObjectMeta: metav1.ObjectMeta{Name: "id-" + name}, Spec: api.NodeSpec{NodeName: name},
		Status: api.NodeStatus{OS: "linux", Protocol: api.Protocol, Pools: []api.Pool{onlinePool("default")}},
	})
}

func (w *world) addClass(name string, parameters map[string]string) {
	add(&w.facts.Classes, storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: volume.DriverName, Parameters: parameters,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
}

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

func (w *world) addClaim(name, class, size string) *corev1.PersistentVolumeClaim {
	return add(&w.facts.Claims, corev1.PersistentVolumeClaim{ObjectMeta: meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, Resources: corev1.VolumeResourceRequirements{Requests: storage(size)},
	}})
}

func (w *world) addBoundClaim(name, node string) {
	claim := w.addClaim(name, "localpath", "1Gi")
	claim.Spec.VolumeName = "pv-" + name
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: storage("1Gi")}

	local := &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: "id-" + node}, Spec: api.NodeSpec{NodeName: node}}
	object := add(&w.LocalVolumes, *convert.NewVolume("pv-"+name, local, api.StageBound))
	object.Spec.Claim = api.ObjectReference{Namespace: "shop", Name: name}
	object.Status.DataStatus = api.DataStatus{
		Phase: api.PhaseReady, Pool: "default", Path: "/mnt/default/" + name, Form: "directory", Size: resource.MustParse("1Gi"),
	}

	pv := add(&w.PVs, *convert.PVOf(object, volume.SubPath{}))
	pv.Name, pv.UID, pv.Status.Phase = "pv-"+name, types.UID("uid-pv-"+name), corev1.VolumeBound
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: name, UID: claim.UID}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	topology.Identity{ID: local.Name, Name: node, HostnameLabel: node}.Pin(pv, topology.Joined)
}

// addPod adds a pod that the scheduler has refused.
func (w *world) addPod(name string, claims ...string) *corev1.Pod {
	pod := add(&w.facts.Pods, corev1.Pod{ObjectMeta: meta(name), Status: corev1.PodStatus{
		Phase: corev1.PodPending,
		Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "1 Insufficient cpu",
		}},
	}})
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		add(&pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
	return pod
}

func run(pod *corev1.Pod, node string) {
	pod.Spec.NodeName, pod.Status = node, corev1.PodStatus{Phase: corev1.PodRunning}
}

func (w *world) addWarning(name, reason, message string, age time.Duration) {
	add(&w.facts.Warnings, corev1.Event{
		InvolvedObject: corev1.ObjectReference{UID: meta(name).UID}, Reason: reason, Message: message,
		LastTimestamp: metav1.NewTime(w.facts.Now.Add(-age)),
	})
}

// addSnapshot adds the VolumeSnapshot nightly of claim data, as it is when it is asked for.
func (w *world) addSnapshot() *snapshotv1.VolumeSnapshot {
	snapshot := add(&w.facts.Snapshots, snapshotv1.VolumeSnapshot{ObjectMeta: meta("nightly")})
	snapshot.CreationTimestamp, snapshot.Spec.Source.PersistentVolumeClaimName = metav1.NewTime(w.facts.Now), new("data")
	return snapshot
}

// takeSnapshot adds nightly with its content and its object.
func (w *world) takeSnapshot(status api.DataStatus) {
	snapshot := w.addSnapshot()
	snapshot.Status = &snapshotv1.VolumeSnapshotStatus{
		BoundVolumeSnapshotContentName: new("content"), ReadyToUse: new(status.Phase == api.PhaseReady),
	}

	content := add(&w.Contents, snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: "content"}})
	content.Spec.Driver, content.Spec.VolumeSnapshotRef.UID = volume.DriverName, snapshot.UID

	object := add(&w.LocalSnapshots, api.LocalPathSnapshot{Status: api.SnapshotStatus{DataStatus: status}})
	object.Name, object.Labels = "snapshot-"+string(snapshot.UID), map[string]string{api.NodeIDLabel: "id-n1"}
}

// uninstall takes away what helm uninstall does.
func (w *world) uninstall() {
	w.NoCRDs, w.NoCSIDriver, w.LocalNodes, w.LocalVolumes = true, true, nil, nil
	w.facts.Controller, w.facts.Classes = nil, nil
}

func (w *world) examine(t *testing.T, args ...string) doctor.Report {
	t.Helper()
	given := ""
	if len(args) > 0 {
		given = "shop"
	}
	readings, err := doctor.ParseTarget(args, given, "shop")
	require.NoError(t, err)

	w.facts.Cluster = inventory.New(w.Objects)
	return doctor.Examine(&w.facts, readings[0])
}

// scenario is a change to the healthy world, and all that doctor then says of a target.
type scenario struct {
	name   string
	target string
	change func(w *world)
	// want has a pattern for each finding, as "subject: problem => fix", and then for each open point.
	want []string
}

func play(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld()
			s.change(w)
			report := w.examine(t, strings.Fields(s.target)...)

			var said []string
			for _, finding := range report.Findings {
				said = append(said, finding.Subject+": "+finding.Problem+" => "+finding.Fix)
				assert.NotEmpty(t, finding.Fix)
				assert.NotContains(t, finding.Problem+finding.Fix, "%!")
			}
			for _, point := range report.Open {
				said = append(said, "open "+point)
			}

			require.Len(t, said, len(s.want), strings.Join(said, "\n"))
			for i, pattern := range s.want {
				assert.Regexp(t, pattern, said[i])
			}

			if len(report.Findings) > 0 && !strings.HasPrefix(s.target, "s") {
				assert.NotEmpty(t, w.examine(t).Findings, "the whole cluster shows what a part does")
			}
		})
	}
}

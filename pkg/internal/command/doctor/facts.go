package doctor

import (
	"context"
	"slices"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

const controllerName = "localpath-controller"

// Facts are all that an examination goes by. Namespaced objects are those of the target's namespace, if it has one.
type Facts struct {
	*inventory.Cluster

	Now           time.Time
	ServerVersion string
	// Namespace is the one that localpath is installed in.
	Namespace string
	// Controller is nil if there is no such Deployment.
	Controller *appsv1.Deployment

	Pods            []corev1.Pod
	Claims          []corev1.PersistentVolumeClaim
	StatefulSets    []appsv1.StatefulSet
	Snapshots       []snapshotv1.VolumeSnapshot
	Groups          []groupv1.VolumeGroupSnapshot
	GroupClasses    []groupv1.VolumeGroupSnapshotClass
	Warnings        []corev1.Event
	Classes         []storagev1.StorageClass
	SnapshotClasses []snapshotv1.VolumeSnapshotClass

	Schedules []api.LocalPathSchedule
	// Namespaces are read only if there is a schedule.
	Namespaces []corev1.Namespace
	StoreTasks []api.LocalPathStoreTask
	Stores     []StoreTrial
	// Evacuations are read only while a node is being drained.
	Evacuations []api.LocalPathEvacuation

	// Replacing are the journals of the PVs whose replacement has not ended.
	Replacing []replacement.Journal
	// ConfiguredNodes are the node names in localpath's configuration, unless that is unreadable.
	ConfiguredNodes []string
	Rancher         []rancher.Review

	// Unread lists the resources that the user may not read.
	Unread []inventory.Resource
}

// Gather reads the facts for a target. Namespace is the one that localpath is installed in.
func Gather(ctx context.Context, reader client.Reader, namespace string, target Target) (*Facts, error) {
	cluster, err := inventory.Read(ctx, reader, inventory.LocalNodes, inventory.LocalVolumes, inventory.Nodes, inventory.PVs)
	if err != nil {
		return nil, err
	}

	facts := &Facts{Cluster: cluster, Now: time.Now(), Namespace: namespace, Unread: slices.Clone(cluster.Forbidden)}
	if err := facts.gatherWorkloads(ctx, reader, target); err != nil {
		return nil, err
	}

	err = facts.gatherConfigMaps(ctx, reader, target)
	if apierrors.IsForbidden(err) {
		facts.Unread = append(facts.Unread, "configmaps")
	} else if err != nil {
		return nil, err
	}

	slices.Sort(facts.Unread)
	facts.Unread = slices.Compact(facts.Unread)
	return facts, nil
}

func (f *Facts) gatherWorkloads(ctx context.Context, reader client.Reader, target Target) error {
	var (
		pods            corev1.PodList
		claims          corev1.PersistentVolumeClaimList
		classes         storagev1.StorageClassList
		statefulSets    appsv1.StatefulSetList
		snapshots       snapshotv1.VolumeSnapshotList
		snapshotClasses snapshotv1.VolumeSnapshotClassList
		groups          groupv1.VolumeGroupSnapshotList
		groupClasses    groupv1.VolumeGroupSnapshotClassList
		warnings        corev1.EventList
		deployments     appsv1.DeploymentList
		storeTasks      api.LocalPathStoreTaskList
		schedules       api.LocalPathScheduleList
		namespaces      corev1.NamespaceList
	)
	scope := client.InNamespace(target.Namespace)

	// Without one of these, what exists would be called missing.
	needed := inventory.Lister{Reader: reader}
	needed.List(ctx, "pods", &pods, scope)
	needed.List(ctx, "persistentvolumeclaims", &claims, scope)
	needed.List(ctx, "storageclasses", &classes)
	if target.Kind == StatefulSet {
		needed.List(ctx, "statefulsets", &statefulSets, scope)
	}
	if len(needed.Forbidden) > 0 {
		return inventory.ForbiddenError(needed.Forbidden)
	}

	rest := inventory.Lister{Reader: reader, Err: needed.Err}
	rest.List(ctx, inventory.VolumeSnapshots, &snapshots, scope)
	rest.List(ctx, "volumesnapshotclasses", &snapshotClasses)
	rest.List(ctx, "volumegroupsnapshots", &groups, scope)
	if len(groups.Items) > 0 {
		rest.List(ctx, "volumegroupsnapshotclasses", &groupClasses)
	}
	if target == (Target{}) || target.Kind == Store {
		rest.List(ctx, "localpathstoretasks", &storeTasks)
	}
	if slices.ContainsFunc(f.LocalNodes, func(node api.LocalPathNode) bool { return node.Spec.Draining }) && target.Namespace == "" {
		var evacuations api.LocalPathEvacuationList
		rest.List(ctx, "localpathevacuations", &evacuations)
		f.Evacuations = evacuations.Items
	}
	rest.List(ctx, "localpathschedules", &schedules)
	if len(schedules.Items) > 0 {
		rest.List(ctx, "namespaces", &namespaces)
	}
	rest.List(ctx, "events", &warnings, scope, client.MatchingFields{"type": corev1.EventTypeWarning})
	rest.List(ctx, "deployments", &deployments,
		client.InNamespace(f.Namespace), client.MatchingFields{"metadata.name": controllerName})

	f.Pods, f.Claims, f.Classes, f.StatefulSets = pods.Items, claims.Items, classes.Items, statefulSets.Items
	f.Snapshots, f.SnapshotClasses, f.Warnings = snapshots.Items, snapshotClasses.Items, warnings.Items
	f.Groups, f.GroupClasses, f.StoreTasks = groups.Items, groupClasses.Items, storeTasks.Items
	f.Schedules, f.Namespaces = schedules.Items, namespaces.Items
	f.Unread = append(f.Unread, rest.Forbidden...)
	if len(deployments.Items) > 0 {
		f.Controller = &deployments.Items[0]
	}
	return rest.Err
}

func (f *Facts) gatherConfigMaps(ctx context.Context, reader client.Reader, target Target) error {
	var err error
	f.Replacing, err = replacement.Unfinished(ctx, reader, f.Namespace)
	if err != nil {
		return err
	}

	if target != (Target{}) && target.Kind != Node {
		return nil
	}

	text, textErr := kube.ConfigText(ctx, reader, f.Namespace, config.MapName, config.Key)
	if apierrors.ReasonForError(textErr) != "" {
		return textErr
	}
	// The nodes report what is wrong with it.
	parsed, _ := config.Parse(text)
	f.ConfiguredNodes = parsed.NodeNames()

	f.Rancher, err = rancher.ReviewAll(ctx, reader, f.Classes)
	return err
}

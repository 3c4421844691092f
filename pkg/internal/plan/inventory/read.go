package inventory

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The labels of localpath's own pods.
const (
	AppLabel       = "app.kubernetes.io/name"
	ComponentLabel = "app.kubernetes.io/component"
)

// Resource is a kind of object, named as RBAC names it.
type Resource string

// The resources whose absence changes what can be said.
const (
	LocalNodes      Resource = "localpathnodes"
	LocalVolumes    Resource = "localpathvolumes"
	LocalSnapshots  Resource = "localpathsnapshots"
	Replicas        Resource = "localpathreplicas"
	Nodes           Resource = "nodes"
	PVs             Resource = "persistentvolumes"
	VolumeSnapshots Resource = "volumesnapshots"
	Contents        Resource = "volumesnapshotcontents"
)

// Lister lists as much as its user may see. After an error it does nothing more.
type Lister struct {
	Reader client.Reader

	Forbidden []Resource
	Err       error
}

// List fills a list. It reports whether the cluster lacks the kind altogether, as when its CRD is not installed.
func (l *Lister) List(
	ctx context.Context, resource Resource, list client.ObjectList, options ...client.ListOption,
) (absent bool) {
	if l.Err != nil {
		return false
	}

	err := l.Reader.List(ctx, list, options...)
	switch {
	case apierrors.IsNotFound(err):
		return true
	case apierrors.IsForbidden(err):
		l.Forbidden = append(l.Forbidden, resource)
	case err != nil:
		l.Err = fmt.Errorf("list %s: %w", resource, err)
	}
	return false
}

// Read reads a cluster. It fails if the user may not read a needed resource, and does without any other.
func Read(ctx context.Context, reader client.Reader, needed ...Resource) (*Cluster, error) {
	var (
		localNodes     api.LocalPathNodeList
		localVolumes   api.LocalPathVolumeList
		localSnapshots api.LocalPathSnapshotList
		replicaObjects api.LocalPathReplicaList
		moves          api.LocalPathMoveList
		nodes          corev1.NodeList
		csiNodes       storagev1.CSINodeList
		drivers        storagev1.CSIDriverList
		pods           corev1.PodList
		pvs            corev1.PersistentVolumeList
		snapshots      snapshotv1.VolumeSnapshotList
		contents       snapshotv1.VolumeSnapshotContentList
	)
	const csiDrivers Resource = "csidrivers"

	lister := Lister{Reader: reader}
	lister.List(ctx, LocalVolumes, &localVolumes)
	noCRDs := lister.List(ctx, LocalNodes, &localNodes)
	lister.List(ctx, LocalSnapshots, &localSnapshots)
	lister.List(ctx, Replicas, &replicaObjects)
	lister.List(ctx, "localpathmoves", &moves)
	lister.List(ctx, Nodes, &nodes)
	lister.List(ctx, "csinodes", &csiNodes)
	lister.List(ctx, csiDrivers, &drivers, client.MatchingFields{"metadata.name": volume.DriverName})
	lister.List(ctx, "pods", &pods, client.MatchingLabels{AppLabel: "localpath"})
	lister.List(ctx, PVs, &pvs)
	lister.List(ctx, VolumeSnapshots, &snapshots)
	lister.List(ctx, Contents, &contents)
	if lister.Err != nil {
		return nil, lister.Err
	}

	for _, resource := range needed {
		if slices.Contains(lister.Forbidden, resource) {
			return nil, ForbiddenError{resource}
		}
	}

	isController := func(pod corev1.Pod) bool { return pod.Labels[ComponentLabel] == "controller" }
	return New(Objects{
		NoCRDs:      noCRDs,
		NoCSIDriver: len(drivers.Items) == 0 && !slices.Contains(lister.Forbidden, csiDrivers),

		LocalNodes: localNodes.Items, LocalVolumes: localVolumes.Items, LocalSnapshots: localSnapshots.Items,
		Replicas: replicaObjects.Items, Moves: moves,
		Nodes: nodes.Items, CSINodes: csiNodes.Items, DriverPods: slices.DeleteFunc(pods.Items, isController),
		PVs: pvs.Items, VolumeSnapshots: snapshots.Items, Contents: contents.Items,
		Forbidden: lister.Forbidden,
	}), nil
}

// ReadInstalled is Read for a command that has nothing to say without localpath's objects.
func ReadInstalled(ctx context.Context, reader client.Reader, needed ...Resource) (*Cluster, error) {
	cluster, err := Read(ctx, reader, needed...)
	if err != nil {
		return nil, err
	}
	if cluster.NoCRDs {
		return nil, fmt.Errorf("the cluster has no %s: is localpath installed on this cluster?", LocalNodes)
	}
	return cluster, nil
}

// ForbiddenError is a list of what a command needs, and its user may not read.
type ForbiddenError []Resource

func (e ForbiddenError) Error() string {
	return fmt.Sprintf("it is forbidden to you to list %v: ask the cluster's admin for that right. "+
		"Without it, ls, doctor and backups can look at a namespace of your own, with -n", []Resource(e))
}

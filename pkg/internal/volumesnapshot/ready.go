package volumesnapshot

import (
	"context"
	"errors"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// ErrNoAPI says what to install.
var ErrNoAPI = errors.New("the cluster has no VolumeSnapshot API: install the CRDs and the snapshot-controller of " +
	"kubernetes-csi/external-snapshotter")

// CheckAPI fails if the cluster has no VolumeSnapshots.
func CheckAPI(ctx context.Context, server client.Reader, namespace string) error {
	err := server.List(ctx, &snapshotv1.VolumeSnapshotList{}, client.InNamespace(namespace), client.Limit(1))
	if apierrors.IsNotFound(err) {
		return ErrNoAPI
	}
	return err
}

// ReadyContent returns a VolumeSnapshot and its content, or a refusal that says why it cannot be restored.
func ReadyContent(
	ctx context.Context, server client.Reader, namespace, name string,
) (*snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotContent, error) {
	snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, server, namespace, name)
	if err != nil {
		return nil, nil, err
	}
	if snapshot == nil || !IsReady(snapshot) {
		return nil, nil, kube.Refuse("VolumeSnapshot %s does not exist, or is not ready: see kubectl -n %s get volumesnapshots", name, namespace)
	}

	content, err := kube.Find[snapshotv1.VolumeSnapshotContent](ctx, server, "", ptr.Deref(snapshot.Status.BoundVolumeSnapshotContentName, ""))
	if err != nil {
		return nil, nil, err
	}
	isBound := content != nil && content.Spec.VolumeSnapshotRef.UID == snapshot.UID && content.Status != nil
	if !isBound || !volume.IsDriver(content.Spec.Driver) {
		return nil, nil, kube.Refuse("VolumeSnapshot %s is not bound to a snapshot of %s", name, volume.DriverName)
	}
	return snapshot, content, nil
}

// ReadyOnNode is ReadyContent for a snapshot that lies on a node, and returns its object.
func ReadyOnNode(ctx context.Context, server client.Reader, namespace, name string) (*api.LocalPathSnapshot, error) {
	_, content, err := ReadyContent(ctx, server, namespace, name)
	if err != nil {
		return nil, err
	}
	if b := backup.In(content); b != nil {
		return nil, kube.Refuse("VolumeSnapshot %s is a backup, which lies in store %s and on no node", name, b.Store)
	}
	object, err := kube.Find[api.LocalPathSnapshot](ctx, server, "", topology.ObjectName(kube.GivenHandle(content)))
	if err != nil {
		return nil, err
	}
	if object == nil || object.Status.Phase != api.PhaseReady {
		return nil, kube.Refuse("snapshot %[1]s is not ready on its node: see localpath doctor volumesnapshot/%[1]s", name)
	}
	return object, nil
}

package snapshot

import (
	"context"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The manifests cannot hold a snapshot class, since they must apply where its CRD is missing. So the controller makes it.

func atomicParameters() map[string]string { return map[string]string{"atomic": "required"} }

func newClass() client.Object {
	return &snapshotv1.VolumeSnapshotClass{
		Driver: volume.DriverName, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Parameters: atomicParameters(),
	}
}

func newGroupClass() client.Object {
	return &groupv1.VolumeGroupSnapshotClass{
		Driver: volume.DriverName, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Parameters: atomicParameters(),
	}
}

// keepClass makes the class whenever it is missing, and never changes one that is there.
func (r reconciler) keepClass(mgr manager.Manager, name string, class func() client.Object) error {
	if r.className == "" {
		return nil
	}

	step := func(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
		driver := cluster.Peek[storagev1.CSIDriver](ctx, r.View, volume.DriverName)
		if driver == nil || r.Get(ctx, key, class()) == nil {
			return 0, nil
		}

		// With this owner, the class goes when localpath is uninstalled. No snapshot needs its class once it is taken.
		object := class()
		object.SetName(key.Name)
		object.SetOwnerReferences([]metav1.OwnerReference{
			{APIVersion: storagev1.SchemeGroupVersion.String(), Kind: "CSIDriver", Name: driver.Name, UID: driver.UID},
		})
		return 0, r.Logging("Made a snapshot class", "it was missing").Create(ctx, object)
	}

	always := kube.Name(func(client.Object) string { return r.className })
	return kube.NewController(mgr, name, 1).Watches(class(), always).Watches(&storagev1.CSIDriver{}, always).Complete(kube.Step(step))
}

package kube

import (
	"context"

	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Kubelet decides by a PV's driver name whether to apply a pod's fsGroup. So a volume whose owners and modes are to be
// left alone has the same driver under a second name, volume.HostPathDriverName.

// KeepOwnership makes a new object one whose PV will have the second name.
func KeepOwnership(object *api.LocalPathVolume) {
	object.Spec.Request.Recipe.KeepOwnership = true
	Require(object, api.FeatureKeepOwnership)
}

// CheckKeepsOwnership refuses a node on which a PV with the second name could not be mounted.
func CheckKeepsOwnership(ctx context.Context, reader client.Reader, node *api.LocalPathNode) error {
	driver, err := Find[storagev1.CSIDriver](ctx, reader, "", volume.HostPathDriverName)
	if err != nil {
		return err
	}
	if driver == nil {
		return Refuse("the CSIDriver %s does not exist: apply this release's manifests, or upgrade the chart", volume.HostPathDriverName)
	}

	if err := CheckFeatures(node, api.FeatureKeepOwnership); err != nil {
		return Refuse("%w", err)
	}
	return nil
}

// Package convert translates between the API's objects and the types of the storage core. It decides nothing.
package convert

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// RequestOf writes a spec as an object carries it.
func RequestOf(spec volume.Spec) *api.VolumeRequest {
	return &api.VolumeRequest{
		Pools: spec.Pools, SizeLimit: string(spec.SizeLimit), FSType: string(spec.FSType), Block: spec.Block,
		UID: int32(spec.Owner.UID), GID: int32(spec.Owner.GID), Mode: int32(spec.Owner.Mode),
		SourceVolume: string(spec.Source.Volume), SourceSnapshot: string(spec.Source.Snapshot), SourceAfar: spec.SourceAfar,
		Path: spec.Path, Reuse: reuseOf(spec), Undelete: spec.Undelete, Recipe: RecipeOf(spec.Recipe),
	}
}

func reuseOf(spec volume.Spec) api.Reuse {
	switch {
	case spec.MustExist:
		return api.ReuseOnly
	case spec.Reuse && spec.ReuseBarred:
		return api.ReuseBarred
	case spec.Reuse:
		return api.ReuseIfThere
	}
	return ""
}

// RecipeOf writes a recipe as an object carries it.
func RecipeOf(r volume.Recipe) api.Recipe {
	return api.Recipe{
		Class: r.Class, KeepOwnership: r.KeepOwnership, ClaimManifest: r.ClaimManifest,
		SubPath: r.SubPath.Path, SubPathExpr: r.SubPath.Expr, PathRules: string(r.SubPath.Rules),
	}
}

// SubPathOf reads the subPath from a recipe.
func SubPathOf(r api.Recipe) volume.SubPath {
	return volume.SubPath{Path: r.SubPath, Expr: r.SubPathExpr, Rules: volume.PathRules(r.PathRules)}
}

// SpecOf reads the spec from an object that has a request.
func SpecOf(object *api.LocalPathVolume) (volume.Spec, error) {
	r := object.Spec.Request
	spec := volume.Spec{
		Name: object.Spec.Handle, Size: object.Spec.Size.Value(), Block: r.Block,
		Claim:  volume.Claim{Namespace: object.Spec.Claim.Namespace, Name: object.Spec.Claim.Name},
		Source: volume.Source{Volume: volume.ID(r.SourceVolume), Snapshot: volume.ID(r.SourceSnapshot)}, SourceAfar: r.SourceAfar,
		Path: r.Path, Reuse: r.Reuse != "", ReuseBarred: r.Reuse == api.ReuseBarred, MustExist: r.Reuse == api.ReuseOnly,
		Undelete: r.Undelete, Recipe: volume.Recipe{Class: r.Recipe.Class, SubPath: SubPathOf(r.Recipe), KeepOwnership: r.Recipe.KeepOwnership},
	}
	spec.Pools, spec.Owner = r.Pools, volume.Owner{UID: uint32(r.UID), GID: uint32(r.GID), Mode: uint32(r.Mode)}
	if err := spec.SetSizeLimit(r.SizeLimit); err != nil {
		return spec, volume.Errorf(volume.ErrInvalid, "sizeLimit is %q: %w", r.SizeLimit, err)
	}
	if err := spec.SetFSType(r.FSType); err != nil {
		return spec, volume.Errorf(volume.ErrInvalid, "fsType is %q: %w", r.FSType, err)
	}
	return spec, nil
}

// Bytes returns a size that a user has asked for.
func Bytes(quantity resource.Quantity) (int64, error) {
	if quantity.Sign() <= 0 || quantity.AsApproximateFloat64() > float64(volume.MaxSize) {
		return 0, volume.Errorf(volume.ErrOutOfRange, "size %.32s is out of range: ask for 1 byte to %s", quantity.String(), volume.FormatSize(volume.MaxSize))
	}
	return quantity.Value(), nil
}

// PVOf returns the part of a PV that a node's report decides.
func PVOf(object *api.LocalPathVolume, subPath volume.SubPath) *corev1.PersistentVolume {
	status := object.Status
	return &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
		Capacity:   corev1.ResourceList{corev1.ResourceStorage: status.Size},
		VolumeMode: new(corev1.PersistentVolumeMode(volume.ModeName(status.Form == string(volume.Block)))),
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: volume.DriverName, VolumeHandle: object.Spec.Handle,
			VolumeAttributes: volume.Attributes{SubPath: subPath, PoolUUID: status.PoolUUID, Incarnation: status.Incarnation, Epoch: status.Epoch}.Map(),
		}},
	}}
}

// NewVolume returns the object of a volume on a node.
func NewVolume(handle string, node *api.LocalPathNode, stage api.Stage) *api.LocalPathVolume {
	return &api.LocalPathVolume{
		ObjectMeta: metav1.ObjectMeta{Name: topology.ObjectName(handle), Labels: map[string]string{api.NodeIDLabel: node.Name}},
		Spec:       api.VolumeSpec{DataSpec: api.DataSpec{Handle: handle, NodeName: node.Spec.NodeName, Stage: stage}},
	}
}

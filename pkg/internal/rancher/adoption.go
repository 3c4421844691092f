package rancher

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Locate finds the one node that holds a hostPath or local PV's directory, and checks that no other PV shares it.
func Locate(ctx context.Context, reader client.Reader, pv *corev1.PersistentVolume) (topology.Host, error) {
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return topology.Host{}, err
	}

	node, err := onlyNodeOf(pv, nodes.Items)
	if err != nil {
		return topology.Host{}, err
	}

	var pvs corev1.PersistentVolumeList
	if err := reader.List(ctx, &pvs, client.UnsafeDisableDeepCopy); err != nil {
		return topology.Host{}, err
	}

	dir := kube.HostPathOf(pv)
	other := Overlapping(pvs.Items, node, dir, pv.Name)
	if other != nil {
		return topology.Host{}, kube.Refuse("its directory %s overlaps that of PV %s: set one of them to Retain and delete it", dir, other.Name)
	}

	ours, err := kube.Find[api.LocalPathNode](ctx, reader, "", kube.NodeIDOf(node))
	if err != nil {
		return topology.Host{}, err
	}
	if ours == nil || ours.Spec.NodeName != node.Name {
		return topology.Host{}, kube.Refuse("node %s has no localpath driver", node.Name)
	}
	return topology.Host{Node: node, Disks: ours}, nil
}

func onlyNodeOf(pv *corev1.PersistentVolume, nodes []corev1.Node) (*corev1.Node, error) {
	if kube.HostPathOf(pv) == "" || kube.IsBlock(pv.Spec.VolumeMode) {
		return nil, kube.Refuse("it is not a hostPath or local directory")
	}
	if pv.Spec.NodeAffinity == nil {
		return nil, kube.Refuse("it has no node affinity, as under sharedFileSystemPath, which localpath does not take over")
	}

	found := nodesOf(pv, nodes)
	if len(found) != 1 {
		return nil, kube.Refuse("its node affinity leads to %d nodes, not one: annotate it with %s=<the Node that holds it>", len(found), nodeAnnotation)
	}
	return &found[0], nil
}

// Adoption returns the object that has the node take a PV's directory as it is. Any error is a refusal.
func Adoption(host topology.Host, pv *corev1.PersistentVolume) (*api.LocalPathVolume, error) {
	dir := kube.HostPathOf(pv)
	at := slices.IndexFunc(host.Disks.Status.Pools, func(pool api.Pool) bool { return Holds(pool.Path, dir) })
	if at < 0 {
		return nil, kube.Refuse("its directory %s is not inside a pool of node %s: configure %s as a pool", dir, host.Node.Name, path.Dir(dir))
	}

	pool := host.Disks.Status.Pools[at]
	if pool.Offline != "" {
		return nil, kube.Refuse("%s", pool.Offline)
	}

	inPool, err := volume.CleanVolumePath(dir[len(pool.Path)+1:])
	if err != nil {
		return nil, kube.Refuse("its directory %s cannot be a volume: %w", dir, err)
	}

	spec := volume.Spec{Layout: volume.DefaultLayout(), Path: inPool, MustExist: true}
	spec.Pools = []string{pool.Name}
	spec.SizeLimit = volume.LimitNone
	spec.Recipe.Class = pv.Spec.StorageClassName

	object := convert.NewVolume(pv.Name, host.Disks, api.StageRequested)
	object.Spec.Size = *pv.Spec.Capacity.Storage()
	object.Spec.Request = convert.RequestOf(spec)
	if ref := pv.Spec.ClaimRef; ref != nil {
		object.Spec.Claim = api.ObjectReference{Namespace: ref.Namespace, Name: ref.Name}
	}
	return object, nil
}

// Holds reports whether a volume's directory lies beneath a pool's path.
func Holds(pool, dir string) bool { return dir != pool && config.Within(dir, pool) }

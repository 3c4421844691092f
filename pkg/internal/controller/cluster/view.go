// Package cluster is the controller's view of the cluster: one cache for each kind, and the look-ups that its reconcilers share.
package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

const (
	byHandle     = "handle"
	byNodeID     = "nodeID"
	byNodeName   = "nodeName"
	byData       = "data"
	byGroup      = "group"
	byStandby    = "standby"
	byFilled     = "filled"
	byHostPath   = "hostPath"
	byClaim      = "claim"
	byOrdered    = "ordered"
	byVolumeName = "volumeName"
	bySelected   = "selectedNode"
	// anyNode is indexed for every unbound claim.
	anyNode = "*"
)

// ContentsByHandle is the index of VolumeSnapshotContents by the handle of their local snapshot. It comes with HasSnapshotAPI.
const ContentsByHandle = "handle"

// SnapshotCRDs are those of the VolumeSnapshot API.
var SnapshotCRDs = []string{
	"volumesnapshots." + snapshotv1.GroupName,
	"volumesnapshotcontents." + snapshotv1.GroupName,
	"volumesnapshotclasses." + snapshotv1.GroupName,
}

// Workers is the number of keys that each reconciler works on at once. None ever waits for a node.
const Workers = 8

// View reads from the cache and writes to the server.
type View struct {
	client.Client

	// Server reads past the cache. Every step towards deleting data is confirmed with it.
	Server         client.Client
	Events         *Events
	DeferredWrites *DeferredWrites
	Namespace      string
	// RancherFlag is the provisioner name of rancher's that a flag has us serve, or "".
	RancherFlag string
	rancher     atomic.Pointer[parsedRancher]
	// HasSnapshotAPI is set once the caches of the VolumeSnapshot kinds can be read.
	HasSnapshotAPI atomic.Bool
}

// NewView adds the shared indexes to the manager's cache.
func NewView(ctx context.Context, mgr manager.Manager, events *Events, namespace string) (*View, error) {
	server, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return nil, err
	}
	view := &View{Client: mgr.GetClient(), Server: server, Events: events, DeferredWrites: NewDeferredWrites(), Namespace: namespace}
	return view, errors.Join(
		indexReplicas(ctx, mgr),
		kube.Index(ctx, mgr, byHandle, func(pv *corev1.PersistentVolume) []string { return []string{kube.HandleOf(pv)} }),
		kube.Index(ctx, mgr, byHostPath, func(pv *corev1.PersistentVolume) []string {
			return []string{strconv.FormatBool(kube.HostPathOf(pv) != "")}
		}),
		kube.Index(ctx, mgr, byClaim, claimNameOf),
		kube.Index(ctx, mgr, byHandle, func(v *api.LocalPathVolume) []string { return []string{v.Spec.Handle} }),
		kube.Index(ctx, mgr, byNodeID, func(v *api.LocalPathVolume) []string { return []string{kube.NodeIDOf(v)} }),
		kube.Index(ctx, mgr, byClaim, func(v *api.LocalPathVolume) []string { return []string{string(v.Spec.Claim.UID)} }),
		kube.Index(ctx, mgr, byNodeID, func(s *api.LocalPathSnapshot) []string { return []string{kube.NodeIDOf(s)} }),
		kube.Index(ctx, mgr, byOrdered, func(v *api.LocalPathVolume) []string {
			return []string{strconv.FormatBool(v.Spec.Order != nil)}
		}),
		kube.Index(ctx, mgr, byNodeName, NodeNamesOf),
		kube.Index(ctx, mgr, byClaim, kube.ClaimsOf),
		kube.Index(ctx, mgr, byVolumeName, func(claim *corev1.PersistentVolumeClaim) []string {
			return []string{claim.Spec.VolumeName}
		}),
		kube.Index(ctx, mgr, bySelected, func(claim *corev1.PersistentVolumeClaim) []string {
			if claim.Spec.VolumeName != "" {
				return nil
			}
			return []string{anyNode, kube.SelectedNode(claim)}
		}),
	)
}

// NodeNamesOf returns the Nodes that serve an id or have asked to.
func NodeNamesOf(node *api.LocalPathNode) []string {
	names := []string{node.Spec.NodeName}
	for _, applicant := range node.Status.Applicants {
		names = append(names, applicant.NodeName)
	}
	return names
}

// scan lists from the cache without copying, so callers must not change what it returns.
// Such a list fails only if its index is missing, which is a bug, or if the context has ended.
func (v *View) scan(ctx context.Context, list client.ObjectList, options ...client.ListOption) {
	if err := v.List(context.WithoutCancel(ctx), list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		panic(err)
	}
}

// PVs returns the PVs with a handle. They are read-only, as are the results of all the look-ups below.
func (v *View) PVs(ctx context.Context, handle string) []corev1.PersistentVolume {
	var list corev1.PersistentVolumeList
	v.scan(ctx, &list, client.MatchingFields{byHandle: handle})
	return list.Items
}

func claimNameOf(pv *corev1.PersistentVolume) []string {
	if pv.Spec.ClaimRef == nil || kube.HandleOf(pv) == "" {
		return nil
	}
	return []string{pv.Spec.ClaimRef.Namespace + "/" + pv.Spec.ClaimRef.Name}
}

// EarlierPVs returns the PVs of ours that earlier claims of this name have had.
func (v *View) EarlierPVs(ctx context.Context, claim *corev1.PersistentVolumeClaim) []corev1.PersistentVolume {
	var list corev1.PersistentVolumeList
	v.scan(ctx, &list, client.MatchingFields{byClaim: claim.Namespace + "/" + claim.Name})
	return slices.DeleteFunc(list.Items, func(pv corev1.PersistentVolume) bool { return pv.Spec.ClaimRef.UID == claim.UID })
}

// HostPathPVs returns the PVs that are plain directories of a node.
func (v *View) HostPathPVs(ctx context.Context) []corev1.PersistentVolume {
	var list corev1.PersistentVolumeList
	v.scan(ctx, &list, client.MatchingFields{byHostPath: "true"})
	return list.Items
}

// Volumes returns a handle's object, and the orders that it has left on nodes that it moved from.
func (v *View) Volumes(ctx context.Context, handle string) []api.LocalPathVolume {
	var list api.LocalPathVolumeList
	v.scan(ctx, &list, client.MatchingFields{byHandle: handle})
	return list.Items
}

// OrderedVolumes returns the objects that carry an order.
func (v *View) OrderedVolumes(ctx context.Context) []api.LocalPathVolume {
	var list api.LocalPathVolumeList
	v.scan(ctx, &list, client.MatchingFields{byOrdered: "true"})
	return list.Items
}

// VolumesOfClaim returns the objects that record a claim.
func (v *View) VolumesOfClaim(ctx context.Context, uid types.UID) []api.LocalPathVolume {
	var list api.LocalPathVolumeList
	v.scan(ctx, &list, client.MatchingFields{byClaim: string(uid)})
	return list.Items
}

// ClaimsNaming returns the claims that are bound to a PV of this name, or ask to be.
func (v *View) ClaimsNaming(ctx context.Context, pv string) []client.ObjectKey {
	var list corev1.PersistentVolumeClaimList
	v.scan(ctx, &list, client.MatchingFields{byVolumeName: pv})

	keys := make([]client.ObjectKey, len(list.Items))
	for i := range list.Items {
		keys[i] = client.ObjectKeyFromObject(&list.Items[i])
	}
	return keys
}

// Journals returns the unfinished replacements.
func (v *View) Journals(ctx context.Context) (journals []replacement.Journal) {
	var list corev1.ConfigMapList
	v.scan(ctx, &list, client.HasLabels{kube.JournalLabel})

	for i := range list.Items {
		journals = append(journals, replacement.ReadJournal(&list.Items[i]))
	}
	return journals
}

// VolumesOn returns a node's volumes.
func (v *View) VolumesOn(ctx context.Context, id string) []api.LocalPathVolume {
	var list api.LocalPathVolumeList
	v.scan(ctx, &list, client.MatchingFields{byNodeID: id})
	return list.Items
}

// SnapshotsOn returns a node's snapshots.
func (v *View) SnapshotsOn(ctx context.Context, id string) []api.LocalPathSnapshot {
	var list api.LocalPathSnapshotList
	v.scan(ctx, &list, client.MatchingFields{byNodeID: id})
	return list.Items
}

// DisksOf returns the ids that a Node serves or has asked to serve.
func (v *View) DisksOf(ctx context.Context, nodeName string) []api.LocalPathNode {
	var list api.LocalPathNodeList
	v.scan(ctx, &list, client.MatchingFields{byNodeName: nodeName})
	return list.Items
}

// AllDisks returns every id.
func (v *View) AllDisks(ctx context.Context) []api.LocalPathNode {
	var list api.LocalPathNodeList
	v.scan(ctx, &list)
	return list.Items
}

// Classes returns every StorageClass.
func (v *View) Classes(ctx context.Context) []storagev1.StorageClass {
	var list storagev1.StorageClassList
	v.scan(ctx, &list)
	return list.Items
}

// UnboundClaims returns the unbound claims for which the node, or with "" no node, is selected.
func (v *View) UnboundClaims(ctx context.Context, selectedNode string) []corev1.PersistentVolumeClaim {
	var list corev1.PersistentVolumeClaimList
	v.scan(ctx, &list, client.MatchingFields{bySelected: selectedNode})
	return list.Items
}

// AllUnboundClaims returns the unbound claims of every class.
func (v *View) AllUnboundClaims(ctx context.Context) []corev1.PersistentVolumeClaim {
	return v.UnboundClaims(ctx, anyNode)
}

// WaitingPod returns the oldest Pending pod that uses a claim, or nil.
func (v *View) WaitingPod(ctx context.Context, claim *corev1.PersistentVolumeClaim) (oldest *corev1.Pod) {
	var list corev1.PodList
	v.scan(ctx, &list, client.InNamespace(claim.Namespace), client.MatchingFields{byClaim: claim.Name})
	for i := range list.Items {
		pod := &list.Items[i]
		older := oldest == nil || pod.CreationTimestamp.Before(&oldest.CreationTimestamp) ||
			(pod.CreationTimestamp.Equal(&oldest.CreationTimestamp) && pod.Name < oldest.Name)
		if pod.DeletionTimestamp == nil && older {
			oldest = pod
		}
	}
	return oldest
}

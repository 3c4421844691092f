package inventory

import (
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Tenant is one namespace. What an earlier namespace of the same name has left is not its own.
type Tenant struct {
	Namespace string
	Since     time.Time
}

func (t Tenant) owns(namespace string, made time.Time) bool {
	return namespace == t.Namespace && !made.Before(t.Since)
}

// OwnsBackup is also true of an older backup that an admin has brought into the namespace.
func (t Tenant) OwnsBackup(held backup.Held) bool {
	made := held.Taken.Time
	if held.Content.Labels[volumesnapshot.ImportLabel] != "" {
		made = held.Content.CreationTimestamp.Time
	}
	return t.owns(held.Content.Spec.VolumeSnapshotRef.Namespace, made)
}

// only returns the objects to keep, and leaves the list as it is.
func only[T any](objects []T, keeps func(*T) bool) (kept []T) {
	for i := range objects {
		if keeps(&objects[i]) {
			kept = append(kept, objects[i])
		}
	}
	return kept
}

// Of returns the cluster with no data but a tenant's. Whatever is said of that can name no other namespace.
func (c *Cluster) Of(t Tenant) *Cluster {
	o := c.Objects
	o.PVs = only(o.PVs, func(pv *corev1.PersistentVolume) bool {
		ref := pv.Spec.ClaimRef
		return ref == nil || t.owns(ref.Namespace, pv.CreationTimestamp.Time) || (ref.Namespace == t.Namespace && pv.Status.Phase != corev1.VolumeReleased)
	})
	pvs := GroupBy(o.PVs, kube.HandleOf)
	handles := sets.New[string]()
	o.LocalVolumes = only(o.LocalVolumes, func(v *api.LocalPathVolume) bool {
		claim := v.Spec.Claim
		return t.owns(claim.Namespace, v.CreationTimestamp.Time) || (claim.Namespace == t.Namespace && len(pvs[v.Spec.Handle]) > 0)
	})
	for _, v := range o.LocalVolumes {
		handles.Insert(v.Spec.Handle)
	}

	o.VolumeSnapshots = only(o.VolumeSnapshots, func(s *snapshotv1.VolumeSnapshot) bool { return s.Namespace == t.Namespace })
	o.Contents = only(o.Contents, t.ownerOfContents(o.VolumeSnapshots))
	for i := range o.Contents {
		if object := c.LocalSnapshotOf(&o.Contents[i]); object != nil {
			handles.Insert(object.Spec.Handle)
		}
	}
	o.LocalSnapshots = only(o.LocalSnapshots, func(s *api.LocalPathSnapshot) bool { return handles.Has(s.Spec.Handle) })
	for i := range o.LocalSnapshots {
		if spec := &o.LocalSnapshots[i].Spec; !handles.Has(spec.SourceVolume) {
			spec.SourceVolume = ""
		}
	}

	o.Replicas = only(o.Replicas, func(r *api.LocalPathReplica) bool { return handles.Has(r.Spec.Handle) })
	o.LocalNodes = slices.Clone(o.LocalNodes)
	for i := range o.LocalNodes {
		status := &o.LocalNodes[i].Status
		// Only the trash is sure to know a volume's last claim.
		status.Strays = only(status.Strays, func(s *api.Stray) bool { return s.KeptUntil != nil && t.owns(s.Claim.Namespace, s.Created.Time) })
		status.Replicas = only(status.Replicas, func(r *api.ReplicaOnDisk) bool { return handles.Has(r.Handle) && r.Claim.Namespace == t.Namespace })
	}
	return New(o)
}

func (t Tenant) ownerOfContents(own []snapshotv1.VolumeSnapshot) func(*snapshotv1.VolumeSnapshotContent) bool {
	uids := sets.New[types.UID]()
	for _, snapshot := range own {
		uids.Insert(snapshot.UID)
	}
	return func(content *snapshotv1.VolumeSnapshotContent) bool {
		ref := content.Spec.VolumeSnapshotRef
		if uids.Has(ref.UID) {
			return true
		}
		if b := backup.In(content); b != nil {
			return t.OwnsBackup(backup.Held{Backup: *b, Content: content})
		}
		return t.owns(ref.Namespace, content.CreationTimestamp.Time)
	}
}

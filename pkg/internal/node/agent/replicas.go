package agent

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/node/replication"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// replicas returns the copies that no object describes. Those that do not serve come first, since nothing else tells of them.
func (k *nodeKeeper) replicas() (found []api.ReplicaOnDisk) {
	infos := slices.Concat(k.store.Spares(), k.store.Select(k.isUnexpected))
	// Standbys stay for good, and must not crowd out the rest.
	slices.SortStableFunc(infos, func(a, b store.Info) int { return cmp.Compare(min(membersOf(a), 1), min(membersOf(b), 1)) })
	infos = slices.DeleteFunc(infos, func(info store.Info) bool { return info.Inline || (info.Problem != nil && !info.IsSpare()) })

	for _, info := range infos[:min(len(infos), maxStrays)] {
		onDisk := api.ReplicaOnDisk{
			Claim: api.ObjectReference{Namespace: info.Claim.Namespace, Name: info.Claim.Name}, Pool: info.Pool, Path: info.Path, Size: info.Size,
			Replica: api.Replica{
				Handle: string(info.ID), Snapshot: info.Snapshot, Incarnation: info.Incarnation, PoolUUID: info.PoolUUID,
				Role: api.RoleServing, Epoch: info.Epoch,
			},
		}
		if info.IsSpare() {
			onDisk.ID, onDisk.Role = info.Spare.ID, replication.RoleOf(info.Spare.Role)
			onDisk.Group, onDisk.Members, onDisk.Diverged = info.Replica.Group, info.Replica.Members, info.Replica.Diverged
			if keepFor := info.Replica.KeepFor; keepFor != nil {
				onDisk.KeepFor = &metav1.Duration{Duration: *keepFor}
			}
		}
		found = append(found, onDisk)
	}
	return found
}

func membersOf(info store.Info) int32 {
	if info.Replica == nil {
		return 0
	}
	return info.Replica.Members
}

// isUnexpected reports whether data that serves has no object on this node, or one that names another pool.
func (k *nodeKeeper) isUnexpected(ref store.Ref) bool {
	objects := k.volumeObjects
	if ref.Snapshot {
		objects = k.snapshotObjects
	}
	// Most objects are named after their handle, and to work that out costs more than to try it.
	cached, isNamedSo, _ := objects.GetByKey(string(ref.ID))
	if !isNamedSo {
		cached, _, _ = objects.GetByKey(topology.ObjectName(string(ref.ID)))
	}

	var wanted, found string
	switch object := cached.(type) {
	case *api.LocalPathVolume:
		wanted, found = object.Spec.PoolUUID, object.Status.PoolUUID
	case *api.LocalPathSnapshot:
		wanted, found = object.Spec.PoolUUID, object.Status.PoolUUID
	default:
		return true
	}
	return wanted != "" && found != "" && wanted != found
}

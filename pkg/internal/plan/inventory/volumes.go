package inventory

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// The states of data that nobody uses. They hold whatever the state of its node.
const (
	// Unowned data has no PV, and can be imported.
	Unowned = "Unowned"
	// Deleting data is ordered deleted, and its node has not done that yet.
	Deleting = "Deleting"
	// Trashed data is deleted, and can be brought back.
	Trashed = "Trashed"
	// Released data has lost its claim or its VolumeSnapshot.
	Released = "Released"
)

const (
	// RollingBack is the state of a volume that is held for a rollback.
	RollingBack = "RollingBack"
	// Moving data is being copied to another node or pool.
	Moving = "Moving"
	// Incoming is the copy that a move is filling. It cannot be used yet.
	Incoming = "Incoming"
	// Standby is the copy that is kept warm on a second node.
	Standby = "Standby"
	// Fenced is the copy that a move or a failover has left behind. Only another failover has it serve again.
	Fenced = "Fenced"
)

// Type tells volumes from snapshots.
type Type string

// The types of data.
const (
	TypeVolume   Type = "volume"
	TypeSnapshot Type = "snapshot"
)

// Volume is one volume or snapshot on some node's disk. Its JSON form is what ls prints.
type Volume struct {
	Type      Type       `json:"type"`
	Name      string     `json:"name"`
	Namespace string     `json:"namespace"`
	Claim     string     `json:"claim"`
	Node      string     `json:"node"`
	NodeID    string     `json:"nodeID"`
	NodeState HostState  `json:"nodeState,omitempty"`
	Pool      string     `json:"pool"`
	Path      string     `json:"path"`
	Kind      string     `json:"kind,omitempty"`
	Size      int64      `json:"sizeBytes"`
	Used      *int64     `json:"usedBytes,omitempty"`
	Enforced  *bool      `json:"enforced,omitempty"`
	State     string     `json:"state"`
	Problem   string     `json:"problem,omitempty"`
	KeptUntil *time.Time `json:"keptUntil,omitempty"`
	// LastBackup is the instant that the newest backup shows that is neither damaged nor torn.
	LastBackup *time.Time `json:"lastBackup,omitempty"`
	// LagSeconds is set on a standby that shows an instant. LacksStandby is set on a volume that is to have one, and has none.
	LagSeconds   *int64 `json:"lagSeconds,omitempty"`
	LacksStandby bool   `json:"lacksStandby,omitempty"`
	// Diverged is set on a spare copy that may have writes that its volume lacks.
	Diverged bool `json:"diverged,omitempty"`
	// Atomic is set on a copy, and says whether it shows its source at one instant. If not, Torn says why.
	Atomic *bool  `json:"atomic,omitempty"`
	Torn   string `json:"torn,omitempty"`
	// PVs are the names of the PVs that have the volume's handle.
	PVs []string `json:"pvs,omitempty"`

	// Snapshot is the name of a snapshot's VolumeSnapshot, and Source that of the claim or volume that it copies.
	Snapshot string `json:"snapshot,omitempty"`
	Source   string `json:"source,omitempty"`

	// Incarnation is set on a volume that only its node knows.
	Incarnation string `json:"-"`
	// replicaID is set on a copy that does not serve.
	replicaID string
}

// Volumes lists every volume: those with objects, and those that only their nodes know.
func (c *Cluster) Volumes() []Volume {
	volumes := []Volume{}
	listed := sets.New[string]()
	backups := backup.IndexOf(c.Contents)
	for i := range c.LocalVolumes {
		object := &c.LocalVolumes[i]
		volumes = append(volumes, c.volumeOf(object, backups))
		// After a restore of etcd, an object may be that of the node that its data has left.
		isAbsent := object.Status.Reason == api.ReasonMoved || object.Status.Reason == api.ReasonDataMissing
		if object.Spec.Order == nil && (!isAbsent || object.Spec.Cutover) {
			listed.Insert(object.Status.Incarnation)
		}
	}

	for _, node := range c.LocalNodes {
		host := c.Host(node.Name, "")
		for _, stray := range node.Status.Strays {
			if !listed.Has(stray.Incarnation) {
				volumes = append(volumes, strayOn(host, stray))
			}
		}
		volumes = append(volumes, c.sparesOn(host, node.Status.Replicas, TypeVolume)...)
	}

	slices.SortStableFunc(volumes, func(a, b Volume) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim))
	})
	return volumes
}

func (c *Cluster) volumeOf(object *api.LocalPathVolume, backups backup.Index) Volume {
	status := object.Status
	v := c.dataOn(kube.NodeIDOf(object), object.Spec.DataSpec, status.DataStatus)
	v.Type, v.Enforced = TypeVolume, status.Enforced
	v.Namespace, v.Claim = object.Spec.Claim.Namespace, object.Spec.Claim.Name
	if status.Form != string(volume.Block) {
		v.Used = new(status.Used.Value())
	}

	pvs := c.pvsByHandle[object.Spec.Handle]
	released := len(pvs) > 0
	for _, pv := range pvs {
		v.PVs = append(v.PVs, pv.Name)
		v.LastBackup = newestAtomic(backups.Of(pv))
		if policy, _ := volume.PolicyOf(pv.Annotations); policy.WantsStandby() && !slices.Contains(c.Forbidden, Replicas) {
			v.LacksStandby = c.ReplicasOf(object.Spec.Handle, false).Standby() == nil
		}
		released = released && (pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed)
	}

	switch {
	case object.Spec.Order != nil:
		v.State = Deleting
	case c.IsMoving(v) && (status.Phase == api.PhaseReady || status.Reason == api.ReasonMoved) && v.NodeState == Serving:
		v.State, v.Problem = Moving, ""
	case status.Phase != api.PhaseReady:
		// The node's reason says more.
	case object.Spec.Orphaned:
		v.State = Unowned
	case released:
		v.State = Released
	case c.RollbackOf(object.Spec.Handle) != "":
		v.State = RollingBack
	}
	return v
}

func newestAtomic(newestFirst []api.Backup) *time.Time {
	for _, b := range newestFirst {
		if b.Torn == "" {
			return &b.Taken.Time
		}
	}
	return nil
}

// dataOn describes what volumes and snapshots have in common. A node that is down, or a pool that hangs, cannot take
// back the Ready that it once reported, so their state comes first.
func (c *Cluster) dataOn(nodeID string, spec api.DataSpec, status api.DataStatus) Volume {
	host := c.Host(nodeID, spec.NodeName)
	v := Volume{
		Name: spec.Handle, Node: host.Name, NodeID: nodeID, NodeState: host.State,
		Pool: status.Pool, Path: status.Path, Kind: status.Form, Size: status.Size.Value(),
		State: cmp.Or(string(status.Reason), string(status.Phase), "Pending"), Problem: status.Message,
		Atomic: status.Atomic, Torn: status.Torn,
	}

	pool := host.PoolOf(spec, status)
	switch {
	case host.State != Serving:
		v.State, v.Problem = string(host.State), host.problem()
	case pool != nil && pool.Condition == api.PoolStalled:
		v.State, v.Problem = "PoolStalled", pool.Offline
	case pool != nil && pool.Offline != "":
		v.State, v.Problem = string(api.ReasonPoolOffline), pool.Offline
	}
	return v
}

func strayOn(host Host, stray api.Stray) Volume {
	v := Volume{
		Type: TypeVolume, Name: stray.Handle, Namespace: stray.Claim.Namespace, Claim: stray.Claim.Name,
		Node: host.Name, NodeID: host.ID, NodeState: host.State, Pool: stray.Pool, Path: stray.Path, Size: stray.Size,
		State: Unowned, Problem: host.problem(), Incarnation: stray.Incarnation,
	}
	if stray.KeptUntil != nil {
		v.State, v.KeptUntil = Trashed, &stray.KeptUntil.Time
	}
	return v
}

func (c *Cluster) sparesOn(host Host, spares []api.ReplicaOnDisk, wanted Type) (found []Volume) {
	for _, spare := range spares {
		v := Volume{
			Type: wanted, Name: spare.Handle, Namespace: spare.Claim.Namespace, Claim: spare.Claim.Name,
			Node: host.Name, NodeID: host.ID, NodeState: host.State, Pool: spare.Pool, Path: spare.Path, Size: spare.Size,
			State: Incoming, Problem: host.problem(), replicaID: spare.ID,
		}
		// The disk knows only the claim that the volume was made for, and an import gives it another.
		if object := c.LocalVolume(spare.Handle); object != nil && !spare.Snapshot && object.Spec.Claim.Name != "" {
			v.Namespace, v.Claim = object.Spec.Claim.Namespace, object.Spec.Claim.Name
		}
		if spare.Role == api.RoleFenced {
			v.State = Fenced
		}
		isDiverged := func(r *api.LocalPathReplica) bool { return r.Spec.Diverged && v.IsReplica(r) }
		v.Diverged = slices.ContainsFunc(c.ReplicasOf(spare.Handle, spare.Snapshot).Replicas, isDiverged)
		if !spare.Snapshot && spare.Role == api.RoleFollowing {
			c.describeIfStandby(&v, spare.ID)
		}
		if spare.Snapshot {
			v.Claim, v.Source = "", spare.Claim.Name
		}
		if spare.Role != api.RoleServing && spare.Snapshot == (wanted == TypeSnapshot) {
			found = append(found, v)
		}
	}
	return found
}

func (c *Cluster) describeIfStandby(v *Volume, id string) {
	f := c.ReplicasOf(v.Name, false)
	standby := f.Standby()
	if standby == nil || standby.Spec.ID != id {
		return
	}
	v.State, v.Problem = Standby, cmp.Or(v.Problem, f.WhyBehind(standby))
	if lag, isKnown := f.LagOf(standby); isKnown {
		v.LagSeconds = new(int64(lag.Seconds()))
	}
}

// IsReplica reports whether this is the copy that an object stands for, if that does not serve.
func (v Volume) IsReplica(r *api.LocalPathReplica) bool {
	return v.replicaID == r.Spec.ID && v.NodeID == kube.NodeIDOf(r)
}

// IsSpare reports whether this is a copy that does not serve.
func (v Volume) IsSpare() bool { return v.State == Incoming || v.State == Standby || v.State == Fenced }

// IsServedElsewhere reports whether the data of a spare copy has one that can be used, on a node that serves.
func (c *Cluster) IsServedElsewhere(spare Volume) bool {
	name := topology.ObjectName(spare.Name)
	isServed := func(nodeID string, spec api.DataSpec, status api.DataStatus) bool {
		return status.Phase == api.PhaseReady && c.Host(nodeID, spec.NodeName).State == Serving
	}
	if snapshot := c.localSnapshots[name]; snapshot != nil && spare.Type == TypeSnapshot {
		return isServed(kube.NodeIDOf(snapshot), snapshot.Spec.DataSpec, snapshot.Status.DataStatus)
	}
	object := c.localVolumes[name]
	return object != nil && isServed(kube.NodeIDOf(object), object.Spec.DataSpec, object.Status.DataStatus)
}

// IsMoving reports whether a running move has the data.
func (c *Cluster) IsMoving(data Volume) bool {
	return c.Moves.RunningWith(data.Name, data.Type == TypeSnapshot) != nil
}

package moving

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// group is all that moves together.
type group struct {
	source     topology.Host
	withinNode bool
	// emptied is the UUID of a pool that a move within the node takes all of its pods' claims out of, or "".
	emptied string
	items   []item
	users   []user
	// staying are the PVs of the users' other claims.
	staying       []*corev1.PersistentVolume
	leftSnapshots int
	// isForStandby means that the pods stay where they are.
	isForStandby bool
}

// item is a member, with what it needs of a pool.
type item struct {
	api.MoveMember
	nodeID  string
	isNamed bool
	// footprint is the room that it reserves, and holds about how much it takes now.
	footprint, holds int64
	needsQuota       bool
	// class is nil unless it is a valid one of ours.
	class *placement.Class
	// of is the handle of a snapshot's volume.
	of string
	// standby is a volume's, or nil.
	standby *api.LocalPathReplica
}

func (i item) String() string {
	switch {
	case i.Snapshot:
		return "snapshot " + i.Handle
	case i.Claim.Name != "":
		return "claim " + i.Claim.Name
	}
	return "volume " + i.Handle
}

func (g group) has(handle string, snapshot bool) bool {
	return slices.ContainsFunc(g.items, func(i item) bool { return i.Handle == handle && i.Snapshot == snapshot })
}

func (g group) evicted() (pods []corev1.Pod) {
	for _, u := range g.users {
		if !u.isIdle && u.pod.Spec.NodeName == g.source.Node.Name && u.pod.DeletionTimestamp == nil {
			pods = append(pods, *u.pod)
		}
	}
	return pods
}

// namedGroup has only what the request names.
func (p *Planner) namedGroup(ctx context.Context, spec api.MoveSpec) (g group, err error) {
	add := func(i item, itemErr error) {
		i.isNamed = true
		if err == nil && itemErr == nil && !g.has(i.Handle, i.Snapshot) {
			g.items = append(g.items, i)
		}
		err = cmp.Or(err, itemErr)
	}
	for _, ref := range spec.Claims {
		if ref.Namespace != spec.Claims[0].Namespace || ref.Namespace == "" {
			return g, kube.Refuse("the claims must all name one namespace")
		}
		add(p.claimItem(ctx, ref))
	}
	for _, handle := range spec.Volumes {
		add(p.volumeItem(ctx, handle))
	}
	for _, handle := range spec.Snapshots {
		add(p.namedSnapshotItem(ctx, handle))
	}
	if err != nil {
		return g, err
	}
	if len(g.items) == 0 {
		return g, kube.Refuse("the request names nothing to move: give it claims")
	}

	g.items = p.withoutArrived(g.items, spec.Node)
	for _, i := range g.items {
		if i.nodeID != g.items[0].nodeID {
			return g, kube.Refuse("%s and %s are on different nodes: move each apart", g.items[0], i)
		}
	}
	g.source, err = p.hostOf(g.items[0].nodeID)
	return g, err
}

// withoutArrived lets a pod whose claims are on two nodes be brought together on one of them.
func (p *Planner) withoutArrived(items []item, destination string) []item {
	away := slices.DeleteFunc(slices.Clone(items), func(i item) bool {
		return p.nodes[destination] != nil && i.nodeID == kube.NodeIDOf(p.nodes[destination])
	})
	if len(away) == 0 {
		return items
	}
	return away
}

func (p *Planner) claimItem(ctx context.Context, ref api.ObjectReference) (item, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, p.latest(), ref.Namespace, ref.Name)
	if err != nil {
		return item{}, err
	}
	switch {
	case claim == nil:
		return item{}, kube.Refuse("there is no claim %s in namespace %s", ref.Name, ref.Namespace)
	case ref.UID != "" && claim.UID != ref.UID:
		return item{}, kube.Refuse("claim %s has UID %s, and not %s: it is a namesake", ref.Name, claim.UID, ref.UID)
	case claim.DeletionTimestamp != nil:
		return item{}, kube.Refuse("claim %s is being deleted", ref.Name)
	case kube.IsEphemeral(claim):
		return item{}, kube.Refuse("claim %s is deleted with its pod, so its data cannot follow that pod's successor", ref.Name)
	}

	pv, err := kube.Find[corev1.PersistentVolume](ctx, p.latest(), "", claim.Spec.VolumeName)
	replacing := p.checkNotReplaced(claim.Spec.VolumeName)
	switch {
	case err != nil:
		return item{}, err
	case replacing != nil:
		return item{}, replacing
	case pv == nil || !kube.AreBound(pv, claim):
		return item{}, kube.Refuse("claim %s is not bound: see localpath doctor -n %s pvc/%[1]s", ref.Name, ref.Namespace)
	case kube.HandleOf(pv) == "":
		return item{}, kube.Refuse("claim %s is not localpath's: if it is a directory on a node, see localpath adopt", ref.Name)
	}
	return p.volumeItem(ctx, kube.HandleOf(pv))
}

func (p *Planner) volumeItem(ctx context.Context, handle string) (item, error) {
	object, err := p.readVolume(ctx, handle)
	if object == nil {
		return item{}, cmp.Or(err, kube.Refuse("no node is known to hold volume %s: see localpath doctor", handle))
	}
	status := object.Status
	i := itemOf(object, object.Spec.DataSpec, status.DataStatus)
	i.holds, i.standby = status.Used.Value(), p.standbys[handle]
	if status.Form == string(volume.Directory) {
		i.needsQuota = ptr.Deref(status.Enforced, false)
	} else {
		i.footprint, i.holds = status.Size.Value(), status.Size.Value()
	}

	if err := p.addPV(ctx, &i, status.Size.Value()); err != nil {
		return i, err
	}
	if object.Spec.Rollback != nil {
		return i, kube.Refuse("%s is being rolled back: wait for that", i)
	}
	return i, p.checkMovable(i, object.Spec.DataSpec, status.DataStatus)
}

func itemOf(object client.Object, spec api.DataSpec, status api.DataStatus) item {
	return item{nodeID: kube.NodeIDOf(object), MoveMember: api.MoveMember{
		Handle: spec.Handle, Incarnation: status.Incarnation, Epoch: status.Epoch, From: api.MovePool{Name: status.Pool, UUID: status.PoolUUID},
	}}
}

func (p *Planner) checkMovable(i item, spec api.DataSpec, status api.DataStatus) error {
	switch other := p.moves.RunningWith(i.Handle, i.Snapshot); {
	case other != nil && other.UID != p.request:
		return kube.Refuse("%s is being moved: wait for that, or cancel it with kubectl delete localpathmove %s", i, other.Name)
	case spec.Cutover && other == nil:
		return kube.Refuse("another replica of %s is taking over, or a cancelled move is being undone: %w", i, ErrUnsettled)
	case spec.Order != nil:
		return kube.Refuse("%s is being deleted", i)
	case status.Phase != api.PhaseReady || spec.Stage != api.StageBound:
		return kube.Refuse("%s is not ready on its node: %s", i, cmp.Or(status.Message, "wait for it, or see localpath doctor"))
	}
	return nil
}

// checkNotReplaced takes the name of a PV, or the handle of a volume.
func (p *Planner) checkNotReplaced(name string) error {
	for _, journal := range p.journals {
		if name == "" || !journal.Concerns(name) {
			continue
		}
		if journal.Damage != nil {
			return kube.Refuse("the replacement of PV %s cannot go on: %v", journal.PVName, journal.Damage)
		}
		return kube.Refuse("PV %s is being replaced: %w", journal.PVName, ErrUnsettled)
	}
	return nil
}

func (p *Planner) addPV(ctx context.Context, i *item, size int64) error {
	if err := p.checkNotReplaced(i.Handle); err != nil {
		return err
	}
	pvs := p.pvsOf(ctx, i.Handle)
	if len(pvs) == 0 {
		return nil
	}
	pv := pvs[0]
	i.PV = pv.Name
	if ref := pv.Spec.ClaimRef; ref != nil && pv.Status.Phase == corev1.VolumeBound {
		i.Claim = api.ObjectReference{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}
	}
	switch {
	case len(pvs) > 1:
		return kube.Refuse("the PVs %s and %s name the same volume: set one to Retain and delete it first", pv.Name, pvs[1].Name)
	case pv.DeletionTimestamp != nil || kube.IsReclaimed(pv) || pv.Labels[heal.SetLabel] != "":
		return kube.Refuse("PV %s is being deleted or reclaimed", pv.Name)
	}

	class, err := kube.Find[storagev1.StorageClass](ctx, p.Cache, "", pv.Spec.StorageClassName)
	if parsed := placement.ParseClass(class); parsed != nil && parsed.Invalid == nil {
		i.class = parsed
		if parsed.Settings.SizeLimit != volume.LimitNone {
			i.footprint = size
		}
	}
	return err
}

func (p *Planner) namedSnapshotItem(ctx context.Context, handle string) (item, error) {
	object, err := kube.Find[api.LocalPathSnapshot](ctx, p.Server, "", topology.ObjectName(handle))
	if object == nil {
		return item{}, cmp.Or(err, kube.Refuse("no node is known to hold snapshot %s: see localpath ls -o wide", handle))
	}
	return p.snapshotItem(object)
}

func (p *Planner) snapshotItem(object *api.LocalPathSnapshot) (item, error) {
	i := itemOf(object, object.Spec.DataSpec, object.Status.DataStatus)
	i.Snapshot, i.of = true, object.Spec.SourceVolume
	i.footprint, i.holds = object.Status.Used.Value(), object.Status.Used.Value()
	if object.Spec.Backup != nil {
		return i, kube.Refuse("%s is the local copy of a backup, and goes by itself once it is uploaded: wait for that", i)
	}
	return i, p.checkMovable(i, object.Spec.DataSpec, object.Status.DataStatus)
}

// complete adds all that must go with the named data.
func (p *Planner) complete(ctx context.Context, spec api.MoveSpec, g *group) error {
	if err := checkHost(g.source); err != nil {
		return kube.Refuse("the data cannot be read, since %w", err)
	}
	if err := p.addUsers(ctx, spec, g); err != nil {
		return err
	}
	if err := p.checkNoBypass(ctx, *g); err != nil {
		return err
	}
	if err := p.addSnapshots(ctx, spec, g); err != nil {
		return err
	}
	if len(g.items) > upperLimit {
		return kube.Refuse("%d volumes and snapshots would move together, and the limit is %d: use localpath move --leave-snapshots", len(g.items), upperLimit)
	}
	return nil
}

func checkHost(host topology.Host) error {
	if !kube.IsReady(host.Node) {
		return fmt.Errorf("node %s is NotReady: bring it back first", host.Node.Name)
	}
	return protocol.CheckTransfers(host.Disks)
}

// addUsers adds the pods of the group's claims, their other claims, the pods of those, and so on.
func (p *Planner) addUsers(ctx context.Context, spec api.MoveSpec, g *group) error {
	for n := 0; n < len(g.items); n++ {
		if err := p.addFellows(ctx, g, g.items[n]); err != nil {
			return err
		}
		claim := g.items[n].Claim
		if claim.Name == "" {
			continue
		}
		all, err := p.workloadsIn(ctx, claim.Namespace)
		if err != nil {
			return err
		}
		for _, u := range all.usersOf(claim.Name) {
			if slices.ContainsFunc(g.users, func(known user) bool { return known.pod.Name == u.pod.Name }) {
				continue
			}
			g.users = append(g.users, u)
			if err := p.addClaimsOf(ctx, u.pod, g); err != nil {
				return err
			}
		}
	}

	for _, pod := range g.evicted() {
		if metav1.GetControllerOf(&pod) == nil && !spec.EvictUnowned {
			return kube.Refuse("pod %s uses the data, and nothing would make it again after an eviction: stop it yourself, or give --force", pod.Name)
		}
	}
	return nil
}

// takes reports whether another PV of one of the group's pods moves too.
func (g group) takes(pv *corev1.PersistentVolume) bool {
	if kube.HandleOf(pv) == "" || topology.IDOf(pv) != g.source.ID() {
		return false
	}
	attributes, _ := volume.ParseAttributes(pv.Spec.CSI.VolumeAttributes)
	return !g.withinNode || (g.emptied != "" && attributes.PoolUUID == g.emptied)
}

func (p *Planner) addClaimsOf(ctx context.Context, pod *corev1.Pod, g *group) error {
	for _, name := range kube.ClaimsOf(pod) {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, p.latest(), pod.Namespace, name)
		if err != nil {
			return err
		}
		if claim == nil || kube.IsEphemeral(claim) {
			continue
		}
		pv, err := kube.Find[corev1.PersistentVolume](ctx, p.latest(), "", claim.Spec.VolumeName)
		switch {
		case err != nil:
			return err
		case pv == nil || g.has(kube.HandleOf(pv), false):
			continue
		case !g.takes(pv):
			g.staying = append(g.staying, pv)
			continue
		}

		i, err := p.claimItem(ctx, api.ObjectReference{Namespace: claim.Namespace, Name: name})
		if err != nil {
			return err
		}
		g.items = append(g.items, i)
	}
	return nil
}

// addSnapshots takes the volumes' snapshots along, since a rollback needs both on one node.
func (p *Planner) addSnapshots(ctx context.Context, spec api.MoveSpec, g *group) error {
	var all api.LocalPathSnapshotList
	if err := p.Cache.List(ctx, &all, client.MatchingLabels{api.NodeIDLabel: g.source.ID()}); err != nil {
		return err
	}
	slices.SortFunc(all.Items, func(a, b api.LocalPathSnapshot) int { return cmp.Compare(a.Name, b.Name) })
	for n := range all.Items {
		i, unmovable := p.snapshotItem(&all.Items[n])
		isBeside := func(v item) bool { return !v.Snapshot && v.Handle == i.of && (!g.withinNode || v.From == i.From) }
		switch {
		case g.has(i.Handle, true) || all.Items[n].Spec.Order != nil || !slices.ContainsFunc(g.items, isBeside):
		case spec.LeaveSnapshots || unmovable != nil:
			g.leftSnapshots++
		default:
			g.items = append(g.items, i)
		}
	}
	return nil
}

package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// world is the facts, with the objects that they were read from.
type world struct {
	facts
	// objects has an entry for each member.
	objects                 []memberObjects
	onSource, onDestination []corev1.Pod
}

// memberObjects has nil for what does not exist.
type memberObjects struct {
	api.MoveMember
	own              *ownObject
	pv               *corev1.PersistentVolume
	claim            *corev1.PersistentVolumeClaim
	sender, receiver *api.LocalPathTransfer
}

func transferID(move *api.LocalPathMove, member api.MoveMember) string {
	return kube.Digest(string(move.UID), member.Handle, fmt.Sprint(member.Snapshot))
}

func (j *job) look(ctx context.Context, move *api.LocalPathMove) (*world, error) {
	status := move.Status
	w := &world{facts: facts{
		phase: status.Phase, committed: status.Committed, inPhase: time.Since(status.Since.Time), from: status.From.Name, to: status.To.Name,
	}}
	if move.DeletionTimestamp != nil {
		w.obstacle = "the move has been cancelled"
	}
	site, err := j.SiteOf(ctx, status.To.ID)
	w.destinationIsReady = err == nil && kube.IsReady(site.Node)

	// Only this job begins a journal for these PVs, so one that has none now stays as it is read below.
	journals, err := replacement.Unfinished(ctx, j.server, j.Namespace)
	if err != nil {
		return nil, err
	}
	for _, member := range status.Members {
		objects, err := j.readMember(ctx, move, member)
		if err != nil {
			return nil, err
		}
		isReplacing := slices.ContainsFunc(journals, func(journal replacement.Journal) bool { return journal.PVName == member.PV })
		w.objects, w.members = append(w.objects, objects), append(w.members, objects.facts(status, isReplacing))
		w.obstacle = cmp.Or(w.obstacle, objects.obstacle(move, isReplacing))
	}

	w.stalledFor = j.noteStall(move, w.isStalled())
	return w, j.readPods(ctx, move, w)
}

func (j *job) noteStall(move *api.LocalPathMove, isStalled bool) time.Duration {
	if !isStalled {
		j.stalls.Delete(move.UID)
		return 0
	}
	stored, _ := j.stalls.Get(move.UID)
	since, known := stored.(time.Time)
	if !known {
		since = time.Now()
	}
	j.stalls.Set(move.UID, since, patience)
	return time.Since(since)
}

func (j *job) readMember(ctx context.Context, move *api.LocalPathMove, member api.MoveMember) (o memberObjects, err error) {
	id := transferID(move, member)
	o.MoveMember, o.own = member, j.ownObjectOf(ctx, member)
	o.sender = cluster.Peek[api.LocalPathTransfer](ctx, j.View, kube.TransferName(id, api.TransferSender))
	o.receiver = cluster.Peek[api.LocalPathTransfer](ctx, j.View, kube.TransferName(id, api.TransferReceiver))

	o.pv, err = kube.Find[corev1.PersistentVolume](ctx, j.server, "", member.PV)
	if err != nil {
		return o, err
	}
	if kube.HandleOf(o.pv) != member.Handle {
		o.pv = nil
	}
	o.claim, err = kube.Find[corev1.PersistentVolumeClaim](ctx, j.server, member.Claim.Namespace, member.Claim.Name)
	if o.claim != nil && o.claim.UID != member.Claim.UID {
		o.claim = nil
	}
	return o, err
}

func (o memberObjects) facts(status api.MoveStatus, isReplacing bool) memberFacts {
	f := memberFacts{
		isSnapshot: o.Snapshot, sender: kube.AnswerOf(o.sender), receiver: kube.AnswerOf(o.receiver),
		hasTransfers: o.sender != nil || o.receiver != nil,
	}
	f.isHeld = f.sender.Stage != "" && (o.sender.Spec.Step == api.StepHold || o.sender.Spec.Step == api.StepFence)
	// An object that is missing is rebuilt from its PV or its content, or is not wanted.
	f.hasArrived = o.own == nil || !o.own.isFor(o.MoveMember) || (o.own.isAt(status.To, o.To) && o.own.status.PoolUUID == o.To.UUID)

	switch {
	case isReplacing:
		f.pv = replacing
	case o.pv == nil || o.pv.DeletionTimestamp != nil:
		f.pv = either
	case leadsTo(o.pv, status.To, o.To):
		f.pv = destination
	default:
		f.pv = source
	}
	return f
}

func leadsTo(pv *corev1.PersistentVolume, node api.MoveNode, pool api.MovePool) bool {
	attributes, _ := volume.ParseAttributes(pv.Spec.CSI.VolumeAttributes)
	return topology.IDOf(pv) == node.ID && attributes.PoolUUID == pool.UUID
}

func (o memberObjects) obstacle(move *api.LocalPathMove, isReplacing bool) string {
	switch {
	case o.Claim.Name != "" && (o.claim == nil || o.claim.DeletionTimestamp != nil):
		return fmt.Sprintf("claim %s has been deleted meanwhile", o.Claim.Name)
	case o.PV != "" && !isReplacing && (o.pv == nil || o.pv.DeletionTimestamp != nil):
		return fmt.Sprintf("PV %s has been deleted or replaced meanwhile", o.PV)
	case o.Claim.Name == "" && o.pv != nil && o.pv.Status.Phase == corev1.VolumeBound:
		return fmt.Sprintf("a claim has been bound to PV %s meanwhile: ask again", o.PV)
	case o.own == nil:
		return ""
	case o.own.spec.Order != nil:
		return o.Handle + " is being deleted"
	case o.own.spec.Move != nil && o.own.spec.Move.UID != move.UID:
		return fmt.Sprintf("%s is in move %s too", o.Handle, o.own.spec.Move.Name)
	case !o.Snapshot && o.PV == "" && !o.own.isOrphaned:
		return fmt.Sprintf("volume %s has been given a PV meanwhile: ask again", o.Handle)
	}
	return ""
}

// readPods finds the pods that are on the wrong side, for the phase or for the one after it.
func (j *job) readPods(ctx context.Context, move *api.LocalPathMove, w *world) (err error) {
	status := move.Status
	withinNode := status.From.ID == status.To.ID
	goesForward := status.Phase == api.MoveSwitching || status.Phase == api.MoveFinishing
	switch {
	case goesForward:
		w.onSource, err = j.usersOn(ctx, move, status.From)
	case !withinNode:
		w.onDestination, err = j.usersOn(ctx, move, status.To)
	}

	// Within a node, a pod that has not mounted the old copy simply waits for the new one.
	w.onSource = slices.DeleteFunc(w.onSource, func(pod corev1.Pod) bool {
		return withinNode && w.all(func(m memberFacts) bool { return !slices.Contains(m.sender.Users, pod.UID) })
	})
	w.onDestination = slices.DeleteFunc(w.onDestination, func(pod corev1.Pod) bool {
		return !mayEvict(move, &pod) || pod.Status.Phase != corev1.PodPending || pod.CreationTimestamp.Before(&move.CreationTimestamp)
	})
	w.podsToEvict, w.strandedPods = len(w.onSource), len(w.onDestination)
	return err
}

func mayEvict(move *api.LocalPathMove, pod *corev1.Pod) bool {
	return move.Spec.EvictUnowned || metav1.GetControllerOf(pod) != nil
}

// usersOn returns a node's pods that use one of the claims, and are not ending.
func (j *job) usersOn(ctx context.Context, move *api.LocalPathMove, node api.MoveNode) ([]corev1.Pod, error) {
	var namespace string
	var claims []string
	for _, member := range move.Status.Members {
		if member.Claim.Name != "" {
			namespace, claims = member.Claim.Namespace, append(claims, member.Claim.Name)
		}
	}
	if len(claims) == 0 {
		return nil, nil
	}

	var pods corev1.PodList
	name := cmp.Or(j.NodeNameOf(ctx, node.ID), node.Name)
	err := j.server.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": name})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		isUser := slices.ContainsFunc(kube.ClaimsOf(&pod), func(claim string) bool { return slices.Contains(claims, claim) })
		return !isUser || kube.HasPodEnded(&pod) || pod.DeletionTimestamp != nil
	}), err
}

package move

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const defaultKeepFor = time.Hour

func (j *job) carryOut(ctx context.Context, move *api.LocalPathMove, w *world, wanted wants) (err error) {
	for n, o := range w.objects {
		err = errors.Join(err, j.serveMember(ctx, move, o, w.members[n], wanted))
	}

	pods := map[side][]corev1.Pod{source: w.onSource, destination: w.onDestination}[wanted.evictsFrom]
	for i := range pods {
		if mayEvict(move, &pods[i]) {
			err = errors.Join(err, j.evict(ctx, move, &pods[i]))
		}
	}
	return err
}

func (j *job) evict(ctx context.Context, move *api.LocalPathMove, pod *corev1.Pod) error {
	err := kube.Evict(ctx, j, pod)
	if err == nil || kube.IsRace(err) {
		return nil
	}
	// The next step tries again, and need not back off.
	if _, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer {
		j.warn(move, "MoveWaits", "Pod %s cannot be evicted: %v", pod.Name, err)
		return nil
	}
	return err
}

func (j *job) serveMember(ctx context.Context, move *api.LocalPathMove, o memberObjects, f memberFacts, wanted wants) error {
	status := move.Status
	if wanted.step != api.StepStop {
		if err := j.mark(ctx, move, o.own); err != nil {
			return err
		}
	}
	if f.receiver.Stage == api.TransferServing && o.own.isMarkedBy(move) && o.own.isFor(o.MoveMember) {
		if err := j.handOver(ctx, o.own, status.To, o.To); err != nil {
			return err
		}
	}

	err := j.setStep(ctx, move, o, wanted.step)
	// The PV of a volume that another move has is that move's.
	isOthers := o.own != nil && o.own.spec.Move != nil && !o.own.isMarkedBy(move)
	switch {
	case isOthers:
	case wanted.pv == destination && f.pv == source:
		err = errors.Join(err, j.repoint(ctx, o, status.To, o.To))
	case wanted.pv == source && f.pv == destination:
		err = errors.Join(err, j.repoint(ctx, o, status.From, o.From))
	}
	return err
}

// setStep makes the sender's object first, and package transfer removes it last. So a receiver's never stands alone.
func (j *job) setStep(ctx context.Context, move *api.LocalPathMove, o memberObjects, step api.TransferStep) error {
	// No pod waits for a snapshot, so it stays usable up to its fence.
	if o.Snapshot && step == api.StepHold {
		step = api.StepCopy
	}
	if step != api.StepStop {
		if err := j.makeTransfers(ctx, move, o, step); err != nil {
			return err
		}
	}
	if o.sender == nil || o.sender.Spec.Step == api.StepDiscard {
		return nil
	}
	sender := o.sender.DeepCopy()
	return kube.Change(ctx, j, sender, func() { sender.Spec.Step = step })
}

func (j *job) makeTransfers(ctx context.Context, move *api.LocalPathMove, o memberObjects, step api.TransferStep) error {
	status := move.Status
	specFor := func(end api.TransferEnd, step api.TransferStep, pool api.MovePool) api.TransferSpec {
		return api.TransferSpec{
			ID: transferID(move, o.MoveMember), End: end, Step: step, Handle: o.Handle, Snapshot: o.Snapshot,
			Move: &api.TransferMove{
				Request: api.LocalReference{Name: move.Name, UID: move.UID}, Incarnation: o.Incarnation, PoolUUID: pool.UUID,
				KeepFor: ptr.Deref(move.Spec.KeepFor, metav1.Duration{Duration: defaultKeepFor}),
			},
		}
	}
	if o.sender == nil {
		sender := j.NewTransfer(ctx, status.From.ID, status.To.ID, specFor(api.TransferSender, step, o.From))
		if err := client.IgnoreAlreadyExists(j.Create(ctx, sender)); err != nil {
			return err
		}
	}
	if o.receiver == nil {
		receiver := j.NewTransfer(ctx, status.To.ID, status.From.ID, specFor(api.TransferReceiver, api.StepCopy, o.To))
		return client.IgnoreAlreadyExists(j.Create(ctx, receiver))
	}
	return nil
}

// repoint stores a journal, which package replace carries out.
func (j *job) repoint(ctx context.Context, o memberObjects, node api.MoveNode, pool api.MovePool) error {
	identity := topology.Identity(node)
	if site, err := j.SiteOf(ctx, node.ID); err == nil {
		identity = topology.IdentityOf(site.Node)
	}
	entry := replacement.EntryForMove(o.pv, identity, j.affinity, pool.UUID)
	ref := o.pv.Spec.ClaimRef
	entry.ClaimWasDeleted = ref != nil && o.Claim.UID != "" && ref.UID == o.Claim.UID && (o.claim == nil || o.claim.DeletionTimestamp != nil)
	return replacement.Begin(ctx, j.server, j.Namespace, api.OperationMove, entry)
}

// tidy comes before the move is reported as ended, so that whoever waits for that can start another.
func (j *job) tidy(ctx context.Context, move *api.LocalPathMove, w *world) (err error) {
	for _, o := range w.objects {
		if move.Status.Committed && o.claim != nil && kube.SelectedNode(o.claim) != "" {
			err = errors.Join(err, kube.Change(ctx, j, o.claim, func() { o.claim.Annotations[volumehelpers.AnnSelectedNode] = move.Status.To.Name }))
		}
		// Without the PV, the journal is the only record of it.
		if o.pv != nil {
			err = errors.Join(err, replacement.Forget(ctx, j.server, j.Namespace, api.OperationMove, o.PV))
		}
		if o.own.isMarkedBy(move) {
			err = errors.Join(err, j.unmark(ctx, o.own))
		}
	}
	return err
}

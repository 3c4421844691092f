package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// world is the facts, with the pods that are to be evicted.
type world struct {
	Facts
	onSource []corev1.Pod
}

func (r *reconciler) look(ctx context.Context, move *api.LocalPathMove) (*world, error) {
	status := move.Status
	w := &world{Facts: Facts{Now: time.Now(), Move: move, From: r.NodeState(ctx, status.From.ID), To: r.NodeState(ctx, status.To.ID)}}

	// A journal is begun before its PV is touched, so the journals are read both before and after the PVs.
	before, err := replacement.Unfinished(ctx, r.Server, r.Namespace)
	if err != nil {
		return nil, err
	}
	unwanted := make([]string, len(status.Members))
	for n, planned := range status.Members {
		member := Member{MoveMember: planned}
		if unwanted[n], err = r.readMember(ctx, move, &member); err != nil {
			return nil, err
		}
		w.Members = append(w.Members, member)
	}
	after, err := replacement.Unfinished(ctx, r.Server, r.Namespace)
	if err != nil {
		return nil, err
	}

	for n := range w.Members {
		m := &w.Members[n]
		m.IsReplacing = slices.ContainsFunc(slices.Concat(before, after), func(journal replacement.Journal) bool { return journal.PVName == m.PV })
		if m.PV != "" && m.Leads == nil && !m.IsReplacing {
			unwanted[n] = cmp.Or(unwanted[n], fmt.Sprintf("PV %s has been deleted or replaced meanwhile", m.PV))
		}
	}
	w.Unwanted = cmp.Or(unwanted...)
	// During a rollout, a node that is yet to be upgraded reports no replicas. A committed move waits for it.
	awaitsUpgrade := status.Committed && !r.CanTransfer(ctx, status.From.ID, status.To.ID)
	w.StalledFor = r.noteStall(move, w.IsStalled() && !awaitsUpgrade)
	return w, r.readPods(ctx, w)
}

func (r *reconciler) noteStall(move *api.LocalPathMove, isStalled bool) time.Duration {
	if !isStalled {
		r.stalls.Delete(move.UID)
		return 0
	}
	stored, _ := r.stalls.Get(move.UID)
	since, known := stored.(time.Time)
	if !known {
		since = time.Now()
	}
	r.stalls.Set(move.UID, since, patience)
	return time.Since(since)
}

// readMember also says why the member is no longer to be moved, if so.
func (r *reconciler) readMember(ctx context.Context, move *api.LocalPathMove, m *Member) (unwanted string, err error) {
	m.Source, m.Follower = replicas.EndsOf(move, m.MoveMember, r.Replicas(ctx, m.Handle, m.Snapshot))
	object, dataErr := replicas.FindData(ctx, r, m.Handle, m.Snapshot)
	first, moveErr := replicas.FindMove(ctx, r, m.Handle, m.Snapshot)
	pv, pvErr := kube.Find[corev1.PersistentVolume](ctx, r.Server, "", m.PV)
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r.Server, m.Claim.Namespace, m.Claim.Name)
	if err := errors.Join(dataErr, moveErr, pvErr, err); err != nil {
		return "", err
	}

	m.Data = replicas.DataOf(object)
	if kube.HandleOf(pv) == m.Handle && pv.DeletionTimestamp == nil {
		m.Leads = new(replicas.PVOf(pv))
	}

	own, isVolume := object.(*api.LocalPathVolume)
	switch {
	case m.Claim.Name != "" && (claim == nil || claim.UID != m.Claim.UID || claim.DeletionTimestamp != nil):
		return fmt.Sprintf("claim %s has been deleted meanwhile", m.Claim.Name), nil
	case m.Claim.Name == "" && m.Leads != nil && pv.Status.Phase == corev1.VolumeBound:
		return fmt.Sprintf("a claim has been bound to PV %s meanwhile: ask again", m.PV), nil
	case first != nil && first.Name != move.Name:
		return fmt.Sprintf("%s is in move %s too", m.Handle, first.Name), nil
	case isVolume && m.PV == "" && !own.Spec.Orphaned:
		return fmt.Sprintf("volume %s has been given a PV meanwhile: ask again", m.Handle), nil
	}
	return "", nil
}

// readPods finds the source's pods that use one of the claims, and are not ending.
func (r *reconciler) readPods(ctx context.Context, w *world) error {
	status := w.Move.Status
	at := slices.IndexFunc(w.Members, func(m Member) bool { return m.Claim.Name != "" })
	if at < 0 || (status.Phase != api.MoveSwitching && status.Phase != api.MoveFinishing) {
		return nil
	}

	var pods corev1.PodList
	node := cmp.Or(r.NodeNameOf(ctx, status.From.ID), status.From.Name)
	if err := r.Server.List(ctx, &pods, client.InNamespace(w.Members[at].Claim.Namespace), client.MatchingFields{"spec.nodeName": node}); err != nil {
		return err
	}

	for _, pod := range pods.Items {
		mustGo := w.any(func(m Member) bool {
			// Within a node, a pod that has not mounted the old copy simply waits for the new one.
			if status.From.ID == status.To.ID {
				return slices.Contains(m.Source.Answer().Users, pod.UID)
			}
			return slices.Contains(kube.ClaimsOf(&pod), m.Claim.Name)
		})
		if mustGo && !kube.HasPodEnded(&pod) && pod.DeletionTimestamp == nil {
			w.onSource = append(w.onSource, pod)
		}
	}
	w.PodsToEvict = len(w.onSource)
	return nil
}

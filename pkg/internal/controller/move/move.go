// Package move takes LocalPathMoves through their phases. It adds a follower for each member, evicts the pods when all are
// ready, and commits once every follower is whole. The replicas then follow from the phase: see plan/replicas.
package move

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

const (
	// oldFinalizer is on the moves that release 3ae57a3 began. A move needs none, since its replicas end without it.
	oldFinalizer = "localpath.io/move"
	// A running move depends on pods too, and is rare enough to look at them by the clock.
	interval = time.Second
	// quietTime is how long a node may be silent before that is an Event.
	quietTime = 30 * time.Second
)

type reconciler struct {
	*cluster.View
	// switching is held from the look at the other moves until a switch is recorded.
	switching sync.Mutex
	// stalls holds, by move, since when it has been stalled. After a restart the wait starts over.
	stalls *cache.Expiring
}

// Add registers the reconciler.
func Add(mgr manager.Manager, view *cluster.View) error {
	r := &reconciler{View: view, stalls: cache.NewExpiring()}

	ofReplica := func(ctx context.Context, o *api.LocalPathReplica) []string {
		return r.movesWith(ctx, o.Spec.Handle, o.Spec.Snapshot)
	}
	ofData := func(ctx context.Context, object client.Object) []string {
		if data := replicas.DataOf(object); data != nil {
			return r.movesWith(ctx, data.Spec.Handle, data.IsSnapshot)
		}
		return nil
	}
	ofJournal := func(ctx context.Context, stored *corev1.ConfigMap) []string {
		if !replacement.IsJournal(stored) {
			return nil
		}
		return r.movesWith(ctx, kube.HandleOf(replacement.ReadJournal(stored).Old), false)
	}
	return kube.NewController(mgr, "moves", cluster.Workers).
		Watches(&api.LocalPathMove{}, kube.Name(client.Object.GetName)).
		Watches(&api.LocalPathReplica{}, kube.Names(ofReplica)).
		Watches(&api.LocalPathVolume{}, kube.Names(ofData)).
		Watches(&api.LocalPathSnapshot{}, kube.Names(ofData)).
		Watches(&corev1.ConfigMap{}, kube.Names(ofJournal)).
		Complete(kube.Step(r.step))
}

func (r *reconciler) movesWith(ctx context.Context, handle string, snapshot bool) []string {
	if move, _ := replicas.FindMove(ctx, r, handle, snapshot); move != nil {
		return []string{move.Name}
	}
	return nil
}

func (r *reconciler) planner() *moving.Planner {
	return &moving.Planner{Cache: r.View, Server: r.Server, Namespace: r.Namespace, PVs: r.PVs}
}

func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	// Acting on a stale phase could take back what has been committed.
	move, err := kube.Find[api.LocalPathMove](ctx, r.Server, "", key.Name)
	if move == nil {
		return 0, err
	}
	if err := kube.Change(ctx, r, move, func() { controllerutil.RemoveFinalizer(move, oldFinalizer) }); err != nil {
		return 0, err
	}

	switch {
	case move.Status.Ended != nil:
		return kube.RemoveEnded(ctx, r, move, move.Status.Ended.Time)
	case move.Status.Phase == "":
		return 0, r.begin(ctx, move)
	}
	return interval, r.advance(ctx, move)
}

func (r *reconciler) begin(ctx context.Context, move *api.LocalPathMove) error {
	plan, err := r.planner().Plan(ctx, move.Spec)
	switch {
	case errors.Is(err, moving.ErrThere):
		return r.report(ctx, move, Verdict{Phase: api.MoveDone, Message: err.Error()}, nil)
	case kube.IsRefusal(err):
		return r.report(ctx, move, Verdict{Phase: api.MoveRefused, Message: err.Error()}, nil)
	case err != nil:
		return err
	}

	return r.report(ctx, move, Verdict{Phase: api.MovePlanned, Message: "setting the room aside"}, func(status *api.MoveStatus) {
		status.From, status.To, status.Members, status.StatefulSets = plan.From, plan.To, plan.Members, plan.StatefulSets
	})
}

// advance records its verdict before it acts on it, so that a crash in between changes nothing.
func (r *reconciler) advance(ctx context.Context, move *api.LocalPathMove) error {
	w, err := r.look(ctx, move)
	if err != nil {
		return err
	}
	if kept := w.withoutDeletedSnapshots(); len(kept) < len(w.Members) {
		return kube.ChangeStatus(ctx, r, move, func() { move.Status.Members = kept })
	}

	v, err := r.settle(ctx, move, w)
	switch {
	case err != nil:
		return err
	case v.Evicts:
		return r.evict(ctx, move, w.onSource)
	case v.Phase == api.MovePlanned || v.Phase == api.MoveCopying:
		return r.addFollowers(ctx, w)
	}
	return nil
}

// withoutDeletedSnapshots lets a volume's snapshots be pruned while it moves.
func (f Facts) withoutDeletedSnapshots() (kept []api.MoveMember) {
	hasVolumes := f.any(func(m Member) bool { return !m.Snapshot })
	for _, m := range f.Members {
		isDeleted := m.Data == nil || m.Data.Spec.Order != nil
		if !m.Snapshot || !isDeleted || !hasVolumes {
			kept = append(kept, m.MoveMember)
		}
	}
	return kept
}

func (r *reconciler) addFollowers(ctx context.Context, w *world) (err error) {
	for _, m := range w.Members {
		if m.Follower == nil {
			follower := replicas.NewFollower(w.Move, m.MoveMember)
			r.Address(ctx, follower)
			err = errors.Join(err, client.IgnoreAlreadyExists(r.Create(ctx, follower)))
		}
	}
	return err
}

func (r *reconciler) evict(ctx context.Context, move *api.LocalPathMove, pods []corev1.Pod) error {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !move.Spec.EvictUnowned && metav1.GetControllerOf(&pod) == nil })
	err := cutover.StopPods(ctx, r, cutover.Evict, "move "+move.Name, pods...)
	// The next step tries again, and need not back off.
	if blocked, isBlocked := errors.AsType[cutover.Blocked](err); isBlocked {
		r.warn(move, "MoveWaits", "The move waits, since %s", blocked.Why)
		return nil
	}
	return err
}

func (r *reconciler) settle(ctx context.Context, move *api.LocalPathMove, w *world) (Verdict, error) {
	v := Decide(w.Facts)
	if v.Phase == api.MoveSwitching && move.Status.Phase != api.MoveSwitching {
		r.switching.Lock()
		defer r.switching.Unlock()
		err := r.checkMayEvict(ctx, move)
		if err != nil && !kube.IsRefusal(err) {
			return v, err
		}
		if err != nil {
			w.Gate = err.Error()
			v = Decide(w.Facts)
		}
	}

	switch problem := w.problem(); {
	case w.Gate != "":
		r.warn(move, "MoveWaits", "The data is copied, and the move waits, since %s", w.Gate)
	case v.Obstacle != "":
		r.warn(move, "MoveWaits", "The move keeps copying, since its last pass would outlast its downtime budget: see localpath doctor")
	case problem != nil && (v.Committed || !problem.Lasting):
		r.warn(move, string(problem.Reason), "The move waits: %s", problem.Message)
	case v.Phase == api.MovePlanned && w.inPhase() > quietTime:
		r.warn(move, "MoveWaits", "The move waits: %s", v.Message)
	}

	return v, r.report(ctx, move, v, func(status *api.MoveStatus) {
		if done, total := w.bytes(); total > 0 && !status.Committed {
			status.Bytes, status.TotalBytes = done, total
		}
	})
}

// report also makes any further change to the status.
func (r *reconciler) report(ctx context.Context, move *api.LocalPathMove, v Verdict, further func(*api.MoveStatus)) error {
	status := &move.Status
	isNews := status.Phase != v.Phase || status.Committed != v.Committed
	err := kube.ChangeStatus(ctx, r, move, func() {
		v.WriteTo(status, time.Now())
		if further != nil {
			further(status)
		}
	})
	if err != nil {
		return err
	}

	if isNews {
		log.FromContext(ctx).Info("Decided", "phase", v.Phase, "committed", v.Committed, "reason", status.Message)
	}

	switch v.Phase {
	case api.MoveRefused:
		r.warn(move, "MoveRefused", "The move is refused: %s", status.Message)
	case api.MoveFailed:
		if status.Committed {
			r.warn(move, "MoveFailed", "The move has failed, since %s", status.Message)
		} else {
			r.warn(move, "MoveFailed", "The data stays on node %s: %s", status.From.Name, status.Message)
		}
	case api.MoveDone:
		for _, member := range status.Members {
			if member.Claim.Name != "" {
				r.Events.Note(cluster.ClaimReference(member.Claim), "Moved", "Moved from pool %s of node %s to pool %s of node %s",
					member.From.Name, status.From.Name, member.To.Name, status.To.Name)
			}
		}
	}
	return nil
}

// warn tells the move and its claims.
func (r *reconciler) warn(move *api.LocalPathMove, reason, format string, args ...any) {
	r.Events.Warn(move, reason, format, args...)
	claims := move.Spec.Claims
	if len(move.Status.Members) > 0 {
		claims = nil
	}
	for _, member := range move.Status.Members {
		if member.Claim.Name != "" {
			claims = append(claims, member.Claim)
		}
	}
	for _, claim := range claims {
		r.Events.Warn(cluster.ClaimReference(claim), reason, format, args...)
	}
}

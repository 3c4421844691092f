// Package move carries out LocalPathMoves. It has the data copied, points the PVs to the destination, evicts the pods,
// and commits once every copy is whole. That two copies are never mounted is the nodes' work, and package transfer
// takes a fenced pair onward. Nothing is deleted here.
package move

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	// finalizer keeps the plan until the PVs lead to the copy that serves.
	finalizer = "localpath.io/move"
	byMove    = "move"
	// A running move depends on pods too, and is rare enough to look at them by the clock.
	interval = time.Second
	// quietTime is how long a node may be silent before that is an Event.
	quietTime = 30 * time.Second
)

type job struct {
	*cluster.View
	// server reads past the cache.
	server   client.Client
	affinity topology.Form
	// switching is held from the look at the other moves until a switch is recorded.
	switching sync.Mutex
	// stalls holds, by move, since when it has been stalled. After a restart the wait starts over.
	stalls *cache.Expiring
}

// Add registers the job, which starts when its CRDs are installed.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, affinity topology.Form) error {
	server, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	ofVolume := func(v *api.LocalPathVolume) []string { return nameOf(v.Spec.Move) }
	ofSnapshot := func(s *api.LocalPathSnapshot) []string { return nameOf(s.Spec.Move) }
	if err := errors.Join(kube.Index(ctx, mgr, byMove, ofVolume), kube.Index(ctx, mgr, byMove, ofSnapshot)); err != nil {
		return err
	}

	j := &job{View: view, server: server, affinity: affinity, stalls: cache.NewExpiring()}
	return kube.WhenInstalled(mgr, "move-api", cluster.MoveCRDs, func(context.Context) error {
		moves := kube.NewController(mgr, "moves", cluster.Workers).
			Watches(&api.LocalPathMove{}, kube.Name(client.Object.GetName)).
			Watches(&api.LocalPathTransfer{}, kube.Name(moveOfTransfer)).
			Watches(&api.LocalPathVolume{}, kube.Names(func(_ context.Context, v *api.LocalPathVolume) []string { return ofVolume(v) })).
			Watches(&api.LocalPathSnapshot{}, kube.Names(func(_ context.Context, s *api.LocalPathSnapshot) []string { return ofSnapshot(s) })).
			Watches(&corev1.ConfigMap{}, kube.Names(j.movesOfJournal)).
			Complete(kube.Step(j.step))
		return errors.Join(moves, j.addMisled(mgr))
	})
}

func nameOf(ref *api.LocalReference) []string {
	if ref == nil {
		return nil
	}
	return []string{ref.Name}
}

func moveOfTransfer(object *api.LocalPathTransfer) string {
	if object.Spec.Move == nil {
		return ""
	}
	return object.Spec.Move.Request.Name
}

func (j *job) movesOfJournal(ctx context.Context, stored *corev1.ConfigMap) (names []string) {
	if !replacement.IsJournal(stored) {
		return nil
	}
	for _, object := range j.Volumes(ctx, kube.HandleOf(replacement.ReadJournal(stored).Old)) {
		names = append(names, nameOf(object.Spec.Move)...)
	}
	return names
}

func (j *job) planner() *moving.Planner {
	return &moving.Planner{Cache: j.View, Server: j.server, Namespace: j.Namespace}
}

func (j *job) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	// Acting on a stale phase could take back what has been committed.
	move, err := kube.Find[api.LocalPathMove](ctx, j.server, "", key.Name)
	if err != nil {
		return 0, err
	}
	if err := j.dropStaleMarks(ctx, key.Name, move); err != nil || move == nil {
		return 0, err
	}

	switch {
	case move.Status.Ended != nil || (move.Status.Phase == "" && move.DeletionTimestamp != nil):
		return j.letGo(ctx, move)
	case move.Status.Phase == "":
		return 0, j.begin(ctx, move)
	}
	return interval, j.advance(ctx, move)
}

func (j *job) letGo(ctx context.Context, move *api.LocalPathMove) (time.Duration, error) {
	err := kube.Change(ctx, j, move, func() { controllerutil.RemoveFinalizer(move, finalizer) })
	if err != nil || move.DeletionTimestamp != nil {
		return 0, err
	}
	return kube.RemoveEnded(ctx, j, move, move.Status.Ended.Time)
}

func (j *job) begin(ctx context.Context, move *api.LocalPathMove) error {
	plan, err := j.planner().Plan(ctx, move.Spec)
	switch {
	case errors.Is(err, moving.ErrThere):
		return j.report(ctx, move, verdict{phase: api.MoveDone, message: err.Error()}, nil)
	case kube.IsRefusal(err):
		return j.report(ctx, move, verdict{phase: api.MoveRefused, message: err.Error()}, nil)
	case err != nil:
		return err
	}

	if err := kube.Change(ctx, j, move, func() { controllerutil.AddFinalizer(move, finalizer) }); err != nil {
		return err
	}
	return j.report(ctx, move, verdict{phase: api.MovePlanned, message: "setting the room aside"}, func(status *api.MoveStatus) {
		status.From, status.To, status.Members, status.StatefulSets = plan.From, plan.To, plan.Members, plan.StatefulSets
	})
}

// advance records its verdict before it acts on it, so that a crash in between changes nothing.
func (j *job) advance(ctx context.Context, move *api.LocalPathMove) error {
	w, err := j.look(ctx, move)
	if err != nil {
		return err
	}
	v, err := j.settle(ctx, move, w)
	if err != nil || move.Status.Ended != nil {
		return err
	}
	return j.carryOut(ctx, move, w, wantsOf(v, w.facts))
}

func (j *job) settle(ctx context.Context, move *api.LocalPathMove, w *world) (verdict, error) {
	v := decide(w.facts)
	if v.phase == api.MoveSwitching && move.Status.Phase != api.MoveSwitching {
		j.switching.Lock()
		defer j.switching.Unlock()
		err := j.checkMayEvict(ctx, move)
		if err != nil && !kube.IsRefusal(err) {
			return v, err
		}
		if err != nil {
			w.gate = err.Error()
			j.warn(move, "MoveWaits", "The data is copied, and the move waits, since %s", w.gate)
			v = decide(w.facts)
		}
	}

	if problem := w.problem(); problem != nil && (v.committed || !problem.Lasting) {
		j.warn(move, string(problem.Reason), "The move waits: %s", problem.Message)
	} else if v.phase == api.MovePlanned && w.inPhase > quietTime {
		j.warn(move, "MoveWaits", "The move waits: %s", v.message)
	}
	if v.phase == api.MoveDone || v.phase == api.MoveFailed {
		if err := j.tidy(ctx, move, w); err != nil {
			return v, err
		}
	}
	return v, j.report(ctx, move, v, func(status *api.MoveStatus) {
		status.Obstacle = w.gate
		if done, total := w.bytes(); total > 0 {
			status.Bytes, status.TotalBytes = done, total
		}
	})
}

// report also makes any further change to the status.
func (j *job) report(ctx context.Context, move *api.LocalPathMove, v verdict, further func(*api.MoveStatus)) error {
	status := &move.Status
	err := kube.ChangeStatus(ctx, j, move, func() {
		if status.Phase != v.phase {
			status.Since = metav1.Now()
		}
		status.Phase, status.Committed, status.Message = v.phase, v.committed, cmp.Or(v.message, status.Message)
		if v.phase == api.MoveDone || v.phase == api.MoveFailed || v.phase == api.MoveRefused {
			status.Ended = new(metav1.Now())
		}
		if further != nil {
			further(status)
		}
	})
	if err != nil {
		return err
	}

	switch v.phase {
	case api.MoveRefused:
		j.warn(move, "MoveRefused", "The move is refused: %s", status.Message)
	case api.MoveFailed:
		j.warn(move, "MoveFailed", "The data stays on node %s: %s", status.From.Name, status.Message)
	case api.MoveDone:
		for _, member := range status.Members {
			if member.Claim.Name != "" {
				j.Events.Note(cluster.ClaimReference(member.Claim), "Moved", "Moved from pool %s of node %s to pool %s of node %s",
					member.From.Name, status.From.Name, member.To.Name, status.To.Name)
			}
		}
	}
	return nil
}

// warn tells the move and its claims.
func (j *job) warn(move *api.LocalPathMove, reason, format string, args ...any) {
	j.Events.Warn(move, reason, format, args...)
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
		j.Events.Warn(cluster.ClaimReference(claim), reason, format, args...)
	}
}

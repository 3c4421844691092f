package evacuate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
)

// advance notes the moves that have ended, and starts those whose turn it is. One move's trouble holds up no other.
func (r reconciler) advance(ctx context.Context, request *api.LocalPathEvacuation) (err error) {
	moves := slices.Clone(request.Status.Moves)
	for i := range moves {
		if moves[i].Phase == api.WorkRunning {
			err = errors.Join(err, r.observe(ctx, &moves[i], request.Spec.MaxDowntime))
		}
	}

	next := decideTurns(moves, int(request.Spec.Parallel))
	for _, i := range next.drop {
		moves[i].Phase = api.WorkFailed
		moves[i].Message = "it is not tried, since the move of another replica of its StatefulSet has not ended well"
	}
	for _, i := range next.start {
		err = errors.Join(err, r.start(ctx, &moves[i]))
	}

	for i, move := range moves {
		if move.Phase != request.Status.Moves[i].Phase {
			log.FromContext(ctx).Info("A move has come further", "move", move.Name, "phase", move.Phase, "reason", cmp.Or(move.Message, "it is its turn"))
		}
	}
	return errors.Join(err, r.record(ctx, request, moves))
}

func (r reconciler) record(ctx context.Context, request *api.LocalPathEvacuation, moves []api.EvacuationMove) error {
	message := fmt.Sprintf("waiting for the moves: %d of %d have ended", len(moves)-countOpen(moves), len(moves))
	return r.Report(ctx, request, api.WorkRunning, message, func() { request.Status.Moves = moves })
}

func (r reconciler) observe(ctx context.Context, planned *api.EvacuationMove, maxDowntime *metav1.Duration) error {
	move, err := kube.Find[api.LocalPathMove](ctx, r.Server, "", planned.Name)
	if err != nil {
		return err
	}
	f := moveFacts{now: time.Now()}
	if move != nil && move.UID == planned.UID {
		f.move = move
	}
	if f.move != nil && move.Status.Ended != nil {
		for _, claim := range planned.Serving {
			pod, err := moving.ReadyPod(ctx, r.Server, claim)
			if err != nil {
				return err
			}
			if pod == nil {
				f.down = append(f.down, claim)
			}
		}
	}
	planned.Phase, planned.Message = outcomeOf(f)
	if planned.Phase != api.WorkRunning || !isRaise(move.Spec.MaxDowntime, maxDowntime) {
		return nil
	}
	return kube.Change(ctx, r, move, func() { move.Spec.MaxDowntime = maxDowntime })
}

// start leaves a move Waiting while an earlier request of its name, which has ended, is being deleted.
func (r reconciler) start(ctx context.Context, planned *api.EvacuationMove) error {
	serving, err := moving.ServingClaims(ctx, r.Server, planned.Spec)
	if err != nil {
		return err
	}
	if planned.UID == "" {
		move, err := r.ask(ctx, planned)
		if move == nil || err != nil {
			return err
		}
		planned.UID = move.UID
	}
	planned.Phase, planned.Serving = api.WorkRunning, serving
	return nil
}

// ask joins a move of the same data that is running, as there is one after a crash between asking and recording.
func (r reconciler) ask(ctx context.Context, planned *api.EvacuationMove) (*api.LocalPathMove, error) {
	earlier, err := kube.Find[api.LocalPathMove](ctx, r.Server, "", planned.Name)
	switch {
	case err != nil:
		return nil, err
	case earlier == nil:
		move := &api.LocalPathMove{ObjectMeta: metav1.ObjectMeta{Name: planned.Name}, Spec: *planned.Spec.DeepCopy()}
		return move, r.Create(ctx, move)
	case earlier.Status.Ended == nil:
		return earlier, nil
	}
	return nil, kube.DeleteByUID(ctx, r, earlier)
}

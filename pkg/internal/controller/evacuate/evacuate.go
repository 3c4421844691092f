// Package evacuate carries out LocalPathEvacuations. It closes and cordons the node, asks for LocalPathMoves until
// none is left to ask for, and says whether the node can be taken away. It touches no volume and no pod itself.
package evacuate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/evacuation"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
)

const (
	// An evacuation depends on pods too, and is rare enough to look at them by the clock.
	interval = 500 * time.Millisecond
	// closePatience is how long a node's driver may take to confirm that it is closed.
	closePatience = 5 * time.Minute
	// maxLeft is the most lines of a verdict that are recorded.
	maxLeft = 100
)

type reconciler struct {
	*cluster.View
}

// Add registers the reconciler.
func Add(mgr manager.Manager, view *cluster.View) error {
	return kube.NewController(mgr, "evacuations", cluster.Workers).
		Watches(&api.LocalPathEvacuation{}, kube.Name(client.Object.GetName), cluster.Changes(client.Object.GetGeneration)).
		Complete(kube.Step(reconciler{View: view}.step))
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	request, err := kube.Find[api.LocalPathEvacuation](ctx, r.Server, "", key.Name)
	if request == nil {
		return 0, err
	}
	status := &request.Status
	if status.Phase.HasEnded() {
		return kube.RemoveEnded(ctx, r, request, status.Since.Time)
	}

	e, err := evacuation.Find(ctx, r.Server, cmp.Or(status.NodeID, request.Spec.Node), request.Spec)
	switch {
	case kube.IsRefusal(err):
		return interval, r.Report(ctx, request, api.WorkFailed, err.Error(), nil)
	case err != nil:
		return 0, err
	case status.NodeID == "":
		message := fmt.Sprintf("waiting for the driver on node %s to stop taking volumes", e.Node())
		return time.Millisecond, r.Report(ctx, request, api.WorkRunning, message, func() { status.NodeID = e.Disks.Name })
	case len(status.Moves) == 0:
		return interval, r.begin(ctx, request, e)
	case countOpen(status.Moves) > 0:
		return interval, r.advance(ctx, request)
	}
	return interval, r.plan(ctx, request, e)
}

// begin plans only once the node itself says that it takes no new volumes.
func (r reconciler) begin(ctx context.Context, request *api.LocalPathEvacuation, e evacuation.Evacuation) error {
	if err := e.Close(ctx); err != nil {
		return err
	}
	if e.TakesVolumes() && time.Since(request.Status.Since.Time) > closePatience {
		message := fmt.Sprintf("the driver on node %[1]s has not stopped taking volumes: see localpath doctor node/%[1]s", e.Node())
		return r.fail(ctx, request, e, message, nil)
	}
	if e.TakesVolumes() {
		return nil
	}

	log.FromContext(ctx).Info("Beginning to empty "+e.What(), "reason", "it takes no new volumes", "cordon", e.Spec.Pool == "")
	if err := e.Cordon(ctx); err != nil {
		return err
	}
	return r.plan(ctx, request, e)
}

// plan also finds what was made while the last plan ran, such as a snapshot.
func (r reconciler) plan(ctx context.Context, request *api.LocalPathEvacuation, e evacuation.Evacuation) error {
	planner := &moving.Planner{Cache: r.View, Server: r.Server, Namespace: r.Namespace, PVs: r.PVs}
	plan, err := e.Plan(ctx, planner, request.Status.Moves)
	if kube.IsRefusal(err) {
		return r.fail(ctx, request, e, err.Error(), nil)
	}
	if err != nil {
		return err
	}

	moves := withPlan(request.Status.Moves, plan)
	for _, move := range plan {
		log.FromContext(ctx).Info("Planned a move", "subject", move.Subject, "phase", move.Phase, "to", move.Spec.Node,
			"reason", cmp.Or(move.Message, "it is in "+e.What()))
	}
	if countOpen(moves) > 0 {
		return r.record(ctx, request, moves)
	}
	return r.conclude(ctx, request, e, moves)
}

func (r reconciler) conclude(ctx context.Context, request *api.LocalPathEvacuation, e evacuation.Evacuation, moves []api.EvacuationMove) error {
	verdict, err := e.Judge(ctx, moves, false)
	if err != nil {
		return err
	}
	left := slices.Concat(verdict.Blockers, verdict.Notes)
	if len(left) > maxLeft {
		left = append(left[:maxLeft], fmt.Sprintf("%d more lines are left out: see localpath ls.", len(left)-maxLeft))
	}
	further := func() {
		request.Status.Left = left
		request.Status.Moves = append(only(request.Status.Moves, api.WorkDone), moves...)
	}

	if len(verdict.Blockers) > 0 {
		return r.fail(ctx, request, e, e.Conclusion(verdict), further)
	}
	if failed := only(moves, api.WorkFailed); len(failed) > 0 {
		message := fmt.Sprintf("%s is empty, but not all went well: %s: %s", e.What(), failed[0].Subject, failed[0].Message)
		return r.Report(ctx, request, api.WorkFailed, message, further)
	}
	return r.Report(ctx, request, api.WorkDone, e.Conclusion(verdict), further)
}

// fail lifts the cordon, since a pod whose volume has stayed must be able to start there again.
func (r reconciler) fail(ctx context.Context, request *api.LocalPathEvacuation, e evacuation.Evacuation, message string, further func()) error {
	if err := e.Uncordon(ctx); err != nil {
		return err
	}
	return r.Report(ctx, request, api.WorkFailed, message, further)
}

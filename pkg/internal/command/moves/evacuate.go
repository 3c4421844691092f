package moves

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/evacuation"
)

// Evacuate has the controller empty a node or a pool. It fails unless that can then be taken away.
func (c Command) Evacuate(ctx context.Context, spec api.EvacuationSpec) error {
	e, err := c.findEvacuation(ctx, spec)
	if err != nil {
		return err
	}
	refused, err := c.showPlan(ctx, e)
	if err != nil {
		return err
	}
	if c.DryRun {
		return c.foretell(ctx, e, refused)
	}

	spec.Node = e.Node()
	request := &api.LocalPathEvacuation{Spec: spec}
	request.Name = spec.Node
	if spec.Pool != "" {
		// Not every pool's name would do for an object.
		request.Name = kube.NameWithSuffix(spec.Node, "pool-"+kube.Digest(spec.Pool)[:8])
	}
	isSame := func(earlier *api.LocalPathEvacuation) bool {
		asked := earlier.Spec
		asked.MaxDowntime = spec.MaxDowntime
		return equality.Semantic.DeepEqual(asked, spec)
	}
	if err := admin.Submit(ctx, c.Admin, request, isSame); err != nil {
		return err
	}
	// A move that waits for its budget asks for the same command with a larger one.
	before := request.DeepCopy()
	request.Spec = spec
	if err := c.Patch(ctx, request, client.MergeFrom(before)); err != nil {
		return err
	}
	c.Say("No new volume lands in %s from now on. To undo that: localpath evacuate %s --undo", e.What(), strings.TrimSuffix(spec.Node+" --pool "+spec.Pool, " --pool "))

	shown := map[string]*progress{}
	return admin.Follow(ctx, c.Admin, request, func() { c.showProgress(ctx, request.Status, shown) })
}

func (c Command) findEvacuation(ctx context.Context, spec api.EvacuationSpec) (evacuation.Evacuation, error) {
	if err := c.CheckAPI(ctx, &api.LocalPathEvacuationList{}); err != nil {
		return evacuation.Evacuation{}, err
	}
	return evacuation.Find(ctx, c.Client, spec.Node, spec)
}

// showPlan returns how many moves it has had to refuse.
func (c Command) showPlan(ctx context.Context, e evacuation.Evacuation) (refused int, err error) {
	moves, err := e.Plan(ctx, c.planner(), nil)
	for _, move := range moves {
		switch {
		case move.Phase == api.WorkRefused:
			refused++
			c.Say("%s CANNOT MOVE: %s", move.Subject, move.Message)
		case move.UID != "":
			c.Say("%s is on its way already", move.Subject)
		default:
			c.show(move.Plan)
		}
	}
	return refused, err
}

// foretell ends a dry run.
func (c Command) foretell(ctx context.Context, e evacuation.Evacuation, refused int) error {
	c.Say("New volumes would be kept out of %s.", e.What())
	if e.Spec.Pool == "" {
		c.Say("The node would be cordoned.")
	}
	verdict, err := e.Judge(ctx, nil, true)
	for _, line := range slices.Concat(verdict.Notes, verdict.Blockers) {
		c.Say("%s", line)
	}
	if refused > 0 {
		err = errors.Join(err, fmt.Errorf("%d of the volumes and snapshots could not be moved", refused))
	}
	if len(verdict.Blockers) > 0 {
		err = errors.Join(err, errors.New(e.Conclusion(verdict)))
	}
	return err
}

// showProgress says what is new. Shown has, by a move's name, what has been said of it.
func (c Command) showProgress(ctx context.Context, status api.EvacuationStatus, shown map[string]*progress) {
	for _, planned := range status.Moves {
		if shown[planned.Name] == nil {
			shown[planned.Name] = &progress{}
		}
		var line string
		switch planned.Phase {
		case api.WorkRunning:
			move, _ := kube.Find[api.LocalPathMove](ctx, c, "", planned.Name)
			if move != nil && move.Status.Phase != "" && move.Status.Ended == nil {
				line = shown[planned.Name].next(move.Status, time.Now())
			}
		case api.WorkDone, api.WorkFailed:
			line = shown[planned.Name].unlessSaid(fmt.Sprintf("%s: %s", planned.Phase, planned.Message))
		}
		if line != "" {
			c.Say("%s: %s", planned.Subject, line)
		}
	}
	for _, line := range status.Left {
		c.Say("%s", line)
	}
}

// Reopen stops an evacuation, and lets new volumes land on the node or in the pool again. It moves nothing back.
func (c Command) Reopen(ctx context.Context, spec api.EvacuationSpec) error {
	return c.Until(ctx, func() error {
		e, err := c.findEvacuation(ctx, spec)
		if err != nil {
			return err
		}
		if e.Disks.Spec.Closed && spec.Pool != "" {
			return fmt.Errorf("the whole of node %s is closed: leave out --pool", e.Node())
		}
		if !c.DryRun {
			if err := c.withdraw(ctx, e); err != nil {
				return err
			}
		}
		c.Say("New volumes may land in %s again. Moves that are running go on.", e.What())
		return nil
	})
}

// withdraw deletes the requests first, since the controller would close the node again for them.
func (c Command) withdraw(ctx context.Context, e evacuation.Evacuation) error {
	var all api.LocalPathEvacuationList
	err := client.IgnoreNotFound(c.List(ctx, &all))
	for i := range all.Items {
		request := &all.Items[i]
		isOfNode := request.Status.NodeID == e.Disks.Name || request.Spec.Node == e.Disks.Name || request.Spec.Node == e.Node()
		if isOfNode && e.Covers(request.Spec.Pool) {
			err = errors.Join(err, kube.DeleteByUID(ctx, c, request))
		}
	}
	if err != nil {
		return err
	}
	return e.Reopen(ctx)
}

// Package moves asks for moves and follows them, with its user's own rights. The controller does the work.
package moves

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Command acts on one cluster.
type Command struct{ admin.Admin }

// Request is what a user asks to have moved.
type Request struct {
	Namespace string
	// Target is CLAIM or KIND/NAME.
	Target string
	// Spec has all but what is moved.
	Spec api.MoveSpec
	Wait bool
}

func (c Command) planner() *moving.Planner {
	return &moving.Planner{Cache: c, Server: c, Namespace: c.Namespace}
}

// Move has the controller move a claim, a pod's claims, a snapshot, or a volume that has no claim.
func (c Command) Move(ctx context.Context, request Request) error {
	if err := c.CheckAPI(ctx, &api.LocalPathMoveList{}); err != nil {
		return err
	}
	spec, err := c.specOf(ctx, request)
	if err != nil {
		return err
	}

	var move *api.LocalPathMove
	err = c.Until(ctx, func() (err error) {
		move, err = c.joinOrAsk(ctx, spec)
		if errors.Is(err, moving.ErrUnsettled) && !c.DryRun {
			return admin.Waiting("an earlier move, failover or replacement to end, which localpath doctor names")
		}
		return err
	})
	switch {
	case errors.Is(err, moving.ErrThere):
		c.Say("Nothing is moved: %v.", err)
		return nil
	case err != nil || c.DryRun:
		return err
	case !request.Wait:
		c.Say("To follow it: kubectl get localpathmove %s --watch", move.Name)
		return nil
	}
	return c.seeThrough(ctx, move)
}

func (c Command) specOf(ctx context.Context, request Request) (spec api.MoveSpec, err error) {
	spec = request.Spec
	switch kind, name, _ := strings.Cut(request.Target, "/"); {
	case name != "" && kind == "volume":
		spec.Volumes = []string{name}
		return spec, nil
	case name != "" && (kind == "snapshot" || kind == "volumesnapshot"):
		object, err := volumesnapshot.ReadyOnNode(ctx, c, request.Namespace, name)
		if err == nil {
			spec.Snapshots = []string{object.Spec.Handle}
		}
		return spec, err
	}

	target, err := snapshots.ParseTarget(request.Namespace, request.Target)
	if err != nil || (target.Kind != snapshots.Claim && target.Kind != snapshots.Pod) {
		return spec, fmt.Errorf("%q is none of CLAIM, pod/NAME, snapshot/NAME and volume/HANDLE; give a namespace with -n. "+
			"A StatefulSet moves pod by pod", request.Target)
	}
	spec.Claims, err = c.claimsOf(ctx, target)
	return spec, err
}

func (c Command) claimsOf(ctx context.Context, target snapshots.Target) (refs []api.ObjectReference, err error) {
	names := []string{target.Name}
	if target.Kind == snapshots.Pod {
		pod, err := kube.Find[corev1.Pod](ctx, c, target.Namespace, target.Name)
		if pod == nil {
			return nil, cmp.Or(err, fmt.Errorf("there is no %s in namespace %s: correct that, or give its namespace with -n", target, target.Namespace))
		}
		names = kube.ClaimsOf(pod)
	}

	for _, name := range names {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, c, target.Namespace, name)
		if claim == nil {
			return nil, cmp.Or(err, fmt.Errorf("there is no claim %s in namespace %s: correct that, or give its namespace with -n", name, target.Namespace))
		}
		pv, err := kube.Find[corev1.PersistentVolume](ctx, c, "", claim.Spec.VolumeName)
		if err != nil {
			return nil, err
		}
		// A claim that the user has named is left for the plan to refuse.
		staysBehind := kube.IsEphemeral(claim) || (pv != nil && kube.HandleOf(pv) == "")
		if target.Kind == snapshots.Claim || !staysBehind {
			refs = append(refs, api.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID})
		}
	}
	if len(refs) == 0 {
		return nil, fmt.Errorf("%s has no claim on a volume of %s that outlives it", target, volume.DriverName)
	}
	return refs, nil
}

// running returns an earlier request for the same work that has not ended, or nil.
func (c Command) running(ctx context.Context, spec api.MoveSpec) (*api.LocalPathMove, error) {
	earlier, err := kube.Find[api.LocalPathMove](ctx, c, "", moving.NameFor(spec))
	if earlier == nil || earlier.Status.Ended != nil {
		return nil, err
	}
	if earlier.DeletionTimestamp != nil {
		return nil, fmt.Errorf("its move %s is being cancelled: %w", earlier.Name, moving.ErrUnsettled)
	}

	asked := earlier.Spec
	asked.MaxDowntime = spec.MaxDowntime
	if !equality.Semantic.DeepEqual(asked, spec) {
		return nil, fmt.Errorf("another move of it has not ended: wait for that, or cancel it with kubectl delete localpathmove %s", earlier.Name)
	}
	c.Say("Joining the move that was asked for at %s", earlier.CreationTimestamp.Format("15:04:05"))
	if c.DryRun {
		return earlier, nil
	}
	before := earlier.DeepCopy()
	earlier.Spec = asked
	return earlier, c.Patch(ctx, earlier, client.MergeFrom(before))
}

func (c Command) joinOrAsk(ctx context.Context, spec api.MoveSpec) (*api.LocalPathMove, error) {
	if earlier, err := c.running(ctx, spec); earlier != nil || err != nil {
		return earlier, err
	}

	plan, err := c.planner().Plan(ctx, spec)
	if err != nil {
		return nil, err
	}
	c.show(plan)
	if c.DryRun {
		return nil, nil
	}
	return c.ask(ctx, spec)
}

func (c Command) show(plan moving.Plan) {
	var carried int
	for _, member := range plan.Members {
		if member.Snapshot && !plan.Members[0].Snapshot {
			carried++
			continue
		}
		c.Say("%s goes from pool %s of node %s to pool %s of node %s", moving.Describe(member), member.From.Name, plan.From.Name, member.To.Name, plan.To.Name)
		if member.Standby != nil {
			c.Say("  its standby is there, so only the latest changes are copied")
		}
	}
	if carried > 0 {
		c.Say("  snapshots that go along: %d", carried)
	}
	if plan.LeftSnapshots > 0 {
		c.Say("  snapshots that stay where they are, and can be restored from there: %d", plan.LeftSnapshots)
	}
	for _, pod := range plan.Pods {
		if metav1.GetControllerOf(&pod) == nil {
			c.Say("  pod %s is evicted once the data is copied, and NOTHING MAKES IT AGAIN", pod.Name)
		} else {
			c.Say("  pod %s is evicted once the data is copied", pod.Name)
		}
	}
}

// ask makes the request, in place of an earlier one that has ended.
func (c Command) ask(ctx context.Context, spec api.MoveSpec) (*api.LocalPathMove, error) {
	move := &api.LocalPathMove{ObjectMeta: metav1.ObjectMeta{Name: moving.NameFor(spec)}, Spec: spec}
	return move, c.Until(ctx, func() error {
		earlier, err := kube.Find[api.LocalPathMove](ctx, c, "", move.Name)
		switch {
		case err != nil:
			return err
		case earlier == nil:
			return c.Create(ctx, move)
		case earlier.Status.Ended == nil:
			return fmt.Errorf("another move of it has not ended: see kubectl get localpathmove %s", move.Name)
		}
		return cmp.Or(kube.DeleteByUID(ctx, c, earlier), admin.Waiting("the controller to let go of the earlier request %s", move.Name))
	})
}

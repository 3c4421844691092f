package moves

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

// What is made while the first round runs, such as a snapshot, is left to a later one.
const maxRounds = 3

// Evacuation is a node, or one of its pools, that is to be emptied.
type Evacuation struct {
	Node string
	// Pool is "" for the whole node.
	Pool     string
	Parallel int
	// Spec has what all of its moves share.
	Spec api.MoveSpec
}

// evacuation is one that has been checked.
type evacuation struct {
	Command
	Evacuation
	nodeID string
}

func (e evacuation) what() string {
	if e.Pool == "" {
		return "node " + e.Node
	}
	return "pool " + e.Pool + " of node " + e.Node
}

func (e evacuation) covers(pool string) bool { return e.Pool == "" || pool == e.Pool }

func (c Command) evacuationOf(ctx context.Context, asked Evacuation) (evacuation, *api.LocalPathNode, error) {
	if err := c.checkAPI(ctx); err != nil {
		return evacuation{}, nil, err
	}
	found, err := c.DisksNamed(ctx, asked.Node)
	if err != nil {
		return evacuation{}, nil, err
	}
	at := slices.IndexFunc(found, func(node api.LocalPathNode) bool { return node.Spec.GoneSince == nil })
	if at < 0 {
		return evacuation{}, nil, fmt.Errorf("node %[1]s is gone, so nothing can be read from it: bring it back, or see localpath doctor node/%[1]s", asked.Node)
	}

	node := &found[at]
	var names []string
	for _, pool := range node.Status.Pools {
		names = append(names, pool.Name)
	}
	if asked.Pool != "" && !slices.Contains(names, asked.Pool) && !slices.Contains(node.Spec.ClosedPools, asked.Pool) {
		return evacuation{}, nil, fmt.Errorf("node %s has no pool %q, but only: %s", node.Spec.NodeName, asked.Pool, strings.Join(names, ", "))
	}
	asked.Node = node.Spec.NodeName
	return evacuation{Command: c, Evacuation: asked, nodeID: node.Name}, node, nil
}

// Reopen lets new volumes land on a node or in a pool again. It moves nothing back.
func (c Command) Reopen(ctx context.Context, asked Evacuation) error {
	e, node, err := c.evacuationOf(ctx, asked)
	if err != nil {
		return err
	}
	if node.Spec.Closed && e.Pool != "" {
		return fmt.Errorf("the whole of node %s is closed: leave out --pool", e.Node)
	}
	if !c.DryRun {
		err = e.changeNode(ctx, func(spec *api.NodeSpec) {
			spec.Closed, spec.ClosedPools = false, slices.DeleteFunc(spec.ClosedPools, e.covers)
		})
		err = cmp.Or(err, e.uncordon(ctx))
	}
	if err == nil {
		c.Say("New volumes may land in %s again. Moves that are running go on.", e.what())
	}
	return err
}

func (e evacuation) changeNode(ctx context.Context, change func(*api.NodeSpec)) error {
	return e.Until(ctx, func() error {
		node, err := kube.Find[api.LocalPathNode](ctx, e, "", e.nodeID)
		if node == nil {
			return errors.Join(err, fmt.Errorf("LocalPathNode %s cannot be read", e.nodeID))
		}
		return kube.Change(ctx, e, node, func() { change(&node.Spec) })
	})
}

// close returns once the node itself says that it takes no new volumes.
func (e evacuation) close(ctx context.Context) error {
	err := e.changeNode(ctx, func(spec *api.NodeSpec) {
		if e.Pool == "" {
			spec.Closed = true
		} else if !slices.Contains(spec.ClosedPools, e.Pool) {
			spec.ClosedPools = append(spec.ClosedPools, e.Pool)
		}
	})
	if err != nil {
		return err
	}
	return e.Until(ctx, func() error {
		node, err := kube.Find[api.LocalPathNode](ctx, e, "", e.nodeID)
		if node != nil && slices.ContainsFunc(node.Status.Pools, func(pool api.Pool) bool { return pool.Schedulable && e.covers(pool.Name) }) {
			return admin.Waiting("the driver on node %s to stop taking volumes", e.Node)
		}
		return err
	})
}

func (e evacuation) read(ctx context.Context) (*inventory.Cluster, error) {
	return inventory.ReadInstalled(ctx, e, inventory.LocalNodes, inventory.LocalVolumes, inventory.LocalSnapshots, inventory.Nodes, inventory.PVs)
}

// Evacuate closes a node or a pool, and moves all that is there. It fails unless that can then be taken away.
func (c Command) Evacuate(ctx context.Context, asked Evacuation) error {
	e, node, err := c.evacuationOf(ctx, asked)
	if err != nil {
		return err
	}
	if err := protocol.CheckTransfers(node); err != nil {
		return err
	}

	// problems has, by handle, why data has not been moved.
	problems := map[string]string{}
	var failures error
	for round := range maxRounds {
		units, err := e.plan(ctx, problems)
		if err != nil {
			return err
		}
		if c.DryRun {
			c.Say("New volumes would be kept out of %s.", e.what())
			if e.Pool == "" {
				c.Say("The node would be cordoned.")
			}
			return errors.Join(errorIfAny(problems), e.judge(ctx, problems))
		}
		if round == 0 {
			c.Say("No new volume lands in %s from now on. To undo that: localpath evacuate %s --undo", e.what(), strings.TrimSuffix(e.Node+" --pool "+e.Pool, " --pool "))
			if err := e.close(ctx); err != nil {
				return err
			}
			if err := e.cordon(ctx); err != nil {
				return err
			}
		} else if len(units) == 0 {
			break
		}

		failures = errors.Join(failures, e.run(ctx, units, problems))
		if ctx.Err() != nil {
			return errors.Join(failures, ctx.Err())
		}
	}
	verdict := e.judge(ctx, problems)
	if verdict != nil {
		// A pod whose volume has stayed must be able to start there again.
		verdict = errors.Join(verdict, e.uncordon(ctx))
	}
	return errors.Join(failures, verdict)
}

func errorIfAny(problems map[string]string) error {
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("%d of the volumes and snapshots could not be moved", len(problems))
}

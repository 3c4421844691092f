package moves

import (
	"context"
	"fmt"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// ImportReplica makes a volume's fenced copy a volume of its own, and gives that a claim. It copies nothing.
func (c Command) ImportReplica(ctx context.Context, choice admin.Choice, claim string) error {
	copied, err := c.chooseFenced(ctx, choice)
	if err != nil {
		return err
	}
	cluster, err := inventory.ReadInstalled(ctx, c, inventory.Replicas, inventory.Nodes, inventory.PVs)
	if err != nil {
		return err
	}
	facts := cluster.ReplicasOf(copied.Name, false)
	at := slices.IndexFunc(facts.Replicas, copied.IsReplica)
	if at < 0 {
		return fmt.Errorf("the controller has yet to learn of the copy on node %s: run the same command again", copied.Node)
	}
	r := facts.Replicas[at]
	if why := facts.WhyNot(r, api.RequestSetApart); why != "" && !r.Spec.SetApart {
		return fmt.Errorf("the copy on node %s is not imported, since %s", copied.Node, why)
	}

	// The trial finds what speaks against the claim, before the copy is touched.
	trial, key := c.Admin, admin.ClaimKey(choice.Namespace, claim)
	trial.DryRun, copied.Name = true, r.Spec.HandleApart()
	if !c.DryRun {
		trial.Say = func(string, ...any) {}
	}
	if err := trial.Recover(ctx, copied, key); err != nil || c.DryRun {
		return err
	}
	if err := c.askOfReplicas(ctx, api.RequestSetApart, facts.Replicas[at:at+1]); err != nil {
		return err
	}

	c.Say("If this is interrupted, finish it with: localpath import %s --claim %s", copied.Name, key)
	var apart []inventory.Volume
	err = c.Until(ctx, func() error {
		if apart, err = c.Choose(ctx, admin.Choice{Names: []string{copied.Name}}, inventory.Unowned); err != nil {
			return admin.Waiting("the driver on node %s", copied.Node)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.Recover(ctx, apart[0], key)
}

// chooseFenced takes one of a volume's fenced copies. They all have its name, so each run takes the next.
func (c Command) chooseFenced(ctx context.Context, choice admin.Choice) (inventory.Volume, error) {
	fenced, err := c.Choose(ctx, admin.Choice{}, inventory.Fenced)
	if err != nil {
		return inventory.Volume{}, err
	}
	copies := slices.DeleteFunc(fenced, func(v inventory.Volume) bool { return !choice.Has(v) })
	first, areOfOneVolume := firstOf(copies)
	if !areOfOneVolume {
		return inventory.Volume{}, admin.NotOneError(choice.Namespace, choice.Names[0], inventory.Fenced, len(copies))
	}
	if len(copies) > 1 {
		c.Say("Of the volume's %d fenced copies, this takes that at %s on node %s. For the next, run it again with another --claim.",
			len(copies), first.Path, first.Node)
	}
	return first, nil
}

// firstOf prefers a copy that has writes of its own.
func firstOf(copies []inventory.Volume) (first inventory.Volume, areOfOneVolume bool) {
	if len(copies) == 0 || slices.ContainsFunc(copies, func(v inventory.Volume) bool { return v.Name != copies[0].Name }) {
		return inventory.Volume{}, false
	}
	if at := slices.IndexFunc(copies, func(v inventory.Volume) bool { return v.Diverged }); at >= 0 {
		return copies[at], true
	}
	return copies[0], true
}

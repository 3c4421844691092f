// Package evacuation works out which moves empty a node or a pool, and whether that can then be taken away. It also
// closes and reopens them. The command line uses it to show a plan, and the controller to carry one out.
package evacuation

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// Evacuation is a node, or one of its pools, that is to be emptied. Its client must read from the server.
type Evacuation struct {
	client.Client

	Spec api.EvacuationSpec
	// Disks is the node's object, as it was when the evacuation was looked up.
	Disks *api.LocalPathNode
}

// Find looks up a node by name or id. It refuses one that is gone, or that lacks the pool.
func Find(ctx context.Context, c client.Client, node string, spec api.EvacuationSpec) (Evacuation, error) {
	found, err := inventory.DisksNamed(ctx, c, node)
	if err != nil {
		return Evacuation{}, err
	}
	at := slices.IndexFunc(found, func(disks api.LocalPathNode) bool { return disks.Spec.GoneSince == nil })
	if at < 0 {
		return Evacuation{}, kube.Refuse("node %[1]s is gone, so nothing can be read from it: bring it back, or see localpath doctor node/%[1]s", spec.Node)
	}

	e := Evacuation{Client: c, Spec: spec, Disks: &found[at]}
	var names []string
	for _, pool := range e.Disks.Status.Pools {
		names = append(names, pool.Name)
	}
	if spec.Pool != "" && !slices.Contains(names, spec.Pool) && !slices.Contains(e.Disks.Spec.ClosedPools, spec.Pool) {
		return Evacuation{}, kube.Refuse("node %s has no pool %q, but only: %s", e.Node(), spec.Pool, strings.Join(names, ", "))
	}
	return e, nil
}

// Node returns the Node's present name.
func (e Evacuation) Node() string { return e.Disks.Spec.NodeName }

// What names the node or the pool for a person.
func (e Evacuation) What() string {
	if e.Spec.Pool == "" {
		return "node " + e.Node()
	}
	return "pool " + e.Spec.Pool + " of node " + e.Node()
}

// Covers reports whether a pool of the node is to be emptied.
func (e Evacuation) Covers(pool string) bool { return e.Spec.Pool == "" || pool == e.Spec.Pool }

// leaves reports whether a volume may go with its node.
func (e Evacuation) leaves(cluster *inventory.Cluster, handle string) bool {
	return e.Spec.ForDrain && drain.CanBeRebuilt(cluster.PVsOf(handle)...)
}

func (e Evacuation) read(ctx context.Context) (*inventory.Cluster, error) {
	return inventory.ReadInstalled(ctx, e, inventory.LocalNodes, inventory.LocalVolumes, inventory.LocalSnapshots, inventory.Nodes, inventory.PVs)
}

// problemsOf returns, by handle, why data has not been moved.
func problemsOf(moves []api.EvacuationMove) map[string]string {
	problems := map[string]string{}
	for _, move := range moves {
		if move.Phase != api.WorkFailed && move.Phase != api.WorkRefused {
			continue
		}
		for _, handle := range move.Handles {
			problems[handle] = move.Message
		}
	}
	return problems
}

package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// need is a volume that is still to be made.
type need struct {
	claim string
	class *placement.Class
	spec  volume.Spec
}

func needOf(claim *corev1.PersistentVolumeClaim, class *placement.Class) need {
	size := claim.Spec.Resources.Requests.Storage().AsApproximateFloat64()
	spec := volume.Spec{
		Layout: class.Settings.Layout, Block: kube.IsBlock(claim.Spec.VolumeMode),
		Size: int64(min(size, float64(volume.MaxSize))),
	}
	return need{claim: claim.Name, class: class, spec: spec}
}

// detour tells why a pod cannot use a node that would have done. It is nil where no pod is in question.
type detour func(node *corev1.Node) placement.Obstacle

// offersOn returns the pools in which a node would make a volume.
func (e *exam) offersOn(node *corev1.Node, n need) (volume.Spec, []volume.Offer) {
	host := e.HostOn(node)
	if host.State != inventory.Serving {
		return n.spec, nil
	}
	return n.class.On(topology.Host{Node: node, Disks: host.Local}, n.spec)
}

// fitsOn reports whether a node has room for all the needs together.
func (e *exam) fitsOn(node *corev1.Node, needs ...need) bool {
	var booking placement.Booking
	for _, n := range needs {
		if !booking.Take(e.offersOn(node, n)) {
			return false
		}
	}
	return true
}

// judgeRoom says why none of the nodes can make all of the volumes. There is at least one node.
func (e *exam) judgeRoom(needs []need, nodes []*corev1.Node, whyNot detour) []verdict {
	if slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return e.fitsOn(node, needs...) }) {
		return nil
	}

	var verdicts []verdict
	var claims []string
	for _, n := range needs {
		claims = append(claims, n.claim)
		if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return e.fitsOn(node, n) }) {
			verdicts = append(verdicts, allAbout(e.judgeNeed(n, nodes, whyNot), []string{n.claim})...)
		}
	}
	if len(verdicts) > 0 {
		return verdicts
	}

	return blocks("its new claims %s each fit on some node where it can run, but on none of them together",
		strings.Join(claims, ", ")).
		fixedBy("give one of those nodes the pools and the room for all of them; see localpath df").about(claims...).alone()
}

// judgeNeed says why none of the nodes can make one volume.
func (e *exam) judgeNeed(n need, nodes []*corev1.Node, whyNot detour) []verdict {
	most, roomiest := int64(-1), ""
	for _, node := range nodes {
		spec, offers := e.offersOn(node, n)
		_, largest := volume.Capacity(spec, offers)
		if len(offers) > 0 && largest > most {
			most, roomiest = largest, node.Name
		}
	}

	if roomiest != "" {
		return e.judgeNoRoom(n, most, roomiest, whyNot).alone()
	}

	// A pool that should be there is a better lead than one that is somewhere else.
	verdicts := e.judgeOutages(n, nodes)
	if len(verdicts) > 0 {
		return verdicts
	}
	return e.judgeNoPool(n, nodes, whyNot).alone()
}

func (e *exam) judgeNoRoom(n need, most int64, roomiest string, whyNot detour) verdict {
	problem := fmt.Sprintf("there is no room: %s is asked, and the most that is free for claim %s where its pod can run "+
		"is %s, on node %s", volume.FormatSize(n.spec.Size), n.claim, volume.FormatSize(most), roomiest)
	addRoom := fmt.Sprintf("give node %s a larger pool, or more room in one; localpath df shows what it has", roomiest)

	nodes := e.allNodes()
	at := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return e.fitsOn(node, n) })
	if at < 0 || whyNot == nil {
		return blocks("%s", problem).fixedBy("%s", addRoom)
	}

	in := whyNot(nodes[at])
	return blocks("%s. Node %s has room, but the pod cannot run there: %s", problem, nodes[at].Name, in.Why).
		fixedBy("%s", cmp.Or(in.Fix, addRoom))
}

// judgeOutages finds the nodes and pools that would take a volume if they were up.
func (e *exam) judgeOutages(n need, nodes []*corev1.Node) []verdict {
	var verdicts, strangers []verdict
	served := false
	for _, node := range nodes {
		host := e.HostOn(node)
		if !n.class.Admits(node) {
			continue
		}
		if host.Local == nil {
			strangers = append(strangers, e.judgeHost(host, "")...)
			continue
		}

		served = true
		for i := range host.Local.Status.Pools {
			pool := &host.Local.Status.Pools[i]
			switch {
			case !n.spec.Allows(pool.Name) || pool.Removed:
			case host.State != inventory.Serving:
				verdicts = append(verdicts, e.judgeHost(host, "")...)
			case pool.Offline != "":
				verdicts = append(verdicts, e.judgePool(host, pool)...)
			}
		}
	}

	// Nodes that localpath has never run on are to blame only if there are no others.
	if !served {
		return strangers
	}
	return verdicts
}

func (e *exam) judgeNoPool(n need, nodes []*corev1.Node, whyNot detour) verdict {
	pool := "a pool"
	if len(n.spec.Pools) > 0 {
		pool = "pool " + strings.Join(n.spec.Pools, " or ")
	}
	asks := fmt.Sprintf("class %s of claim %s asks for %s", n.class.Name, n.claim, pool)
	if len(n.class.AllowedTopologies) > 0 {
		asks += " within its allowedTopologies"
	}

	var having []*corev1.Node
	for _, node := range e.allNodes() {
		_, offers := e.offersOn(node, n)
		if len(offers) > 0 {
			having = append(having, node)
		}
	}

	addPool := fmt.Sprintf("give node %s %s that takes such volumes: kubectl -n %s edit configmap %s",
		nodes[0].Name, pool, e.Namespace, config.MapName)
	switch {
	case len(having) == 0:
		return blocks("%s, and no node has one that takes such volumes", asks).
			fixedBy("give a node such a pool, in ConfigMap %s/%s; localpath df shows those that exist",
				e.Namespace, config.MapName)
	case whyNot == nil:
		return blocks("%s, which is only on %s, but the claim is meant for node %s", asks, nodeNames(having), nodes[0].Name).
			fixedBy("%s", addPool)
	}

	in := whyNot(having[0])
	return blocks("%s, which is only on %s, and the pod cannot run on node %s: %s",
		asks, nodeNames(having), having[0].Name, in.Why).
		fixedBy("%s", cmp.Or(in.Fix, addPool))
}

// nodeNames names the first few of some nodes.
func nodeNames(nodes []*corev1.Node) string {
	const few = 3
	var names []string
	for _, node := range nodes[:min(len(nodes), few)] {
		names = append(names, node.Name)
	}

	switch {
	case len(nodes) == 1:
		return "node " + names[0]
	case len(nodes) > few:
		return fmt.Sprintf("nodes %s and %d more", strings.Join(names, ", "), len(nodes)-few)
	}
	return "nodes " + strings.Join(names, ", ")
}

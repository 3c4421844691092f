package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

// tie is a claim that lets its pod run on only some nodes.
type tie struct {
	claim string
	nodes []*corev1.Node
}

func (t tie) String() string {
	return fmt.Sprintf("its claim %s is on %s", t.claim, nodeNames(t.nodes))
}

// demands are what a pod's claims ask of its node.
type demands struct {
	ties  []tie
	needs []need
	// nodes are those that every tie allows.
	nodes []*corev1.Node
}

func (d demands) tiedClaims() []string {
	var claims []string
	for _, t := range d.ties {
		claims = append(claims, t.claim)
	}
	return claims
}

func (e *exam) demandsOf(pod *corev1.Pod) demands {
	d := demands{nodes: e.allNodes()}
	for _, claim := range e.claimsOf(pod) {
		// A claim that is on no node at all has its own verdict.
		nodes := e.nodesOf(claim)
		if len(nodes) > 0 {
			d.ties = append(d.ties, tie{claim: claim.Name, nodes: nodes})
			d.nodes = slices.DeleteFunc(d.nodes, func(node *corev1.Node) bool { return !slices.Contains(nodes, node) })
		}

		if e.needsRoom(claim) {
			d.needs = append(d.needs, needOf(claim, e.classOf(claim)))
		}
	}
	return d
}

// nodesOf returns the nodes that a claim is tied to, or none if it is tied to no node that exists.
func (e *exam) nodesOf(claim *corev1.PersistentVolumeClaim) []*corev1.Node {
	pv := e.PV(claim.Spec.VolumeName)
	var names []string
	switch {
	case hasAffinity(pv):
		names = e.nodesReaching(pv)
	case claim.Spec.VolumeName == "":
		names = []string{kube.SelectedNode(claim)}
	}

	var nodes []*corev1.Node
	for _, name := range names {
		if e.Node(name) != nil {
			nodes = append(nodes, e.Node(name))
		}
	}
	return nodes
}

// needsRoom reports whether a claim still has to find room, and could if its pod let it.
func (e *exam) needsRoom(claim *corev1.PersistentVolumeClaim) bool {
	class := e.classOf(claim)
	if claim.Spec.VolumeName != "" || class == nil || class.Invalid != nil || e.volumeInMaking(claim) != nil {
		return false
	}
	return !anyBlocks(e.judgeProspects(claim, class))
}

// judgePlacement says why no node suits both a pod and its claims.
func (e *exam) judgePlacement(pod *corev1.Pod, d demands) []verdict {
	if len(d.ties) > 1 && len(d.nodes) == 0 {
		return judgeSplit(pod, d.ties).alone()
	}

	usable := slices.DeleteFunc(slices.Clone(d.nodes), func(node *corev1.Node) bool {
		return len(placement.ObstaclesOn(node, pod)) > 0
	})
	switch {
	case len(usable) == 0 && len(d.ties) > 0:
		return e.judgeTiedNode(pod, d)
	case len(usable) == 0:
		return blocks("it can run on no node that exists, whatever its volumes need").
			fixedBy("let it run on some node; see what bars each with: kubectl -n %s describe pod %s",
				pod.Namespace, pod.Name).alone()
	}

	whyNot := func(node *corev1.Node) placement.Obstacle {
		for _, t := range d.ties {
			if !slices.Contains(t.nodes, node) {
				return placement.Obstacle{Why: t.String()}
			}
		}
		// The node has the pool, so it would be among the usable ones if nothing else were in the way.
		return placement.ObstaclesOn(node, pod)[0]
	}
	return e.judgeRoom(d.needs, usable, whyNot)
}

// judgeSplit names two claims that no one node reaches.
func judgeSplit(pod *corev1.Pod, ties []tie) verdict {
	first, second := ties[0], ties[len(ties)-1]
	for i, a := range ties {
		for _, b := range ties[i+1:] {
			if !slices.ContainsFunc(a.nodes, func(node *corev1.Node) bool { return slices.Contains(b.nodes, node) }) {
				first, second = a, b
			}
		}
	}

	return blocks("%s, but %s, and a pod runs on one node", first, second).
		fixedBy("bring them together: localpath move -n %s %s --to %s (a claim that is not localpath's needs localpath adopt first)",
			pod.Namespace, second.claim, first.nodes[0].Name).about(first.claim, second.claim)
}

// judgeTiedNode says what keeps a pod from the node that its claims tie it to.
func (e *exam) judgeTiedNode(pod *corev1.Pod, d demands) []verdict {
	node := d.nodes[0]
	narrowest := slices.MinFunc(d.ties, func(a, b tie) int { return len(a.nodes) - len(b.nodes) })

	// A claim of ours has said already that its node is down, and the taints only follow from that.
	if !kube.IsReady(node) && slices.ContainsFunc(e.claimsOf(pod), e.isOurs) && e.anyClaimBlocks(pod) {
		return nil
	}

	var verdicts []verdict
	for _, in := range placement.ObstaclesOn(node, pod) {
		barred := blocks("its claim %s is on node %s, and the pod cannot run there: %s", narrowest.claim, node.Name, in.Why)
		verdicts = append(verdicts, barred.fixedBy("%s%s", in.Fix, e.orMove(pod, node, in)).about(d.tiedClaims()...))
	}
	return verdicts
}

// orMove is the other way out for a pod that cannot run where its data is. It is "" if that data cannot be moved.
func (e *exam) orMove(pod *corev1.Pod, node *corev1.Node, in placement.Obstacle) string {
	host := e.HostOn(node)
	switch {
	case host.State != inventory.Serving || protocol.CheckTransfers(host.Local) != nil || !slices.ContainsFunc(e.claimsOf(pod), e.isOurs):
		return ""
	case in.Why == placement.WhyCordoned:
		return "; or, if the node is to go, move its volumes away: localpath evacuate " + node.Name
	}
	return fmt.Sprintf("; or move its data to a node where it can run: localpath move -n %s pod/%s", pod.Namespace, pod.Name)
}

// judgeRefusal passes on the scheduler's own reason, for a pod whose volumes would let it run somewhere.
func judgeRefusal(pod *corev1.Pod, d demands) verdict {
	at := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse
	})
	if at < 0 {
		return open("the scheduler has not placed it yet")
	}

	condition := pod.Status.Conditions[at]
	switch {
	case condition.Reason == corev1.PodReasonSchedulingGated:
		return open("its scheduling gates keep the scheduler from trying")
	case len(d.ties) > 0:
		return blocks("%s, so it can run only there, and the scheduler refuses: %s", d.ties[0], condition.Message).
			fixedBy("clear what the scheduler names on %s, such as by moving pods without volumes off it; "+
				"or move its data: localpath move -n %s pod/%s", nodeNames(d.nodes), pod.Namespace, pod.Name).
			about(d.tiedClaims()...)
	}
	return blocks("the scheduler refuses it: %s", condition.Message).
		fixedBy("clear what the scheduler names on a node that has room for its claims; see localpath df")
}

package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func hasAffinity(pv *corev1.PersistentVolume) bool {
	return pv != nil && pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil
}

// nodesReaching returns the names of the Nodes on which the scheduler would use a PV.
func (e *exam) nodesReaching(pv *corev1.PersistentVolume) []string {
	names, known := e.reach[pv]
	if known {
		return names
	}

	for _, node := range e.Nodes {
		if volumehelpers.CheckNodeAffinity(pv, node.Labels) == nil {
			names = append(names, node.Name)
		}
	}
	e.reach[pv] = names
	return names
}

// judgeAffinity judges any provisioner's PV as this cluster's scheduler would.
func (e *exam) judgeAffinity(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) []verdict {
	if !hasAffinity(pv) {
		return nil
	}

	// A zone's disk rightly matches many nodes.
	onOneNode := true
	var fix string
	switch {
	case kube.HandleOf(pv) != "":
		fix = e.replacement("repin", pv, claim)
	case kube.HostPathOf(pv) != "":
		fix = e.replacement("adopt", pv, claim)
	default:
		onOneNode = false
		fix = "set PV " + pv.Name + " to Retain, so that no data is deleted, and replace it with one whose affinity is right"
	}

	matching, hostnames := e.nodesReaching(pv), sets.List(topology.HostnameValues(pv))
	switch {
	case len(matching) == 0:
		return blocks("the node affinity of PV %s matches no node: its node is gone, renamed or relabelled", pv.Name).
			fixedBy("once its node is in the cluster: %s", fix).alone()
	case e.misleadsScheduler(hostnames, matching):
		return blocks("scheduler %s reads the hostname values %q of PV %s as node names, and so never finds node %s",
			e.ServerVersion, hostnames, pv.Name, matching[0]).fixedBy("%s", fix).alone()
	case onOneNode && len(matching) > 1:
		return harms("the node affinity of PV %s matches %d nodes, so its pod may start on one without the data",
			pv.Name, len(matching)).fixedBy("%s", fix).alone()
	}
	return nil
}

func (e *exam) misleadsScheduler(hostnames, matching []string) bool {
	reads, strict := readsHostnamesAsNames(e.ServerVersion)
	if !reads || len(hostnames) == 0 {
		return false
	}

	anyUnknown := slices.ContainsFunc(hostnames, func(name string) bool { return e.Node(name) == nil })
	return (strict && anyUnknown) || !sets.New(hostnames...).HasAny(matching...)
}

// readsHostnamesAsNames reports whether a release's scheduler does so, and whether it also fails on a value that is no
// node's name.
func readsHostnamesAsNames(serverVersion string) (reads, strict bool) {
	parsed, err := version.ParseGeneric(serverVersion)
	if err != nil {
		return false, false
	}

	const never = 1000
	fixedIn := map[uint]uint{27: never, 28: never, 29: 11, 30: 7, 31: 3}
	lenientFrom := map[uint]uint{27: 14, 28: 10, 29: 5}
	return parsed.Patch() < fixedIn[parsed.Minor()], parsed.Patch() < lenientFrom[parsed.Minor()]
}

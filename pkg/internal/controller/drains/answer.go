package drains

import (
	"fmt"
	"net/http"

	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
)

// role is what an evicted pod has to do with a drain.
type role int

const (
	unconcerned role = iota
	isGuard
	// isController is one on the drained node, with no other that is Ready elsewhere.
	isController
	// usesData has a volume on the drained node that must not be lost.
	usesData
	// isSuccessor has replaced a pod whose volume has left the drained node. A drain goes by name, and would evict it too.
	isSuccessor
)

// eviction is all that the webhook's answer depends on.
type eviction struct {
	pod      string
	role     role
	isDryRun bool
	// isEnding means that the pod is on its way out already.
	isEnding bool

	node string
	fate drain.Fate
	// holdsData means that the node has data that must not be lost.
	holdsData bool
	// hasStandby means that the pod could switch over, and whyNoSwitch that it has tried to in this drain.
	hasStandby  bool
	whyNoSwitch string
}

// work is what an eviction sets going.
type work int

const (
	noWork work = iota
	evacuate
	switchOver
)

// answer allows the eviction if its code is 0. A text is then a warning.
type answer struct {
	code int32
	text string
	work work
}

func decide(e eviction) answer {
	isHeld := e.fate.Goes && e.holdsData
	switch {
	case e.role == unconcerned:
		return answer{}
	case e.isDryRun:
		return decideDryRun(e, isHeld)
	case isHeld:
		// A drain tries again for as long as it gets this code.
		return answer{code: http.StatusTooManyRequests, work: evacuate, text: fmt.Sprintf("node %s is to go, since %s, and its data must leave first", e.node, e.fate.Why)}
	case e.role == isSuccessor:
		return answer{code: http.StatusNotFound, text: fmt.Sprintf("pod %s has left node %s already", e.pod, e.node)}
	case e.role != usesData || e.isEnding:
		return answer{}
	case e.hasStandby && e.whyNoSwitch == "":
		return answer{code: http.StatusTooManyRequests, work: switchOver, text: fmt.Sprintf("pod %s is switching over to its standby", e.pod)}
	}
	return answer{text: willWait(e)}
}

// decideDryRun holds nothing, since kubectl would try a dry run again for ever.
func decideDryRun(e eviction, isHeld bool) answer {
	switch {
	case e.role == isGuard:
		return answer{code: http.StatusNotFound, text: fmt.Sprintf("a drain of node %s would wait until its data has left", e.node)}
	case e.role != usesData:
		return answer{}
	case isHeld:
		return answer{text: fmt.Sprintf("pod %s would move to another node with its data, since %s", e.pod, e.fate.Why)}
	case e.hasStandby:
		return answer{text: fmt.Sprintf("pod %s would switch over to its standby", e.pod)}
	}
	return answer{text: willWait(e)}
}

func willWait(e eviction) string {
	if e.whyNoSwitch != "" {
		return fmt.Sprintf("pod %s will wait for node %s, since it cannot switch over to its standby: %s", e.pod, e.node, e.whyNoSwitch)
	}
	return fmt.Sprintf("pod %s will wait for node %s, which has its data. To have the data moved instead: kubectl label --overwrite node %[2]s %[3]s=%[4]s",
		e.pod, e.node, drain.Label, drain.Move)
}

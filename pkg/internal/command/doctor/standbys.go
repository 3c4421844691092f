package doctor

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// farBehind is many rounds.
const farBehind = time.Minute

// judgeStandby finds a standby that is missing or behind. It leaves a volume whose own node is away to judgeReplicas.
func (e *exam) judgeStandby(claim *corev1.PersistentVolumeClaim) []verdict {
	pv := e.PV(claim.Spec.VolumeName)
	if kube.HandleOf(pv) == "" || slices.Contains(e.Forbidden, inventory.Replicas) {
		return nil
	}
	f := e.ReplicasOf(kube.HandleOf(pv), false)
	if f.Data == nil || f.Data.Spec.Cutover || f.Move != nil || f.Node(f.Data.NodeID) != replicas.Ready {
		return nil
	}

	standby := f.Standby()
	if standby == nil {
		if policy, _ := volume.PolicyOf(pv.Annotations); !policy.WantsStandby() {
			return nil
		}
		return harms("it has no standby").fixedBy("add a node with room on which its pod could run; the claim's Event NoStandby says what is in the way. "+
			"To do without: localpath standby -n %s %s --off", claim.Namespace, claim.Name).alone()
	}

	node, why := standby.Spec.NodeName, f.WhyBehind(standby)
	const mend = "mend that; it catches up by itself"
	switch lag, isKnown := f.LagOf(standby); {
	case !isKnown && why == "":
		return open("its standby on node %s is being filled", node).alone()
	case !isKnown:
		return harms("its standby on node %s shows no instant, so it cannot take over: %s", node, why).fixedBy(mend).alone()
	case lag > farBehind:
		why = cmp.Or(why, "its rounds are slow; see whether localpath df -o wide says tracker for its pool")
		return harms("its standby on node %s is up to %s behind: %s", node, lag.Round(time.Second), why).fixedBy(mend).alone()
	case why != "":
		return harms("its standby on node %s is in trouble: %s", node, why).fixedBy(mend).alone()
	}
	return nil
}

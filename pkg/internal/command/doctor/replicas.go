package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// judgeReplicas speaks for a volume that is changing places, or whose serving replica is lost while another could serve.
func (e *exam) judgeReplicas(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) []verdict {
	handle := kube.HandleOf(pv)
	f := e.ReplicasOf(handle, false)
	target := "volume/" + handle
	if claim != nil {
		target = "-n " + claim.Namespace + " " + claim.Name
	}

	switch best := f.Best(); {
	case f.Move != nil:
		return e.judgeMove(f.Move)
	case best != nil && f.WhyNot(best, api.RequestForcePromote) == "":
		return e.judgeFailover(f, best, target).alone()
	case f.Data != nil && f.Data.Spec.Cutover:
		return slices.Concat(e.judgeAbsentHosts(f), open("another replica is taking over; see: kubectl get localpathreplicas").alone())
	}
	return nil
}

func (e *exam) judgeFailover(f replicas.Facts, best *api.LocalPathReplica, target string) verdict {
	command, loss := "localpath failover "+target, replicas.Lacks(best)
	if f.WhyNot(best, api.RequestPromote) == "" && best.Spec.IsStandby() {
		return blocks("its node is lost or does not answer, and node %s has its standby", best.Spec.NodeName).
			fixedBy("bring that node back").orGiveUp("you have made sure that it is off", command, loss)
	}
	if f.WhyNot(best, api.RequestPromote) == "" {
		return blocks("the replica that served is lost, and node %s has an earlier one", best.Spec.NodeName).
			fixedBy("bring the lost node or disk back").orGiveUp("it will not return", command, loss)
	}
	return blocks("the node or the disk of the replica that served does not answer, and node %s has another", best.Spec.NodeName).
		fixedBy("bring that node or disk back").orGiveUp("you have made sure that it is off", command+" --force", loss)
}

func (e *exam) judgeMove(move *api.LocalPathMove) []verdict {
	status := move.Status
	exit := "cancel it with: kubectl delete localpathmove " + move.Name
	for _, node := range []api.MoveNode{status.From, status.To} {
		if e.NodeState(node.ID) != replicas.NotReady {
			continue
		}
		if status.Committed || node == status.From {
			exit = "if it is off for good: kubectl delete node " + node.Name
		}
		return blocks("its move waits for node %s, which is NotReady", node.Name).fixedBy("bring that node back; or %s", exit).alone()
	}

	if status.Obstacle != "" {
		return harms("its data is copied, and its move waits, since %s", status.Obstacle).
			fixedBy("mend that, and the move goes on by itself; or %s", exit).alone()
	}
	return open("it is being moved; see how far that is with: kubectl get localpathmove %s", move.Name).alone()
}

// judgeAbsentHosts names the nodes that a cutover may be waiting for.
func (e *exam) judgeAbsentHosts(f replicas.Facts) (verdicts []verdict) {
	for _, r := range f.Replicas {
		if e.NodeState(kube.NodeIDOf(r)) == replicas.NotReady {
			verdicts = append(verdicts, blocks("node %s, which has one of its replicas, is NotReady", r.Spec.NodeName).
				fixedBy("bring that node back; or if it is off for good: kubectl delete node %s", r.Spec.NodeName))
		}
	}
	return verdicts
}

// judgeSpare finds a replica that does not serve, and that only an admin can have discarded.
func (e *exam) judgeSpare(v inventory.Volume) []verdict {
	purge := "localpath purge --replicas " + v.Name
	switch {
	case e.IsMoving(v):
		return nil
	case v.State == inventory.Standby && (len(e.PVsOf(v.Name)) > 0 || e.isReplacing(v.Name)):
		return nil // The PV's findings speak for it.
	case !e.IsServedElsewhere(v):
		return harms("a copy that is %s lies at %s on node %s, and no other copy is Ready", v.State, v.Path, v.Node).
			fixedBy("bring the other copy's node back, or see whether this one can serve with: localpath failover %s/%s --dry-run", v.Type, v.Name).
			orGiveUp("the data is not wanted", purge, "each of its copies that does not serve").alone()
	case v.Diverged:
		return harms("a failover or a failed check has left a copy at %s on node %s, which may have writes that the volume lacks", v.Path, v.Node).
			fixedBy("copy from there what you need, or give it a claim of its own: localpath import --replica %s --claim %s/%s-old", v.Name, v.Namespace, v.Claim).
			orGiveUp("you have it all", purge, "each of its fenced copies").alone()
	}
	return nil
}

package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const holdsData = ", which holds its data,"

// judgePV judges a PV and, if it is ours, its data. The claim is nil if it has none.
func (e *exam) judgePV(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) []verdict {
	if verdicts := e.judgeReplicas(pv, claim); verdicts != nil {
		return verdicts
	}
	if e.isReplacing(pv.Name) {
		return e.judgeReplacement(pv.Name).alone()
	}
	if kube.HandleOf(pv) == "" {
		return e.judgeAffinity(pv, claim)
	}

	const fixStatic = "set the PV to Retain, so that no data is deleted, and replace it with one whose affinity has " +
		"its node's id from kubectl get localpathnodes"
	id, lastName := topology.IDOf(pv), pv.Annotations[topology.NodeNameAnnotation]
	if id == "" {
		return harms("the node affinity of PV %s does not name a node by %s, so it cannot grow, be copied or be reclaimed",
			pv.Name, api.NodeIDLabel).fixedBy(fixStatic).alone()
	}

	host := e.Host(id, lastName)
	if host.Name == "" && e.Installed() {
		return blocks("no node has the id %q, which PV %s names", id, pv.Name).fixedBy(fixStatic).alone()
	}
	if host.State != inventory.Serving {
		return e.judgeHost(host, holdsData)
	}

	verdicts := e.judgeData(host, pv, claim)
	if kube.IsReclaimed(pv) {
		return verdicts
	}

	if e.LacksDriver(host.Name, pv.Spec.CSI.Driver) {
		unknown := blocks("kubelet on node %s does not know the driver %s, which PV %s names", host.Name, pv.Spec.CSI.Driver, pv.Name)
		verdicts = append(verdicts, unknown.fixedBy("restart localpath's pod on that node, so that it registers again"))
	}

	if lastName != "" && lastName != host.Name {
		renamed := harms("node %s has been renamed to %s", lastName, host.Name).
			fixedBy("%s (the controller does this by itself once no pod uses the PV)", e.replacement("repin", pv, claim))
		verdicts = append(verdicts, renamed)
	}
	return append(verdicts, e.judgeAffinity(pv, claim)...)
}

// replacement returns the command that replaces a PV.
func (e *exam) replacement(verb string, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	command := "localpath " + verb + " " + pv.Name
	if len(e.usersOf(claim)) > 0 {
		command += " --restart-pods"
	}
	return command
}

// judgeData goes by the reports of a node that serves.
func (e *exam) judgeData(host inventory.Host, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) []verdict {
	object := e.LocalVolume(kube.HandleOf(pv))
	if object == nil {
		return e.underWay("node %s has not been asked about the data of PV %s yet", host.Name, pv.Name)
	}

	status := object.Status
	var verdicts []verdict
	pool := host.PoolOf(object.Spec.DataSpec, status.DataStatus)
	if pool != nil {
		verdicts = e.judgePool(host, pool)
	}

	rollback := e.RollbackOf(object.Spec.Handle)
	switch {
	case anyBlocks(verdicts):
		return verdicts
	case status.Reason == api.ReasonDataMissing:
		return append(verdicts, e.judgeLostData(host, object, claim))
	case status.Reason != "":
		return append(verdicts, e.judgeReason(host, status.DataStatus))
	case rollback != "":
		return append(verdicts, blocks("it is being rolled back, and takes no new mounts until that has ended").
			fixedBy("see what that waits for with kubectl get localpathrollback %s; deleting that object cancels it", rollback))
	case kube.IsReclaimed(pv):
		return append(verdicts, e.judgeDeletion(pv, object)...)
	case status.Phase != api.PhaseReady:
		return append(verdicts, open("node %s has not reported the data of PV %s ready", host.Name, pv.Name))
	}
	return append(verdicts, e.judgeFullVolume(object, claim)...)
}

// judgeLostData does not repeat the node's message, whose advice knows nothing of the pod's other claims.
func (e *exam) judgeLostData(host inventory.Host, object *api.LocalPathVolume, claim *corev1.PersistentVolumeClaim) verdict {
	place := "node " + host.Name
	if object.Status.Path != "" {
		place = object.Status.Path + " on " + place
	}

	missing := blocks("its data is missing from %s, and no empty volume is made in its place", place)
	if claim == nil {
		return missing.fixedBy("put the data back from a backup").
			orGiveUp("there is none", "delete the PV", "the last record of the volume")
	}

	var pods []corev1.Pod
	for _, pod := range e.usersOf(claim) {
		pods = append(pods, *pod)
	}
	form := volume.Kind(object.Status.Form)
	return missing.fixedBy("%s", heal.LostDataAdvice(claim.Namespace, claim.Name, pods, form == volume.Image || form == volume.Block))
}

// judgeReason gives the fix for a problem that a node reports of a volume or a snapshot.
func (e *exam) judgeReason(host inventory.Host, status api.DataStatus) verdict {
	problem := blocks("node %s reports %s: %s", host.Name, status.Reason, status.Message)
	switch status.Reason {
	case api.ReasonOverSize:
		problem.weight = harmful
		return problem.fixedBy("raise the claim's spec.resources.requests.storage above what it holds")
	case api.ReasonStopped:
		return problem.fixedBy("raise the claim's spec.resources.requests.storage above what it holds; if that does not fit, "+
			"make room on that node, where localpath ls --node %s --sort-by used shows what takes it", host.Name)
	case api.ReasonPoolOffline:
		return problem.fixedBy("bring its pool back; see which is offline with: localpath doctor node/%s", host.Name)
	case api.ReasonDamaged:
		return problem.fixedBy("restore that record from a backup, and restart the node's driver pod")
	case api.ReasonNoRoom:
		return problem.fixedBy("make room on that node; see what takes it with: localpath df --node %s", host.Name)
	case api.ReasonStoreUnusable:
		return problem.fixedBy("do what that says, and the node tries again by itself")
	case api.ReasonBackupDamaged:
		return problem.fixedBy("restore an earlier backup, as localpath restore does; localpath backups check tells whether one is whole")
	case api.ReasonMoved:
		return problem.fixedBy("bring back the node that the data has moved to, and the PV follows by itself")
	case api.ReasonInUse:
		return problem.fixedBy("stop the pod that uses the volume")
	case api.ReasonTooSmall:
		return problem.fixedBy("create the claim again with a larger size; it holds no data yet")
	case api.ReasonNotAtomic:
		return problem.fixedBy("correct what the node names; then delete this copy and ask for another, as it is not tried again")
	}
	return problem.fixedBy("correct what the node names; it then tries again by itself")
}

func (e *exam) judgeDeletion(pv *corev1.PersistentVolume, object *api.LocalPathVolume) []verdict {
	whyKept := e.lastWarning(pv, "DataStillWanted")
	if whyKept != "" && object.Spec.Order == nil {
		return open("its claim is gone, and no deletion is ordered. %s", whyKept).alone()
	}

	warning := e.lastWarning(pv, "VolumeFailedDelete")
	if warning == "" {
		return e.underWay("its claim is gone, and its data is not deleted yet")
	}
	return harms("its deletion fails: %s", warning).
		fixedBy("correct what the controller names, which lets it delete the data for good").alone()
}

// judgeFullVolume finds the likely reason for a pod that started, and fails. A volume's use is only reported when it
// has changed by a twentieth, so that much short of its size may be full.
func (e *exam) judgeFullVolume(object *api.LocalPathVolume, claim *corev1.PersistentVolumeClaim) []verdict {
	status := object.Status
	size, used := status.Size.Value(), status.Used.Value()
	limited := status.Enforced != nil && *status.Enforced && volume.Kind(status.Form) != volume.Block
	if !limited || used < size-size/20 {
		return nil
	}

	users := e.usersOf(claim)
	at := slices.IndexFunc(users, func(pod *corev1.Pod) bool { return !kube.IsPodReady(pod) && hasRestarted(pod) })
	if at < 0 {
		return nil
	}
	return harms("it is full or nearly so (%s of %s), and pod %s keeps failing",
		volume.FormatSize(used), volume.FormatSize(size), users[at].Name).
		fixedBy("raise spec.resources.requests.storage with: kubectl -n %s edit pvc %s", claim.Namespace, claim.Name).alone()
}

func hasRestarted(pod *corev1.Pod) bool {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return slices.ContainsFunc(containers, func(status corev1.ContainerStatus) bool { return status.RestartCount > 0 })
}

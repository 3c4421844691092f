package doctor

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
)

// judgeClaim says what is wrong with a claim whichever pod uses it.
func (e *exam) judgeClaim(claim *corev1.PersistentVolumeClaim) []verdict {
	verdicts := e.judgeTermination(claim)
	if claim.Spec.VolumeName == "" {
		return append(verdicts, e.judgeUnbound(claim)...)
	}

	pv := e.PV(claim.Spec.VolumeName)
	if pv == nil {
		return append(verdicts, e.judgeMissingPV(claim))
	}

	verdicts = append(verdicts, e.judgePV(pv, claim)...)
	if anyBlocks(verdicts) {
		return verdicts
	}

	verdicts = append(verdicts, judgeBinding(claim, pv)...)
	if kube.HandleOf(pv) != "" {
		verdicts = append(verdicts, e.judgeGrowth(claim)...)
	}
	return verdicts
}

// judgeTermination warns of a claim that only its pods keep alive. No new pod can use it.
func (e *exam) judgeTermination(claim *corev1.PersistentVolumeClaim) []verdict {
	var holders []string
	for _, pod := range e.usersOf(claim) {
		if pod.DeletionTimestamp == nil {
			holders = append(holders, pod.Name)
		}
	}
	if claim.DeletionTimestamp == nil || len(holders) == 0 || !e.isOurs(claim) {
		return nil
	}

	pods := strings.Join(holders, " ")
	deleted := blocks("it has been deleted, and no new pod can use it, but it is still named by pod %s", pods)
	finish := "kubectl -n " + claim.Namespace + " delete pod " + pods
	pv := e.PV(claim.Spec.VolumeName)
	if pv == nil || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return deleted.fixedBy("let the deletion end, which deletes no data: %s", finish).alone()
	}
	return deleted.fixedBy(`keep its data, which is otherwise lost when the pod stops, with: kubectl patch pv %s `+
		`-p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}', and only then run: %s`, pv.Name, finish).alone()
}

func (e *exam) judgeMissingPV(claim *corev1.PersistentVolumeClaim) verdict {
	name := claim.Spec.VolumeName
	if e.isReplacing(name) {
		return e.judgeReplacement(name)
	}

	missing := blocks("its PV %s does not exist", name)
	for _, v := range e.volumes {
		switch {
		case v.Name != name:
		case v.State == inventory.Unowned:
			return missing.fixedBy("its data is on node %s: localpath import %s", v.Node, v.Name)
		case v.State == inventory.Trashed:
			return missing.fixedBy("its data is in the trash: localpath undelete %s", v.Name)
		}
	}
	return missing.fixedBy("create that PV again; localpath ls -o wide shows what data the nodes hold")
}

func judgeBinding(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) []verdict {
	ref := pv.Spec.ClaimRef
	switch {
	case ref == nil || volumehelpers.IsVolumeBoundToClaim(pv, claim):
	case pv.Status.Phase == corev1.VolumeReleased && !kube.IsReclaimed(pv):
		return blocks("its PV %s is still reserved for a claim %s/%s that was deleted", pv.Name, ref.Namespace, ref.Name).
			fixedBy(`kubectl patch pv %s -p '{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null}}}'`,
				pv.Name, claim.Namespace, claim.Name).alone()
	default:
		return blocks("its PV %s belongs to another claim, %s/%s with UID %s", pv.Name, ref.Namespace, ref.Name, ref.UID).
			fixedBy("create this claim again without that volumeName, which gives it an empty volume").alone()
	}

	if claim.Status.Phase == corev1.ClaimBound {
		return nil
	}

	tooSmall := pv.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0
	matches := !tooSmall && pv.Spec.StorageClassName == volumehelpers.GetPersistentVolumeClaimClass(claim) &&
		volumehelpers.CheckAccessModes(claim, pv) && !volumehelpers.CheckVolumeModeMismatches(&claim.Spec, &pv.Spec)
	if ref == nil && !matches {
		return blocks("it asks for another class, size, access mode or volume mode than its PV %s has", pv.Name).
			fixedBy("create the claim again to match kubectl get pv %s -o wide; no data is lost", pv.Name).alone()
	}
	return open("Kubernetes has not bound it to PV %s yet", pv.Name).alone()
}

func (e *exam) judgeGrowth(claim *corev1.PersistentVolumeClaim) []verdict {
	for _, condition := range claim.Status.Conditions {
		if condition.Message == "" {
			continue
		}

		stuck := harms("its growth has not ended: %s", condition.Message)
		switch condition.Type {
		case corev1.PersistentVolumeClaimFileSystemResizePending:
			return stuck.fixedBy("restart its pod: the filesystem grows while it is not in use").alone()
		case corev1.PersistentVolumeClaimResizing, corev1.PersistentVolumeClaimControllerResizeError,
			corev1.PersistentVolumeClaimNodeResizeError:
			return stuck.fixedBy("ask for a size that its node can give, with: kubectl -n %s edit pvc %s",
				claim.Namespace, claim.Name).alone()
		}
	}

	wanted, has := claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage()
	if claim.Status.Phase != corev1.ClaimBound || wanted.Cmp(*has) <= 0 {
		return nil
	}

	verdicts := e.underWay("it has not grown from %s to %s yet", has, wanted)
	verdicts[0].weight = max(verdicts[0].weight, harmful)
	return verdicts
}

func (e *exam) judgeUnbound(claim *corev1.PersistentVolumeClaim) []verdict {
	const fixClaim = "create the claim again with a class from kubectl get storageclasses; it holds no data yet"
	name := volumehelpers.GetPersistentVolumeClaimClass(claim)
	class := e.classOf(claim)
	switch {
	case name == "":
		return blocks("it has no class, and no PV has been bound to it").fixedBy(fixClaim).alone()
	case e.classes[name] == nil && !e.Installed():
		return blocks("its class %q does not exist, and localpath is not installed", name).fixedBy(fixInstall).alone()
	case e.classes[name] == nil:
		return blocks("its class %q does not exist", name).fixedBy(fixClaim).alone()
	case class != nil && class.Invalid != nil:
		return blocks("%v", class.Invalid).
			fixedBy("kubectl delete storageclass %s, and create it again; that touches no volume", name).alone()
	}

	if class != nil {
		verdicts := e.judgeProspects(claim, class)
		if anyBlocks(verdicts) {
			return verdicts
		}
	}

	object := e.volumeInMaking(claim)
	if object != nil && object.Status.Phase == api.PhaseCopying {
		return open("its source is being copied: %d%% is done", object.Status.Progress).alone()
	}

	warning := e.lastWarning(claim, "ProvisioningFailed", "PodCannotReachSource", string(api.ReasonPeerUnreachable))
	switch {
	case warning != "":
		return blocks("%s", warning).fixedBy("correct what that names; if it is in the claim's spec, " +
			"create the claim again, as it holds no data yet").alone()
	case class == nil && len(e.usersOf(claim)) == 0:
		return nil
	case class == nil:
		return open("it waits for provisioner %s, whose room and pools were not checked", e.classes[name].Provisioner).alone()
	case class.WaitsForPod() && kube.SelectedNode(claim) == "":
		// It waits for the scheduler, so any fault is its pod's.
		return e.judgeController()
	}
	return e.underWay("its volume is not made yet")
}

// judgeProspects says why no node can give a claim its volume, whatever its pod allows.
func (e *exam) judgeProspects(claim *corev1.PersistentVolumeClaim, class *placement.Class) []verdict {
	if !e.Installed() {
		return e.judgeController()
	}

	object := e.volumeInMaking(claim)
	if object != nil {
		host := e.Host(kube.NodeIDOf(object), object.Spec.NodeName)
		if host.State == inventory.Serving && object.Status.Reason != "" {
			return e.judgeReason(host, object.Status.DataStatus).alone()
		}
		return e.judgeHost(host, ", which is to hold its data,")
	}

	nodes := e.allNodes()
	selected := kube.SelectedNode(claim)
	if selected != "" {
		nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return node.Name != selected })
	}
	if len(nodes) == 0 {
		return nil
	}
	return e.judgeRoom([]need{needOf(claim, class)}, nodes, nil)
}

// volumeInMaking returns the object by which a node has been asked for an unbound claim's volume, or nil. Its room may
// be taken already, so the node's free room says nothing about it.
func (e *exam) volumeInMaking(claim *corev1.PersistentVolumeClaim) *api.LocalPathVolume {
	object := e.LocalVolume("pvc-" + string(claim.UID))
	if object == nil || object.Spec.Order != nil {
		return nil
	}
	return object
}

func (e *exam) allNodes() []*corev1.Node {
	nodes := make([]*corev1.Node, len(e.Nodes))
	for i := range e.Nodes {
		nodes[i] = &e.Nodes[i]
	}
	return nodes
}

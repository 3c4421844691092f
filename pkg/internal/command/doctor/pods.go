package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/podenv"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// judgePod says what is wrong between a pod and its volumes. What is wrong with a claim by itself is left to judgeClaim.
func (e *exam) judgePod(pod *corev1.Pod) []verdict {
	if kube.HasPodEnded(pod) {
		return nil
	}

	verdicts := e.judgeMounts(pod)
	if pod.Status.Phase != corev1.PodPending || pod.DeletionTimestamp != nil {
		return verdicts
	}

	verdicts = append(verdicts, e.judgeMissingClaims(pod)...)
	if !hasInlineVolume(pod) && !slices.ContainsFunc(e.claimsOf(pod), e.isLocal) {
		return verdicts
	}
	if hasMounted(pod) {
		return append(verdicts, judgeSubPaths(pod)...)
	}

	d := e.demandsOf(pod)
	verdicts = append(verdicts, e.judgeSharing(pod)...)
	verdicts = append(verdicts, e.judgePlacement(pod, d)...)
	switch {
	case anyBlocks(verdicts) || e.anyClaimBlocks(pod):
		return verdicts
	case pod.Spec.NodeName != "":
		return append(verdicts, e.judgeStart(pod)...)
	case slices.ContainsFunc(e.claimsOf(pod), isBeingMade):
		return append(verdicts, open("it waits for a claim to be bound"))
	}
	return append(verdicts, judgeRefusal(pod, d))
}

// isLocal reports whether a claim's data lies on one node, or may come to: ours, or a plain directory such as rancher's.
func (e *exam) isLocal(claim *corev1.PersistentVolumeClaim) bool {
	pv := e.PV(claim.Spec.VolumeName)
	return e.isOurs(claim) || (pv != nil && kube.HostPathOf(pv) != "")
}

func isBeingMade(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase != corev1.ClaimBound && (claim.Spec.VolumeName != "" || kube.SelectedNode(claim) != "")
}

func (e *exam) anyClaimBlocks(pod *corev1.Pod) bool {
	return slices.ContainsFunc(e.claimsOf(pod), func(claim *corev1.PersistentVolumeClaim) bool {
		return anyBlocks(e.judgeClaim(claim))
	})
}

// judgeMounts finds ways of mounting that harm a pod even while it runs.
func (e *exam) judgeMounts(pod *corev1.Pod) []verdict {
	var verdicts []verdict
	for _, claim := range e.claimsOf(pod) {
		verdicts = append(verdicts, e.judgeFSGroup(pod, claim)...)
		for _, expr := range podenv.Editable(pod, claim.Name) {
			verdicts = append(verdicts, harms("kubelet expands subPathExpr %q from a label or annotation at each container "+
				"start, so an edit moves the pod to an empty directory", expr).
				fixedBy("remove it, and copy the data into a new claim annotated with localpath.io/sub-path-expr").
				about(claim.Name))
		}
	}
	return verdicts
}

// judgeFSGroup finds a volume that release aadc3d3 adopted, and whose files kubelet has been changing since.
func (e *exam) judgeFSGroup(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) []verdict {
	pv := e.PV(claim.Spec.VolumeName)
	hasFSGroup := pod.Spec.SecurityContext != nil && pod.Spec.SecurityContext.FSGroup != nil
	if pv == nil || !hasFSGroup || !rancher.GetsFSGroupWrongly(pv, e.classes[pv.Spec.StorageClassName]) {
		return nil
	}

	return harms("kubelet applies its fsGroup to claim %s, which changes the files' groups and modes, as it never did "+
		"under rancher's provisioner", claim.Name).
		fixedBy("%s --keep-ownership; the modes that were changed already must be put back by hand",
			e.replacement("adopt", pv, claim)).about(claim.Name).alone()
}

// judgeSharing finds the pod that holds a ReadWriteOncePod claim.
func (e *exam) judgeSharing(pod *corev1.Pod) []verdict {
	var verdicts []verdict
	for _, claim := range e.claimsOf(pod) {
		if !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			continue
		}

		for _, other := range e.usersOf(claim) {
			// Of two pods that both have a node, kubelet has chosen the one that it has mounted the volume for.
			holds := other.Spec.NodeName != "" && (pod.Spec.NodeName == "" || hasMounted(other))
			if other != pod && holds {
				held := blocks("its claim %s is ReadWriteOncePod, and pod %s has it", claim.Name, other.Name).about(claim.Name)
				verdicts = append(verdicts, held.fixedBy("stop pod %s, if this one is to take its place", other.Name))
			}
		}
	}
	return verdicts
}

// judgeStart is for a pod that has a node, where kubelet has not mounted its volumes.
func (e *exam) judgeStart(pod *corev1.Pod) []verdict {
	node := e.Node(pod.Spec.NodeName)
	if hasInlineVolume(pod) && node != nil {
		down := e.judgeHost(e.HostOn(node), "")
		if len(down) > 0 {
			return down
		}
	}

	warning := e.lastWarning(pod, "FailedMount", "FailedMapVolume", "FailedAttachVolume")
	if warning == "" {
		return open("kubelet on node %s has not started it yet, and reports no failed mount", pod.Spec.NodeName).alone()
	}
	return blocks("kubelet cannot mount one of its volumes: %s", warning).
		fixedBy("correct what that names; kubelet then tries again by itself").alone()
}

// hasMounted reports whether kubelet is past a pod's volumes, so that earlier failures to mount them are history.
func hasMounted(pod *corev1.Pod) bool {
	hasSandbox := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReadyToStartContainers && condition.Status == corev1.ConditionTrue
	})

	// Kubernetes has set that condition only since 1.29.
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	anyTried := slices.ContainsFunc(containers, func(status corev1.ContainerStatus) bool {
		waiting := status.State.Waiting
		return waiting == nil || (waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing")
	})
	return hasSandbox || anyTried || pod.Status.Phase == corev1.PodRunning
}

// judgeSubPaths covers the one step on a volume that kubelet takes after mounting it. Its reason for a failure there
// is also that for a missing Secret, so the two cannot be told apart.
func judgeSubPaths(pod *corev1.Pod) []verdict {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	hasSubPath := func(mount corev1.VolumeMount) bool { return mount.SubPath != "" || mount.SubPathExpr != "" }

	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, status := range statuses {
			waiting := status.State.Waiting
			failed := status.Name == container.Name && waiting != nil && waiting.Reason == "CreateContainerConfigError"
			if failed && slices.ContainsFunc(container.VolumeMounts, hasSubPath) {
				return blocks("kubelet cannot set up container %s, which mounts a subPath: %s",
					container.Name, waiting.Message).
					fixedBy("correct what that names; kubelet then tries again by itself").alone()
			}
		}
	}
	return nil
}

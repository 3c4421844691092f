package doctor

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// judgeMissingClaims finds the claims that a pod names and does not have.
func (e *exam) judgeMissingClaims(pod *corev1.Pod) []verdict {
	var verdicts []verdict
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		name := kube.ClaimOf(pod, v)
		claim := e.claimNamed(pod.Namespace, name)
		missing := blocks("its claim %s does not exist", name).about(name)

		switch {
		case name == "":
		case claim == nil && v.Ephemeral != nil:
			verdicts = append(verdicts, missing.
				fixedBy("Kubernetes makes it; to see why it has not: kubectl -n %s describe pod %s", pod.Namespace, pod.Name))
		case claim == nil:
			verdicts = append(verdicts, missing.fixedBy("%s", e.fixMissingClaim(pod, name)))
		case v.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil:
			clash := blocks("its ephemeral volume %s needs the name of claim %s, which is not its own", v.Name, name)
			verdicts = append(verdicts, clash.fixedBy("give the pod or that volume another name").about(name))
		}
	}
	return verdicts
}

// fixMissingClaim never advises a new, empty claim while the old one's data can be brought back.
func (e *exam) fixMissingClaim(pod *corev1.Pod, name string) string {
	ways := e.waysBack(pod.Namespace, name)
	owner := metav1.GetControllerOf(pod)
	switch {
	case len(ways) == 1:
		return "bring its data back " + ways[0]
	case len(ways) > 1:
		return "several volumes have had that claim's name, so choose which to bring back: " + strings.Join(ways, "; or ")
	case e.NoCRDs:
		return "if it was a claim of localpath's, install that again, which shows whether its data is left; " +
			"else create the claim"
	}

	empty := "which then starts empty"
	if len(e.claimsOf(pod)) > 0 {
		empty += ", beside the pod's other claims that keep their data: make sure that the pod can stand that"
	}
	if owner != nil && owner.Kind == string(StatefulSet) {
		return fmt.Sprintf("delete pod %s, so that its StatefulSet makes the claim again, %s", pod.Name, empty)
	}
	return "create that claim, " + empty
}

// waysBack lists what is left of the claims that have had a name.
func (e *exam) waysBack(namespace, name string) []string {
	var ways []string
	for _, old := range e.volumes {
		switch {
		case old.Namespace != namespace || old.Claim != name:
		case old.State == inventory.Trashed:
			ways = append(ways, "from the trash: localpath undelete "+old.Name)
		case old.State == inventory.Unowned:
			ways = append(ways, "from its node: localpath import "+old.Name)
		case old.State == inventory.Deleting:
			ways = append(ways, "if its class has keepDeleted or its node is away, once its node has put it in the trash: "+
				"localpath undelete "+old.Name)
		}
	}

	for _, pv := range e.PVs {
		was := pv.Spec.ClaimRef
		retained := pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
		if retained && was != nil && was.Namespace == namespace && was.Name == name {
			ways = append(ways, fmt.Sprintf(`from the PV made on %s: `+
				`kubectl patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}', and create the claim with volumeName: %[2]s`,
				pv.CreationTimestamp.Format(time.DateOnly), pv.Name))
		}
	}
	for _, held := range backup.Ready(e.Contents) {
		if held.Claim.Namespace == namespace && held.Claim.Name == name {
			way := fmt.Sprintf("from its backup of %s: localpath restore %s -n %s %s", held.Taken.UTC().Format(time.RFC3339), held.Store, namespace, name)
			return append(ways, way)
		}
	}
	return ways
}

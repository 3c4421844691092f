package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Plan is the claims that are replaced together: a log without its data is of no use.
type Plan struct {
	Members []Member

	// set and pod are for SetLabel and podAnnotation.
	set, pod string
}

// StartsEmpty reports whether any of the claims would.
func (p Plan) StartsEmpty() bool {
	return slices.ContainsFunc(p.Members, func(m Member) bool { return m.Backup == nil })
}

// Member is one of them.
type Member struct {
	PV *corev1.PersistentVolume
	// Backup is nil if the new claim starts empty.
	Backup *backup.Held

	claim          *corev1.PersistentVolumeClaim
	isFromTemplate bool
}

// Plan works out what replacing a bound PV's claim takes along, and what each new claim starts from. It changes nothing.
func (h Healer) Plan(ctx context.Context, pv *corev1.PersistentVolume) (plan Plan, err error) {
	ref := pv.Spec.ClaimRef
	var contents snapshotv1.VolumeSnapshotContentList
	var pods corev1.PodList
	if err := errors.Join(client.IgnoreNotFound(h.List(ctx, &contents)), h.List(ctx, &pods, client.InNamespace(ref.Namespace))); err != nil {
		return plan, err
	}
	backups := backup.All(append(contents.Items, h.Found...))
	running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return kube.HasPodEnded(&pod) })

	// Only its pod shows which claims belong together. An admin need not wait for one, and goes by the backups.
	if h.Start == ByPolicy && len(usersOf(running, ref.Name)) == 0 {
		return plan, fmt.Errorf("%w for a pod that uses claim %s", ErrWaiting, ref.Name)
	}
	if err := h.gather(ctx, &plan, pv, running, backups); err != nil {
		return plan, err
	}
	if !slices.ContainsFunc(plan.Members, func(m Member) bool { return m.PV.Name == pv.Name }) {
		return plan, kube.Refuse("claim %s is deleted with its pod, or is no longer bound to PV %s: delete its pod", ref.Name, pv.Name)
	}

	slices.SortFunc(plan.Members, func(a, b Member) int { return cmp.Compare(a.PV.Name, b.PV.Name) })
	plan.set = cmp.Or(plan.set, string(plan.Members[0].claim.UID))
	return plan, h.chooseBackups(ctx, plan, backups)
}

func usersOf(pods []corev1.Pod, claim string) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !slices.Contains(kube.ClaimsOf(&pod), claim) })
}

// backedUpWith returns the claims that have ever been backed up at one instant with a PV.
func backedUpWith(all []backup.Held, pv *corev1.PersistentVolume) (claims []string) {
	instants := map[string]bool{}
	for _, held := range all {
		if backup.IsOf(held.Backup, pv) {
			instants[backup.InstantOf(held.Backup)] = true
		}
	}
	for _, held := range all {
		if instants[backup.InstantOf(held.Backup)] && !slices.Contains(claims, held.Claim.Name) {
			claims = append(claims, held.Claim.Name)
		}
	}
	return claims
}

// gather adds the lost PV's claim, the claims that lie beside it and belong with it, those that belong with these, and so on.
func (h Healer) gather(ctx context.Context, plan *Plan, lost *corev1.PersistentVolume, pods []corev1.Pod, backups []backup.Held) error {
	names := []string{lost.Spec.ClaimRef.Name}
	for n := 0; n < len(names); n++ {
		if slices.Contains(names[:n], names[n]) {
			continue
		}
		member, err := h.memberFor(ctx, lost, names[n])
		if err != nil {
			return err
		}
		if member == nil || (!h.IsLost(member.PV) && isSharedBeyond(pods, names[n], names[0])) {
			continue
		}
		if len(usersOf(pods, names[n])) == 0 {
			names = append(names, backedUpWith(backups, member.PV)...)
		}

		for _, pod := range usersOf(pods, names[n]) {
			owner := metav1.GetControllerOf(&pod)
			if owner == nil && pod.Spec.NodeName != "" {
				return kube.Refuse("pod %s uses claim %s, and nothing would make that pod again: delete it yourself first", pod.Name, names[n])
			}
			if isFromTemplate(&pod, names[n]) {
				member.isFromTemplate, plan.set, plan.pod = true, string(owner.UID), pod.Name
			}
			names = append(names, kube.ClaimsOf(&pod)...)
		}
		if !member.isFromTemplate && volumehelpers.GetPersistentVolumeClaimClass(member.claim) == "" {
			return kube.Refuse("claim %s has no StorageClass, so nothing would give it a new volume: set its PV to Retain, and replace both by hand", names[n])
		}
		plan.Members = append(plan.Members, *member)
	}
	return nil
}

// memberFor returns nil for a claim that stays as it is.
func (h Healer) memberFor(ctx context.Context, lost *corev1.PersistentVolume, name string) (*Member, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, h, lost.Spec.ClaimRef.Namespace, name)
	if claim == nil || kube.IsEphemeral(claim) {
		return nil, err
	}

	pv, err := kube.Find[corev1.PersistentVolume](ctx, h, "", claim.Spec.VolumeName)
	switch {
	case err != nil:
		return nil, err
	case pv == nil && claim.Spec.VolumeName != "":
		// It may be in mid-replacement, and must not be left out.
		return nil, fmt.Errorf("%w for PV %s of claim %s to exist", ErrWaiting, claim.Spec.VolumeName, name)
	case kube.HandleOf(pv) == "" || topology.IDOf(pv) != topology.IDOf(lost) || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID:
		return nil, nil
	case h.MayReplace(pv):
		return &Member{PV: pv, claim: claim}, nil
	case h.IsLost(pv):
		return nil, kube.Refuse("its pod also has claim %s, which is not to be replaced, so it could not start anyway: "+
			"run localpath release -n %s pvc/%[1]s, which replaces them together", name, claim.Namespace)
	}
	return nil, nil
}

func isFromTemplate(pod *corev1.Pod, claim string) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "StatefulSet" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim && claim == v.Name+"-"+pod.Name
	})
}

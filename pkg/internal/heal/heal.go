// Package heal replaces a StatefulSet's pod together with its claims, so that it starts on another node: afresh, or from a backup.
// All its state is on the PVs, so any step can be repeated. It never deletes data: the old PVs are set to Retain first.
package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// An old PV has these from before its claim is deleted until the new pod is Ready.
const (
	// SetLabel holds the StatefulSet's UID.
	SetLabel        = "localpath.io/replacing"
	podAnnotation   = "localpath.io/replacing-pod"
	claimAnnotation = "localpath.io/replacing-claim"
	sinceAnnotation = "localpath.io/replacing-since"
)

// A pod that has not come back by then is waiting for an earlier replica, or was scaled away.
const podPatience = time.Minute

// ErrWaiting marks a replacement that goes on, or that waits for its turn.
var ErrWaiting = errors.New("waiting")

// Healer replaces pods and claims. Its client must read from the server.
type Healer struct {
	client.Client

	// IsLost reports whether a PV's data is out of reach, and MayReplace whether its claim may be replaced.
	IsLost, MayReplace func(*corev1.PersistentVolume) bool
}

// Step takes a lost PV's replacement one step on. It returns nil when the PV is gone, or nothing is left to do.
func (h Healer) Step(ctx context.Context, name string) error {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, h, "", name)
	switch {
	case pv == nil:
		return err
	case pv.Labels[SetLabel] != "" && pv.Spec.ClaimRef != nil && string(pv.Spec.ClaimRef.UID) == pv.Annotations[claimAnnotation]:
		return h.proceed(ctx, pv)
	case pv.Labels[SetLabel] != "":
		// Someone has rescued the PV for another claim.
		return kube.Change(ctx, h, pv, func() {
			delete(pv.Labels, SetLabel)
			delete(pv.Annotations, RestoreFromAnnotation)
		})
	case pv.Status.Phase != corev1.VolumeBound:
		return nil
	}
	pod, err := h.PodOf(ctx, pv)
	if err != nil {
		return err
	}
	group, err := h.groupOf(ctx, pod, topology.IDOf(pv))
	if err != nil {
		return err
	}
	set := string(metav1.GetControllerOf(pod).UID)
	if err := h.awaitTurn(ctx, set, pod); err != nil {
		return err
	}
	backups, err := h.backupsFor(ctx, set, group)
	if err != nil {
		return err
	}

	// The PV that was asked about comes last: until it is marked, a crash leads back here.
	slices.SortStableFunc(group, func(a, b *corev1.PersistentVolume) int { return rank(a, name) - rank(b, name) })
	for _, member := range group {
		err := kube.Change(ctx, h, member, func() {
			member.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			metav1.SetMetaDataLabel(&member.ObjectMeta, SetLabel, set)
			metav1.SetMetaDataAnnotation(&member.ObjectMeta, claimAnnotation, string(member.Spec.ClaimRef.UID))
			metav1.SetMetaDataAnnotation(&member.ObjectMeta, podAnnotation, pod.Name)
			delete(member.Annotations, RestoreFromAnnotation)
			if content := backups[member.Name]; content != "" {
				metav1.SetMetaDataAnnotation(&member.ObjectMeta, RestoreFromAnnotation, content)
			}
			metav1.SetMetaDataAnnotation(&member.ObjectMeta, sinceAnnotation, time.Now().UTC().Format(time.RFC3339))
		})
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("%w for pod %s to be replaced", ErrWaiting, pod.Name)
}

func rank(pv *corev1.PersistentVolume, last string) int {
	if pv.Name == last {
		return 1
	}
	return 0
}

// PodOf returns the StatefulSet's pod whose template the PV's claim came from. Nothing would make any other claim again.
func (h Healer) PodOf(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.Pod, error) {
	ref := pv.Spec.ClaimRef
	pods, err := kube.PodsUsing(ctx, h, ref.Namespace, ref.Name)
	switch {
	case err != nil:
		return nil, err
	case len(pods) == 0:
		return nil, fmt.Errorf("%w for a pod that uses claim %s", ErrWaiting, ref.Name)
	case len(pods) > 1 || !isFromTemplate(&pods[0], ref.Name):
		return nil, kube.Refuse("claim %s is not one pod's own, from a StatefulSet's volumeClaimTemplates, so nothing would make it again: replace it by hand", ref.Name)
	}
	return &pods[0], nil
}

func isFromTemplate(pod *corev1.Pod, claim string) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "StatefulSet" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim && claim == v.Name+"-"+pod.Name
	})
}

// groupOf returns the pod's PVs on a node that are replaced together: a log without its data is of no use.
func (h Healer) groupOf(ctx context.Context, pod *corev1.Pod, id string) (group []*corev1.PersistentVolume, err error) {
	for _, name := range kube.ClaimsOf(pod) {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, h, pod.Namespace, name)
		if err != nil {
			return nil, err
		}
		if claim == nil || metav1.IsControlledBy(claim, pod) {
			continue
		}

		pv, err := kube.Find[corev1.PersistentVolume](ctx, h, "", claim.Spec.VolumeName)
		switch {
		case err != nil:
			return nil, err
		case pv == nil && claim.Spec.VolumeName != "":
			// It may be in mid-replacement, and must not be left out.
			return nil, fmt.Errorf("%w for PV %s of claim %s to exist", ErrWaiting, claim.Spec.VolumeName, name)
		case kube.HandleOf(pv) == "" || topology.IDOf(pv) != id || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID:
		case h.MayReplace(pv) && isFromTemplate(pod, name):
			group = append(group, pv)
		case h.IsLost(pv):
			return nil, kube.Refuse("pod %s also has claim %s, which is not to be replaced, so it could not start anyway: "+
				"annotate PV %s with localpath.io/node-loss=recreate, or replace the claims by hand", pod.Name, name, pv.Name)
		}
	}
	return group, nil
}

// awaitTurn lets one replica of a StatefulSet be replaced at a time.
func (h Healer) awaitTurn(ctx context.Context, set string, pod *corev1.Pod) error {
	var marked corev1.PersistentVolumeList
	if err := h.List(ctx, &marked, client.MatchingLabels{SetLabel: set}); err != nil {
		return err
	}
	for _, pv := range marked.Items {
		if other := pv.Annotations[podAnnotation]; other != pod.Name {
			return fmt.Errorf("%w for pod %s of the same StatefulSet to be Ready again", ErrWaiting, other)
		}
	}
	return nil
}

func (h Healer) proceed(ctx context.Context, pv *corev1.PersistentVolume) error {
	ref, podName := pv.Spec.ClaimRef, pv.Annotations[podAnnotation]
	claim, claimErr := kube.Find[corev1.PersistentVolumeClaim](ctx, h, ref.Namespace, ref.Name)
	pod, podErr := kube.Find[corev1.Pod](ctx, h, ref.Namespace, podName)
	if err := errors.Join(claimErr, podErr); err != nil {
		return err
	}
	since, _ := time.Parse(time.RFC3339, pv.Annotations[sinceAnnotation])
	var err error
	old := claim != nil && claim.UID == ref.UID
	switch {
	case old && claim.DeletionTimestamp == nil:
		err = kube.RemoveThis(ctx, h, claim)
	case old && pod != nil && pod.Spec.NodeName != "":
		err = h.removePod(ctx, pod)
	case old:
	case claim == nil && pod != nil && time.Since(pod.CreationTimestamp.Time) > 2*time.Second:
		// The StatefulSet made this pod while the old claim was still there. It makes claims along with a pod.
		err = h.removePod(ctx, pod)
	case pod == nil && time.Since(since) > podPatience && RestoreFrom(pv) != "":
		// It is the next replica's turn, but this PV is all that will keep a later claim from starting empty.
		return kube.Change(ctx, h, pv, func() { delete(pv.Labels, SetLabel) })
	case (pod != nil && kube.IsPodReady(pod)) || (pod == nil && time.Since(since) > podPatience):
		return kube.RemoveThis(ctx, h, pv)
	}
	return cmp.Or(err, fmt.Errorf("%w for pod %s to be replaced and Ready", ErrWaiting, podName))
}

// removePod skips the grace period only where no kubelet is left to end the pod.
func (h Healer) removePod(ctx context.Context, pod *corev1.Pod) error {
	node, err := kube.Find[corev1.Node](ctx, h, "", pod.Spec.NodeName)
	if err != nil {
		return err
	}
	if node == nil {
		return kube.RemoveThis(ctx, h, pod, client.GracePeriodSeconds(0))
	}
	return kube.RemoveThis(ctx, h, pod)
}

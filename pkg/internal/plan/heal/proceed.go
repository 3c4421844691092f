package heal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// proceed takes a marked PV one step on.
func (h Healer) proceed(ctx context.Context, pv *corev1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, h, ref.Namespace, ref.Name)
	switch {
	case err != nil:
		return err
	case claim != nil && claim.UID == ref.UID:
		return cmp.Or(h.removeOld(ctx, pv), fmt.Errorf("%w for claim %s and its pods to go", ErrWaiting, ref.Name))
	case !metav1.HasAnnotation(pv.ObjectMeta, remakeAnnotation):
		return h.awaitReplica(ctx, pv, claim)
	case claim == nil:
		return cmp.Or(h.remake(ctx, pv), fmt.Errorf("%w for claim %s to be made again", ErrWaiting, ref.Name))
	}
	return h.letGo(ctx, pv)
}

// removeOld deletes all of the plan's claims before any pod, so that no successor starts on some of the old ones.
func (h Healer) removeOld(ctx context.Context, pv *corev1.PersistentVolume) error {
	marked, err := h.markedWith(ctx, pv.Labels[SetLabel])
	for i := range marked {
		if ref := marked[i].Spec.ClaimRef; IsMarked(&marked[i]) {
			old := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
			err = errors.Join(err, kube.DeleteByUID(ctx, h, old))
		}
	}
	if err != nil {
		return err
	}

	ref := pv.Spec.ClaimRef
	var pods corev1.PodList
	err = h.List(ctx, &pods, client.InNamespace(ref.Namespace))
	// Any pod that has had a node keeps a claim from going, even one that has ended.
	for _, pod := range usersOf(pods.Items, ref.Name) {
		if pod.Spec.NodeName != "" {
			err = errors.Join(err, cutover.StopPods(ctx, h, cutover.Delete, "its lost claim is being replaced", pod))
		}
	}
	return errors.Join(err, h.removeUnreadySnapshots(ctx, ref))
}

// removeUnreadySnapshots removes those that can never be finished now. The snapshot-controller would hold the claim for them.
func (h Healer) removeUnreadySnapshots(ctx context.Context, claim *corev1.ObjectReference) error {
	var snapshots snapshotv1.VolumeSnapshotList
	err := client.IgnoreNotFound(h.List(ctx, &snapshots, client.InNamespace(claim.Namespace)))
	for i := range snapshots.Items {
		snapshot := &snapshots.Items[i]
		isOfClaim := ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "") == claim.Name
		hasBeenWhole := backup.ShownOn(snapshot) != nil || snapshot.Annotations[volumesnapshot.AtomicAnnotation] != ""
		if isOfClaim && snapshot.DeletionTimestamp == nil && !volumesnapshot.IsReady(snapshot) && !hasBeenWhole {
			err = errors.Join(err, kube.Remove(ctx, h, snapshot))
		}
	}
	return err
}

func (h Healer) remake(ctx context.Context, pv *corev1.PersistentVolume) error {
	kept, found := backup.ParseManifest(pv.Annotations[backup.ManifestAnnotation])
	if !found {
		return kube.Refuse("the annotation %s of PV %s cannot be read: make claim %s again from its manifest", backup.ManifestAnnotation, pv.Name, pv.Spec.ClaimRef.Name)
	}
	// A backup comes before a data source. Without one, a source that is long gone would keep the claim Pending.
	if RestoreFrom(pv) == "" {
		kept.Source = nil
	}
	kept.Namespace, kept.Name = pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name
	claim := backup.NewClaim(kept.BackupClaim, kube.IsBlock(pv.Spec.VolumeMode))
	if err := json.Unmarshal([]byte(pv.Annotations[remakeAnnotation]), &claim.OwnerReferences); err != nil {
		return fmt.Errorf("read the annotation %s of PV %s: %w", remakeAnnotation, pv.Name, err)
	}
	// To block an owner's deletion takes a right to that owner.
	for i := range claim.OwnerReferences {
		claim.OwnerReferences[i].BlockOwnerDeletion = nil
	}

	err := client.IgnoreAlreadyExists(h.Create(ctx, claim))
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return h.letGo(ctx, pv)
	}
	return err
}

// awaitReplica leaves it to a StatefulSet to make the claim, which is nil until it has.
func (h Healer) awaitReplica(ctx context.Context, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	name := pv.Annotations[podAnnotation]
	pod, err := kube.Find[corev1.Pod](ctx, h, pv.Spec.ClaimRef.Namespace, name)
	since, _ := time.Parse(time.RFC3339, pv.Annotations[sinceAnnotation])
	switch {
	case err != nil:
		return err
	case claim == nil && pod != nil && time.Since(pod.CreationTimestamp.Time) > 2*time.Second:
		// The StatefulSet made this pod while the old claim was still there. It makes claims along with a pod.
		err = cutover.StopPods(ctx, h, cutover.Delete, "it was made before its lost claim had gone", *pod)
	case pod == nil && time.Since(since) > podPatience:
		// It is the next replica's turn.
		return h.letGo(ctx, pv)
	case pod != nil && kube.IsPodReady(pod):
		return kube.DeleteByUID(ctx, h, pv)
	}
	return cmp.Or(err, fmt.Errorf("%w for pod %s to be replaced and Ready", ErrWaiting, name))
}

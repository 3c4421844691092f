package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// RestoreFromAnnotation names, on a lost volume's PV, the VolumeSnapshotContent from which the next claim of its
// claim's name is filled. The PV stays until that claim is bound.
const RestoreFromAnnotation = "localpath.io/restore-from"

// ErrNoBackup means that nothing is replaced, since the new claim would be empty.
var ErrNoBackup = errors.New("nodeLoss is restore, and there is no ready backup")

// RestoreFrom returns "" unless the PV, which may be nil, is marked.
func RestoreFrom(pv *corev1.PersistentVolume) string {
	if pv == nil || pv.Spec.ClaimRef == nil || string(pv.Spec.ClaimRef.UID) != pv.Annotations[claimAnnotation] {
		return ""
	}
	return pv.Annotations[RestoreFromAnnotation]
}

func restores(pv *corev1.PersistentVolume) bool {
	policy, _ := volume.PolicyOf(pv.Annotations)
	return policy.NodeLoss == volume.NodeLossRestore
}

// DescribeReplacement ends a sentence that says "the claim is replaced".
func DescribeReplacement(pv *corev1.PersistentVolume) string {
	if restores(pv) {
		return "with one that is restored from its newest backup"
	}
	return "with an empty one"
}

// backupsFor returns the name of a content for each PV that is to be restored. All show one instant: a database cannot
// start on the data of one and the log of another.
func (h Healer) backupsFor(ctx context.Context, set string, group []*corev1.PersistentVolume) (map[string]string, error) {
	pvs := slices.DeleteFunc(slices.Clone(group), func(pv *corev1.PersistentVolume) bool { return !restores(pv) })
	if len(pvs) == 0 {
		return nil, nil
	}

	var contents snapshotv1.VolumeSnapshotContentList
	var marked corev1.PersistentVolumeList
	if err := errors.Join(client.IgnoreNotFound(h.List(ctx, &contents)), h.List(ctx, &marked, client.MatchingLabels{SetLabel: set})); err != nil {
		return nil, err
	}

	// A crash may have come after the first of this pod's PVs was marked.
	ready := backup.Ready(contents.Items)
	for i := range marked.Items {
		if at := slices.IndexFunc(ready, func(held backup.Held) bool { return held.Content.Name == RestoreFrom(&marked.Items[i]) }); at >= 0 {
			instant := backup.InstantOf(ready[at].Backup)
			ready = slices.DeleteFunc(ready, func(held backup.Held) bool { return backup.InstantOf(held.Backup) != instant })
		}
	}

	chosen := backup.NewestOfAll(ready, pvs)
	if chosen == nil {
		return nil, explainNoBackup(pvs)
	}
	names := map[string]string{}
	for i, pv := range pvs {
		names[pv.Name] = chosen[i].Content.Name
	}
	return names, nil
}

func explainNoBackup(pvs []*corev1.PersistentVolume) error {
	var claims, names []string
	for _, pv := range pvs {
		claims, names = append(claims, pv.Spec.ClaimRef.Name), append(names, pv.Name)
	}
	what := "of claim " + claims[0]
	if len(claims) > 1 {
		what = "of the claims " + strings.Join(claims, ", ") + " at one instant"
	}
	return fmt.Errorf("%w %s. Bring the node back; or, to start empty, run: kubectl annotate --overwrite pv %s localpath.io/node-loss=recreate",
		ErrNoBackup, what, strings.Join(names, " "))
}

// DropOnceRestored removes a marked PV whose claim has a bound successor.
func (h Healer) DropOnceRestored(ctx context.Context, pv *corev1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, h, ref.Namespace, ref.Name)
	if claim == nil || claim.UID == ref.UID || claim.Status.Phase != corev1.ClaimBound {
		return err
	}
	return kube.Remove(ctx, h, pv)
}

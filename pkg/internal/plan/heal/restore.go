package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// RestoreFromAnnotation names, on a lost volume's PV, the VolumeSnapshotContent from which the next claim of its
// claim's name is filled. The PV stays until that claim is bound.
const RestoreFromAnnotation = "localpath.io/restore-from"

// ErrNoBackup means that nothing is replaced, since the new claim would be empty.
var ErrNoBackup = errors.New("there is no ready backup")

// Start says what the new claims start from.
type Start int

const (
	// ByPolicy restores those with nodeLoss: restore.
	ByPolicy Start = iota
	// FromBackups also restores any that have been backed up.
	FromBackups
	// Empty restores none.
	Empty
)

// RestoreFrom returns "" unless the PV, which may be nil, is marked.
func RestoreFrom(pv *corev1.PersistentVolume) string {
	if !IsMarked(pv) {
		return ""
	}
	return pv.Annotations[RestoreFromAnnotation]
}

func nodeLossOf(pv *corev1.PersistentVolume) volume.NodeLoss {
	policy, _ := volume.PolicyOf(pv.Annotations)
	return policy.NodeLoss
}

// toRestore returns the PVs whose claims must not start empty.
func (s Start) toRestore(members []Member, all []backup.Held) (pvs []*corev1.PersistentVolume) {
	isBackedUp := func(m Member) bool {
		return slices.ContainsFunc(all, func(held backup.Held) bool { return backup.IsOf(held.Backup, m.PV) })
	}
	anyBackedUp := slices.ContainsFunc(members, isBackedUp)
	for _, m := range members {
		// Beside a restored claim, only one that is marked as such may start empty.
		belongsToBackup := isBackedUp(m) || (anyBackedUp && nodeLossOf(m.PV) != volume.NodeLossRecreate)
		if s != Empty && (nodeLossOf(m.PV) == volume.NodeLossRestore || (s == FromBackups && belongsToBackup)) {
			pvs = append(pvs, m.PV)
		}
	}
	return pvs
}

// chooseBackups fills in the members' backups. All show one instant: a database cannot start on the data of one and the log of another.
func (h Healer) chooseBackups(ctx context.Context, plan Plan, all []backup.Held) error {
	pvs := h.Start.toRestore(plan.Members, all)
	if len(pvs) == 0 {
		return nil
	}
	marked, err := h.markedWith(ctx, plan.set)
	if err != nil {
		return err
	}

	// A crash may have come after the first of this plan's PVs was marked.
	ready := slices.DeleteFunc(slices.Clone(all), func(held backup.Held) bool { return held.Damaged })
	for i := range marked {
		at := slices.IndexFunc(ready, func(held backup.Held) bool { return held.Content.Name == RestoreFrom(&marked[i]) })
		if at >= 0 && marked[i].Annotations[podAnnotation] == plan.pod {
			instant := backup.InstantOf(ready[at].Backup)
			ready = slices.DeleteFunc(ready, func(held backup.Held) bool { return backup.InstantOf(held.Backup) != instant })
		}
	}

	chosen := backup.NewestOfAll(ready, pvs)
	if chosen == nil {
		return explainNoBackup(pvs)
	}
	for i := range plan.Members {
		if at := slices.Index(pvs, plan.Members[i].PV); at >= 0 {
			plan.Members[i].Backup = &chosen[at]
		}
	}
	return nil
}

func explainNoBackup(pvs []*corev1.PersistentVolume) error {
	var claims []string
	for _, pv := range pvs {
		claims = append(claims, pv.Spec.ClaimRef.Name)
	}
	what, partly := "of claim "+claims[0], ""
	if len(claims) > 1 {
		what = "of the claims " + strings.Join(claims, ", ") + " at one instant"
		partly = " To let only some start empty, annotate their PVs with localpath.io/node-loss=recreate."
	}
	return fmt.Errorf("%w %s. Bring the node or the data back.%s To start empty, run: localpath release -n %s pvc/%s --empty",
		ErrNoBackup, what, partly, pvs[0].Spec.ClaimRef.Namespace, claims[0])
}

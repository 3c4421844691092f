// Package backup holds what the nodes, the controller and the command line share about backups: how one is named and
// described, which one to restore, and what a store's Secret means.
package backup

import (
	"cmp"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// StoreOf returns "" unless the class, which may be nil, is one of ours that makes backups.
func StoreOf(class *snapshotv1.VolumeSnapshotClass) string {
	if class == nil || !volume.IsDriver(class.Driver) {
		return ""
	}
	settings, _ := volume.ParseSnapshotParameters(class.Parameters) // Each of its snapshots tells of a mistake.
	return settings.Store
}

// Held is a ready backup with the content that holds it.
type Held struct {
	api.Backup
	Content *snapshotv1.VolumeSnapshotContent
}

// All returns the backups that contents stand for, the newest first, damaged or not.
func All(contents []snapshotv1.VolumeSnapshotContent) (all []Held) {
	for i := range contents {
		if b := In(&contents[i]); b != nil && contents[i].DeletionTimestamp == nil {
			all = append(all, Held{Backup: *b, Content: &contents[i]})
		}
	}
	slices.SortFunc(all, func(a, b Held) int { return NewestFirst(a.Backup, b.Backup) })
	return all
}

// Ready is All without those that are known to be damaged.
func Ready(contents []snapshotv1.VolumeSnapshotContent) []Held {
	return slices.DeleteFunc(All(contents), func(held Held) bool { return held.Damaged })
}

// NewestFirst orders backups.
func NewestFirst(a, b api.Backup) int {
	return cmp.Or(b.Taken.Compare(a.Taken.Time), cmp.Compare(InstantOf(a), InstantOf(b)), cmp.Compare(a.Claim.Name, b.Claim.Name))
}

// InstantOf is the same for backups that were taken together, and for no others.
func InstantOf(b api.Backup) string { return cmp.Or(b.Group, b.Snapshot) }

// restoredFromAnnotation is on the PV of a volume that was made from a backup, and holds that backup's handle.
const restoredFromAnnotation = "localpath.io/restored-from"

// NoteOrigin lets a new volume's PV fall back on the backups of the volume that it replaces.
func NoteOrigin(pv *corev1.PersistentVolume, b *api.Backup) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, restoredFromAnnotation, HandleOf(b).String())
}

// OriginOf is the zero value for a volume that was not made from a backup.
func OriginOf(pv *corev1.PersistentVolume) Handle {
	origin, _ := ParseHandle(pv.Annotations[restoredFromAnnotation])
	return origin
}

// IsOf reports whether a backup is of a PV's volume, or is the one that this volume was made from.
func IsOf(b api.Backup, pv *corev1.PersistentVolume) bool {
	return b.Volume == RepositoryOf(kube.HandleOf(pv)) || OriginOf(pv) == HandleOf(&b)
}

// NewestOfAll returns a backup for each PV, in order, all of the newest instant that has one for each. It may be nil.
func NewestOfAll(ready []Held, pvs []*corev1.PersistentVolume) []Held {
	for _, first := range ready {
		if !IsOf(first.Backup, pvs[0]) {
			continue
		}

		var chosen []Held
		for _, pv := range pvs {
			matches := func(h Held) bool { return InstantOf(h.Backup) == InstantOf(first.Backup) && IsOf(h.Backup, pv) }
			if at := slices.IndexFunc(ready, matches); at >= 0 {
				chosen = append(chosen, ready[at])
			}
		}
		if len(chosen) == len(pvs) {
			return chosen
		}
	}
	return nil
}

// NewContent returns a content for a backup that is in its store. It is Retain, so nothing that is done in this cluster
// deletes a backup that another may still count on.
func NewContent(b *api.Backup, name string, snapshot corev1.ObjectReference) *snapshotv1.VolumeSnapshotContent {
	mode := corev1.PersistentVolumeMode(volume.ModeName(b.Form == string(volume.Block)))
	content := &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{HandleLabel: LabelFor(b.Snapshot)}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: volume.DriverName, DeletionPolicy: snapshotv1.VolumeSnapshotContentRetain, SourceVolumeMode: &mode,
			Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: new(HandleOf(b).String())},
			VolumeSnapshotRef: snapshot,
		},
	}
	Note(&content.ObjectMeta, b)
	return content
}

// KeptContent stands for a backup that has no VolumeSnapshot, and that none can take along.
func KeptContent(b *api.Backup, namespace string) *snapshotv1.VolumeSnapshotContent {
	name := "kept-" + kube.Digest(HandleOf(b).String())
	kept := NewContent(b, name, corev1.ObjectReference{Namespace: namespace, Name: name})
	// The snapshot-controller gives its finalizer only to a content that is bound. Without it, a deletion would leave the data.
	kept.Finalizers = []string{kube.ContentFinalizer}
	return kept
}

// Index finds the backups that are not known to be damaged, by their repository.
type Index map[string][]api.Backup

// IndexOf has each backup once, although several contents may name it.
func IndexOf(contents []snapshotv1.VolumeSnapshotContent) Index {
	index := Index{}
	isSame := func(a, b Held) bool { return a.Snapshot == b.Snapshot }
	for _, held := range slices.CompactFunc(Ready(contents), isSame) {
		index[held.Volume] = append(index[held.Volume], held.Backup)
	}
	return index
}

// Of returns the backups of a PV's volume and the one that it was made from, the newest first.
func (x Index) Of(pv *corev1.PersistentVolume) []api.Backup {
	all := slices.Concat(x[RepositoryOf(kube.HandleOf(pv))], x[OriginOf(pv).Volume])
	return slices.DeleteFunc(all, func(b api.Backup) bool { return !IsOf(b, pv) })
}

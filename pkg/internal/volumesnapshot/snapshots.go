// Package volumesnapshot holds what the controller and the command line agree on about VolumeSnapshots: localpath's labels
// and annotations on them, and when one can be restored. It writes nothing to the cluster.
package volumesnapshot

import (
	"slices"
	"strconv"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// DefaultClass is the name of the VolumeSnapshotClass that the controller makes, unless it is told another.
const DefaultClass = "localpath-atomic"

const (
	// GroupAnnotation lists, on each of them, the VolumeSnapshots of a namespace that are to show one instant.
	GroupAnnotation = "localpath.io/group"
	// AtomicAnnotation is on a VolumeSnapshot and its content. On a claim it is there only to say false.
	AtomicAnnotation = "localpath.io/atomic"

	phaseAnnotation    = "localpath.io/phase"
	progressAnnotation = "localpath.io/progress"
	messageAnnotation  = "localpath.io/message"
)

const (
	// ExpiresAnnotation holds the time at which the controller deletes a VolumeSnapshot.
	ExpiresAnnotation = "localpath.io/expires"
	// RollbackLabel holds the UID of the request that a VolumeSnapshot keeps the present data for.
	RollbackLabel = "localpath.io/rollback"
	// ImportLabel is on the contents that localpath restore makes.
	ImportLabel = "localpath.io/import"
	// RestoreAnnotation names, on a claim that is not filled yet, the VolumeSnapshot of its backup. It comes before the data
	// source, which cannot be changed, and so can be that of the claim's own manifest.
	RestoreAnnotation = "localpath.io/restore"
)

// WantedBy returns the name of the VolumeSnapshot that a claim is yet to be filled from, or "".
func WantedBy(claim *corev1.PersistentVolumeClaim) string {
	source := claim.Spec.DataSource
	switch {
	case claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil:
		return ""
	case claim.Annotations[RestoreAnnotation] != "":
		return claim.Annotations[RestoreAnnotation]
	case source != nil && source.Kind == "VolumeSnapshot":
		return source.Name
	}
	return ""
}

// News is what the controller notes on a VolumeSnapshot, for those who may read nothing outside its namespace.
type News struct {
	Phase    api.Phase
	Progress int32
	// Torn is set on a ready snapshot that is not atomic.
	Torn bool
	// Message says why it is torn, or not ready.
	Message string
}

// NewsOf reads a snapshot's news.
func NewsOf(snapshot *snapshotv1.VolumeSnapshot) News {
	notes := snapshot.Annotations
	progress, _ := strconv.ParseInt(strings.TrimSuffix(notes[progressAnnotation], "%"), 10, 32) // It is only ever shown.
	return News{
		Phase: api.Phase(notes[phaseAnnotation]), Progress: int32(progress),
		Torn: notes[AtomicAnnotation] == "false", Message: notes[messageAnnotation],
	}
}

// WriteTo replaces a snapshot's news.
func (n News) WriteTo(snapshot *snapshotv1.VolumeSnapshot) {
	note := func(applies bool, key, value string) {
		if applies {
			metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, key, value)
		} else {
			delete(snapshot.Annotations, key)
		}
	}
	note(n.Phase != "", phaseAnnotation, string(n.Phase))
	note(n.Phase == api.PhaseCopying, progressAnnotation, strconv.Itoa(int(n.Progress))+"%")
	note(n.Phase == api.PhaseReady || n.Torn, AtomicAnnotation, strconv.FormatBool(!n.Torn))
	note(n.Message != "", messageAnnotation, n.Message)
}

// IsReady reports whether a snapshot can be restored.
func IsReady(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.DeletionTimestamp == nil && snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}

// GroupNamedBy returns the sorted names in a snapshot's GroupAnnotation.
func GroupNamedBy(snapshot *snapshotv1.VolumeSnapshot) []string {
	names := strings.Fields(strings.ReplaceAll(snapshot.Annotations[GroupAnnotation], ",", " "))
	slices.Sort(names)
	return slices.Compact(names)
}

// NewGroup returns a VolumeSnapshot for each claim, under the name at the same index. They are to show one instant.
func NewGroup(namespace, class string, claims, names []string) []*snapshotv1.VolumeSnapshot {
	snapshots := make([]*snapshotv1.VolumeSnapshot, len(claims))
	for i := range claims {
		snapshots[i] = &snapshotv1.VolumeSnapshot{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: names[i]},
			Spec: snapshotv1.VolumeSnapshotSpec{
				VolumeSnapshotClassName: &class,
				Source:                  snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claims[i]},
			},
		}
		if len(claims) > 1 {
			metav1.SetMetaDataAnnotation(&snapshots[i].ObjectMeta, GroupAnnotation, strings.Join(names, ","))
		}
	}
	return snapshots
}

// DoomedAnnotation is on a content whose data has been given up, so that even its namespace's deletion does not keep it.
const DoomedAnnotation = "localpath.io/doomed"

// Doom has a content's data deleted along with it.
func Doom(content *snapshotv1.VolumeSnapshotContent) {
	content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentDelete
	metav1.SetMetaDataAnnotation(&content.ObjectMeta, DoomedAnnotation, "true")
}

// ExpireIn has the controller delete a snapshot after a time, or later while a claim waits for it.
func ExpireIn(snapshot *snapshotv1.VolumeSnapshot, after time.Duration) {
	metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, ExpiresAnnotation, time.Now().Add(after).UTC().Format(time.RFC3339))
}

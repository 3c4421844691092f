package kube

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ErrNoSnapshotAPI is what a command says if the VolumeSnapshot kinds are not found.
var ErrNoSnapshotAPI = errors.New("the cluster has no VolumeSnapshot API: install the CRDs and the snapshot-controller of " +
	"kubernetes-csi/external-snapshotter")

// SnapshotClass is the name of the VolumeSnapshotClass that the controller makes, unless it is told another.
const SnapshotClass = "localpath-atomic"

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

// SnapshotWantedBy returns the name of the VolumeSnapshot that a claim is yet to be filled from, or "".
func SnapshotWantedBy(claim *corev1.PersistentVolumeClaim) string {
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

// SnapshotNews is what the controller notes on a VolumeSnapshot, for those who may read nothing outside its namespace.
type SnapshotNews struct {
	Phase    api.Phase
	Progress int32
	// Torn is set on a ready snapshot that is not atomic.
	Torn bool
	// Message says why it is torn, or not ready.
	Message string
}

// NewsOf reads a snapshot's news.
func NewsOf(snapshot *snapshotv1.VolumeSnapshot) SnapshotNews {
	notes := snapshot.Annotations
	progress, _ := strconv.ParseInt(strings.TrimSuffix(notes[progressAnnotation], "%"), 10, 32) // It is only ever shown.
	return SnapshotNews{
		Phase: api.Phase(notes[phaseAnnotation]), Progress: int32(progress),
		Torn: notes[AtomicAnnotation] == "false", Message: notes[messageAnnotation],
	}
}

// WriteTo replaces a snapshot's news.
func (n SnapshotNews) WriteTo(snapshot *snapshotv1.VolumeSnapshot) {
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

// IsSnapshotReady reports whether a snapshot can be restored.
func IsSnapshotReady(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.DeletionTimestamp == nil && snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}

// GroupNamedBy returns the sorted names in a snapshot's GroupAnnotation.
func GroupNamedBy(snapshot *snapshotv1.VolumeSnapshot) []string {
	names := strings.Fields(strings.ReplaceAll(snapshot.Annotations[GroupAnnotation], ",", " "))
	slices.Sort(names)
	return slices.Compact(names)
}

// NewSnapshots returns a VolumeSnapshot for each claim, under the name at the same index. They are to show one instant.
func NewSnapshots(namespace, class string, claims, names []string) []*snapshotv1.VolumeSnapshot {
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

// NameWithSuffix shortens a name so that it makes a valid one with the suffix. A shortened name stays distinct.
func NameWithSuffix(name, suffix string) string {
	const longest = 253
	if len(name)+len(suffix) < longest {
		return name + "-" + suffix
	}
	hash := Digest(name)
	return strings.TrimRight(name[:longest-len(suffix)-len(hash)-2], ".-") + "-" + hash + "-" + suffix
}

// Digest stands for a list of texts in a name or a label.
func Digest(texts ...string) string {
	return volume.Hash(strings.Join(texts, "\x00"))
}

// ContentFinalizer is the snapshot-controller's, which the driver takes off once it has dealt with the data.
const ContentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"

// DoomedAnnotation is on a content whose data has been given up, so that even its namespace's deletion does not keep it.
const DoomedAnnotation = "localpath.io/doomed"

// Doom has a content's data deleted along with it.
func Doom(content *snapshotv1.VolumeSnapshotContent) {
	content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentDelete
	metav1.SetMetaDataAnnotation(&content.ObjectMeta, DoomedAnnotation, "true")
}

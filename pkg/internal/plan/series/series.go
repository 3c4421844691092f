// Package series says which snapshots a series no longer keeps. A series is what one job has taken of one pod's claims,
// or of one claim. The command line marks its snapshots, and the controller deletes. Deciding changes nothing.
package series

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

const (
	// Label is the same on all snapshots of a series.
	Label = "localpath.io/series"
	// RunLabel is the same on those of one instant. It holds the command's clock, in nanoseconds.
	RunLabel = "localpath.io/run"
	// KeepAnnotation is how many runs the series keeps, as of this run.
	KeepAnnotation = "localpath.io/keep"
	// PrunedAnnotation is written on a run once the series has been pruned for it. It says what has come of that.
	PrunedAnnotation = "localpath.io/pruned"
	// claimsAnnotation stands for the claims' UIDs, so that snapshots of a new, empty namesake never push out those of the old one.
	claimsAnnotation = "localpath.io/claims"
)

// Mark makes new snapshots a run of the series that the names stand for.
func Mark(snapshots []*snapshotv1.VolumeSnapshot, names []string, claims []*corev1.PersistentVolumeClaim, keep int, now time.Time) {
	var uids []string
	for _, claim := range claims {
		uids = append(uids, string(claim.UID))
	}
	for _, snapshot := range snapshots {
		snapshot.Labels = map[string]string{Label: kube.Digest(names...), RunLabel: fmt.Sprint(now.UnixNano())}
		metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, claimsAnnotation, kube.Digest(uids...))
		metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, KeepAnnotation, strconv.Itoa(keep))
	}
}

// CopyMarks lets a backup's content stand in its series once the VolumeSnapshot is gone.
func CopyMarks(to *metav1.ObjectMeta, from client.Object) {
	if labels := from.GetLabels(); labels[RunLabel] != "" {
		metav1.SetMetaDataLabel(to, Label, labels[Label])
		metav1.SetMetaDataLabel(to, RunLabel, labels[RunLabel])
	}
}

// Member is one snapshot of a series.
type Member struct {
	// Object is its VolumeSnapshot, or the content of a backup that has outlived that.
	Object client.Object
	// Backup is nil for a local snapshot, and until the upload has ended.
	Backup *api.Backup
	// IsWanted means that a claim is yet to be filled from it.
	IsWanted bool

	created                    time.Time
	groupSize                  int
	isReady, isTorn, isRefused bool
}

// Of describes a VolumeSnapshot.
func Of(snapshot *snapshotv1.VolumeSnapshot) Member {
	news := volumesnapshot.NewsOf(snapshot)
	return Member{
		Object: snapshot, Backup: backup.ShownOn(snapshot), created: snapshot.CreationTimestamp.Time,
		groupSize: len(volumesnapshot.GroupNamedBy(snapshot)),
		isReady:   volumesnapshot.IsReady(snapshot), isTorn: news.Torn, isRefused: news.Phase == api.PhaseRefused,
	}
}

// OfKept describes a backup that has only its content.
func OfKept(held backup.Held) Member {
	return Member{
		Object: held.Content, Backup: &held.Backup, created: held.Taken.Time, groupSize: int(held.Members),
		isReady: true, isTorn: held.Torn != "",
	}
}

// Run is the snapshots of one instant.
type Run []Member

func (r Run) has(holds func(Member) bool) bool { return slices.ContainsFunc(r, holds) }

func (r Run) isWhole() bool {
	return len(r) >= r[0].groupSize && !r.has(func(m Member) bool { return !m.isReady || m.isDamaged() })
}

func (m Member) isDamaged() bool { return m.Backup != nil && m.Backup.Damaged }

// isInUse is true of a run that a command or a claim may be waiting for.
func (r Run) isInUse() bool {
	return r.has(func(m Member) bool { return m.IsWanted || (!m.isReady && !m.isRefused) })
}

// newestFirst goes by the server's clock, and within one second by the command's.
func newestFirst(a, b Run) int {
	return cmp.Or(b[0].created.Compare(a[0].created), cmp.Compare(b[0].Object.GetLabels()[RunLabel], a[0].Object.GetLabels()[RunLabel]))
}

// Verdict is what is to become of a series.
type Verdict struct {
	// Newest is the newest whole run, and nil if there is none.
	Newest Run
	Doomed []Member
	// Damaged names the backup because of which nothing is pruned, or is "".
	Damaged string
	// IsDeferred means that a run stays only because it is in use.
	IsDeferred bool
}

// Judge keeps as many whole runs as the newest of them says. Torn runs never push out the last atomic one.
func Judge(members []Member) Verdict {
	byID := map[string]Run{}
	for _, m := range members {
		if id := m.Object.GetLabels()[RunLabel]; m.Object.GetDeletionTimestamp() == nil {
			byID[id] = append(byID[id], m)
		}
	}
	runs := slices.SortedFunc(maps.Values(byID), newestFirst)
	at := slices.IndexFunc(runs, Run.isWhole)
	if at < 0 {
		return Verdict{}
	}
	v := Verdict{Newest: runs[at], Damaged: unansweredDamage(members, runs[at])}
	keep, _ := strconv.Atoi(v.Newest[0].Object.GetAnnotations()[KeepAnnotation])
	if keep < 1 || v.Damaged != "" {
		return v
	}

	ancestry := ancestryOf(v.Newest, members)
	kept, hasAtomic := 1, !v.Newest[0].isTorn
	for _, r := range runs[at+1:] {
		isAtomic := r.isWhole() && !r[0].isTorn
		isSpare := kept >= keep && (hasAtomic || !isAtomic)
		switch {
		case !r.isOfSameData(v.Newest, ancestry):
		case isSpare && r.isInUse():
			v.IsDeferred = true
		case isSpare:
			v.Doomed = append(v.Doomed, r...)
		case r.isWhole():
			kept++
			hasAtomic = hasAtomic || isAtomic
		}
	}
	return v
}

// Foresee is Judge for a run that is yet to be taken.
func Foresee(planned []*snapshotv1.VolumeSnapshot, present []Member) Verdict {
	for _, snapshot := range planned {
		present = append(present, Member{Object: snapshot, created: time.Now().Add(time.Hour), isReady: true})
	}
	return Judge(present)
}

func (r Run) isOfSameData(newest Run, ancestry map[string]bool) bool {
	isSameClaims := r[0].Object.GetAnnotations()[claimsAnnotation] == newest[0].Object.GetAnnotations()[claimsAnnotation]
	return isSameClaims || !r.has(func(m Member) bool { return m.Backup == nil || !ancestry[m.Backup.Volume] })
}

// ancestryOf returns the volumes that a run's volumes were restored from, those that these were restored from, and so on.
func ancestryOf(r Run, members []Member) map[string]bool {
	origins := map[string]string{}
	for _, m := range members {
		if m.Backup != nil {
			origins[m.Backup.Volume] = m.Backup.Origin
		}
	}
	ancestry := map[string]bool{}
	for _, m := range r {
		if m.Backup == nil {
			continue
		}
		for name := m.Backup.Origin; name != "" && !ancestry[name]; name = origins[name] {
			ancestry[name] = true
		}
	}
	return ancestry
}

// unansweredDamage returns a damaged backup if nothing shows that the newest run's backup of its volume is good.
// The two may share the bad block, and then an older backup may be the last good one.
func unansweredDamage(members []Member, newest Run) string {
	for _, damaged := range members {
		isDoubtful := func(m Member) bool {
			return m.Backup != nil && m.Backup.Volume == damaged.Backup.Volume && !m.Backup.Checked.After(damaged.Backup.Checked.Time)
		}
		if damaged.isDamaged() && damaged.Object.GetDeletionTimestamp() == nil && newest.has(isDoubtful) && !isAnswered(damaged, members) {
			return damaged.Object.GetName()
		}
	}
	return ""
}

// isAnswered reports whether a later backup of a damaged one's volume has been read whole since.
func isAnswered(damaged Member, members []Member) bool {
	return slices.ContainsFunc(members, func(m Member) bool {
		b := m.Backup
		return b != nil && !b.Damaged && b.Volume == damaged.Backup.Volume && b.Taken.After(damaged.Backup.Checked.Time) && !b.Checked.IsZero()
	})
}

// Package series says which snapshots a series no longer keeps. A series is what one job or one schedule has taken in a
// namespace. Whoever takes the snapshots marks them, and the controller deletes. Deciding changes nothing.
package series

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

const (
	// Label is the same on all snapshots of a series.
	Label = "localpath.io/series"
	// RunLabel is the same on those of one instant. It holds their taker's clock, in nanoseconds.
	RunLabel = "localpath.io/run"
	// ScheduleLabel names the LocalPathSchedule that has taken a snapshot.
	ScheduleLabel = "localpath.io/schedule"
	// PrunedAnnotation is written on a command's run once the series has been pruned for it. It says what has come of that.
	PrunedAnnotation = "localpath.io/pruned"

	// ruleAnnotation holds the Rule as of this run, so that an edit of a schedule deletes nothing before its next run.
	ruleAnnotation = "localpath.io/keep"
	// volumeAnnotation names the claim's PV, so that snapshots of a new, empty namesake never push out those of the old one.
	volumeAnnotation = "localpath.io/volume"
	// orphanedAnnotation is on a volume's newest copy, and holds when its claim was first found gone.
	orphanedAnnotation = "localpath.io/orphaned"
	dueAnnotation      = "localpath.io/due"
)

// Rule is what a series keeps.
type Rule struct {
	api.Keep

	// TimeZone is the one in which days begin. It is "" for UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// Linger is how long all copies of a deleted claim stay, before only the newest does. With 0 they stay for good.
	Linger metav1.Duration `json:"linger,omitzero"`
}

// Marks make snapshots a run of a series.
type Marks struct {
	// Series is the value of Label.
	Series string
	Rule   Rule
	// Schedule and Due are set on a schedule's run.
	Schedule string
	Due      time.Time
}

// NewRun returns a VolumeSnapshot for each of some claims of one namespace. They are to show one instant.
// With empty marks they are of no series, and are never pruned.
func NewRun(claims []*corev1.PersistentVolumeClaim, class string, marks Marks, now time.Time) []*snapshotv1.VolumeSnapshot {
	suffix := now.UTC().Format("20060102-150405") + "-" + strings.ToLower(rand.Text()[:4])
	var claimNames, names []string
	for _, claim := range claims {
		claimNames = append(claimNames, claim.Name)
		names = append(names, kube.NameWithSuffix(claim.Name, suffix))
	}

	snapshots := volumesnapshot.NewGroup(claims[0].Namespace, class, claimNames, names)
	if marks.Series == "" {
		return snapshots
	}
	rule, _ := json.Marshal(marks.Rule) //nolint:errchkjson // None of its fields can fail.
	for i, snapshot := range snapshots {
		meta := &snapshot.ObjectMeta
		meta.Labels = map[string]string{Label: marks.Series, RunLabel: fmt.Sprint(now.UnixNano())}
		metav1.SetMetaDataAnnotation(meta, ruleAnnotation, string(rule))
		metav1.SetMetaDataAnnotation(meta, volumeAnnotation, claims[i].Spec.VolumeName)
		if marks.Schedule != "" {
			metav1.SetMetaDataLabel(meta, ScheduleLabel, marks.Schedule)
			metav1.SetMetaDataAnnotation(meta, dueAnnotation, marks.Due.UTC().Format(time.RFC3339))
		}
	}
	return snapshots
}

// CopyMarks lets a backup's content stand in its series once the VolumeSnapshot is gone.
func CopyMarks(to *metav1.ObjectMeta, from client.Object) {
	if from.GetLabels()[RunLabel] == "" {
		return
	}
	for _, key := range []string{Label, RunLabel, ScheduleLabel} {
		if value := from.GetLabels()[key]; value != "" {
			metav1.SetMetaDataLabel(to, key, value)
		}
	}
	for _, key := range []string{ruleAnnotation, volumeAnnotation, dueAnnotation} {
		if value := from.GetAnnotations()[key]; value != "" {
			metav1.SetMetaDataAnnotation(to, key, value)
		}
	}
}

// VolumeOf returns the name of the PV that a member is a copy of.
func VolumeOf(member client.Object) string { return member.GetAnnotations()[volumeAnnotation] }

// DueOf returns when a member's run was due. It is zero unless a schedule has taken it.
func DueOf(member client.Object) time.Time {
	due, _ := time.Parse(time.RFC3339, member.GetAnnotations()[dueAnnotation])
	return due
}

// NoteOrphaned records since when a member has had no claim. The zero time takes that back.
func NoteOrphaned(member client.Object, since time.Time) {
	annotations := member.GetAnnotations()
	delete(annotations, orphanedAnnotation)
	if !since.IsZero() {
		annotations[orphanedAnnotation] = since.UTC().Format(time.RFC3339)
	}
	member.SetAnnotations(annotations)
}

func orphanedSince(member client.Object) time.Time {
	since, _ := time.Parse(time.RFC3339, member.GetAnnotations()[orphanedAnnotation])
	return since
}

// ruleOf reports false if the member has no rule that keeps anything.
func ruleOf(member client.Object) (rule Rule, zone *time.Location, ok bool) {
	if json.Unmarshal([]byte(member.GetAnnotations()[ruleAnnotation]), &rule) != nil {
		return rule, nil, false
	}
	zone, err := time.LoadLocation(rule.TimeZone)
	return rule, zone, err == nil && max(rule.Last, rule.Hourly, rule.Daily, rule.Weekly, rule.Monthly) > 0
}

// Package schedule says when a LocalPathSchedule is due, which claims it covers, and which of them go next.
// It changes nothing.
package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// OptOutAnnotation keeps a claim out of every schedule if it is "false".
const OptOutAnnotation = "localpath.io/scheduled"

// Schedule is a LocalPathSchedule, parsed.
type Schedule struct {
	*api.LocalPathSchedule

	Runs Times
	// Checks is nil if backups are never read back.
	Checks *Times

	claims, namespaces labels.Selector
	// linger is worked out when it is first needed.
	linger time.Duration
}

// Parse returns an error that names the field and the cure, if a schedule cannot be used.
func Parse(object *api.LocalPathSchedule) (*Schedule, error) {
	spec := object.Spec
	zone, err := time.LoadLocation(strings.TrimSpace(spec.TimeZone))
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("timeZone %q is unknown: use a name such as Europe/Berlin, or leave it out for UTC", spec.TimeZone)
	}

	s := &Schedule{LocalPathSchedule: object}
	if s.Runs, err = parseTimes(spec.Schedule, zone); err != nil {
		return nil, fmt.Errorf("schedule %q %w", spec.Schedule, err)
	}
	if strings.TrimSpace(spec.Check) != "never" {
		checks, err := parseTimes(spec.Check, zone)
		if err != nil {
			return nil, fmt.Errorf("check %q %w", spec.Check, err)
		}
		s.Checks = &checks
	}

	if s.claims, err = parseSelector(spec.Selector); err != nil {
		return nil, fmt.Errorf("correct the selector: %w", err)
	}
	if s.namespaces, err = parseSelector(spec.NamespaceSelector); err != nil {
		return nil, fmt.Errorf("correct the namespaceSelector: %w", err)
	}
	return s, nil
}

// parseSelector takes nil for all.
func parseSelector(selector *metav1.LabelSelector) (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
}

// CheckClass refuses a schedule's class, which is nil if it does not exist.
func CheckClass(name string, class *snapshotv1.VolumeSnapshotClass) error {
	if class == nil {
		return fmt.Errorf("VolumeSnapshotClass %q does not exist: create it, or use one of kubectl get volumesnapshotclasses", name)
	}
	if !volume.IsDriver(class.Driver) {
		return fmt.Errorf("VolumeSnapshotClass %s is of driver %s: use one of %s", name, class.Driver, volume.DriverName)
	}
	if _, err := volume.ParseSnapshotParameters(class.Parameters); err != nil {
		return fmt.Errorf("VolumeSnapshotClass %s: %w", name, err)
	}
	return nil
}

// IsExempt reports whether a claim is in no schedule, and needs none: it has opted out, or goes with its pod.
func IsExempt(claim *corev1.PersistentVolumeClaim) bool {
	isWanted, err := volume.ParseBool(claim.Annotations[OptOutAnnotation])
	return (err == nil && !isWanted) || kube.IsEphemeral(claim)
}

// Selects reports whether the schedule covers a claim of localpath's, in a namespace with these labels.
func (s *Schedule) Selects(claim *corev1.PersistentVolumeClaim, namespace labels.Set) bool {
	return !IsExempt(claim) && s.claims.Matches(labels.Set(claim.Labels)) && s.namespaces.Matches(namespace)
}

// Due returns when the latest run was due. It is zero if that was before the schedule was made.
func (s *Schedule) Due(now time.Time) time.Time {
	return s.Runs.Latest(s.CreationTimestamp.Time, now)
}

// seriesIn is another for another class, so that local snapshots never push out backups.
func (s *Schedule) seriesIn(namespace string) string {
	return kube.Digest("schedule", s.Name, s.Spec.Class, namespace)
}

// Marks returns those of a unit's copies, for the run that was due at a time.
func (s *Schedule) Marks(unit Unit, due time.Time) series.Marks {
	if s.linger == 0 {
		s.linger = series.LongestTier(s.Spec.Keep, s.Runs.longestGap(due))
	}
	return series.Marks{
		Series: s.seriesIn(unit.Key().Namespace), Schedule: s.Name, Due: due,
		Rule: series.Rule{Keep: s.Spec.Keep, TimeZone: s.Runs.zone.String(), Linger: metav1.Duration{Duration: s.linger}},
	}
}

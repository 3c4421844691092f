package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (f *Facts) parseSchedule(object *api.LocalPathSchedule) (*schedule.Schedule, error) {
	s, err := schedule.Parse(object)
	if err != nil || slices.Contains(f.Unread, "volumesnapshotclasses") {
		return s, err
	}
	return s, schedule.CheckClass(s.Spec.Class, inventory.ByName(f.SnapshotClasses)[s.Spec.Class])
}

func (f *Facts) usableSchedules() (usable []*schedule.Schedule) {
	for i := range f.Schedules {
		if s, err := f.parseSchedule(&f.Schedules[i]); err == nil {
			usable = append(usable, s)
		}
	}
	return usable
}

func (e *exam) examineSchedules() {
	for i := range e.Schedules {
		object := &e.Schedules[i]
		subject, status := "localpathschedule/"+object.Name, object.Status
		ready := ptr.Deref(meta.FindStatusCondition(status.Conditions, "Ready"), metav1.Condition{})
		_, invalid := e.parseSchedule(object)
		switch {
		case invalid != nil:
			e.say(subject, harms("it takes no copies, since %v", invalid).fixedBy("kubectl edit localpathschedule %s", object.Name))
		case ready.Status == metav1.ConditionFalse:
			e.say(subject, harms("%s", ready.Message).fixedBy("do what that says; for more: kubectl get localpathschedule %s -o yaml", object.Name))
		case ready.Status == "" || e.Now.Sub(status.NextRun.Time) > time.Minute:
			e.say(subject, e.underWay("the controller has not taken up its next run")...)
		}
	}
}

// judgeProtection speaks only once the cluster has a schedule, since claims are then expected to be in one.
func (e *exam) judgeProtection(claim *corev1.PersistentVolumeClaim) (verdicts []verdict) {
	namespace, pv := e.namespaces[claim.Namespace], e.PV(claim.Spec.VolumeName)
	if namespace == nil || pv == nil || claim.DeletionTimestamp != nil || schedule.IsExempt(claim) {
		return nil
	}

	isCovered := false
	for _, s := range e.schedules {
		if !s.Selects(claim, namespace.Labels) {
			continue
		}
		isCovered = true
		if int(s.Status.MissedCount) > len(s.Status.Missed) {
			verdicts = append(verdicts, open("%d claims lack their latest copy of schedule %s, and this may be one", s.Status.MissedCount, s.Name))
		}
		for _, missed := range s.Status.Missed {
			if missed.Namespace == claim.Namespace && missed.Name == claim.Name {
				verdicts = append(verdicts, harms("schedule %s lacks its latest copy: %s", s.Name, missed.Message).
					fixedBy("mend that; the next run, at %s, takes one at the latest", s.Status.NextRun.UTC().Format(time.RFC3339)))
			}
		}
	}

	// Such a class says that its data can be rebuilt.
	policy, _ := volume.PolicyOf(pv.Annotations)
	if isCovered || policy.NodeLoss == volume.NodeLossRecreate {
		return verdicts
	}
	return harms("no schedule covers it").fixedBy("give it or its namespace the labels that a LocalPathSchedule selects; "+
		"or, if it needs no copies, annotate the claim with %s=false", schedule.OptOutAnnotation).alone()
}

// judgePolicy finds a volume that an edit of its class has not reached, or that has been set apart.
func (e *exam) judgePolicy(claim *corev1.PersistentVolumeClaim) []verdict {
	pv, class := e.PV(claim.Spec.VolumeName), e.classOf(claim)
	if pv == nil || class == nil || class.Invalid != nil {
		return nil
	}
	align := fmt.Sprintf("localpath set -n %s %s --from-class", claim.Namespace, claim.Name)
	policy, err := volume.PolicyOf(pv.Annotations)
	if err != nil {
		return harms("PV %s: %v", pv.Name, err).fixedBy("%s", align).alone()
	}

	// A standby or a failover that was added by command is meant.
	policy.Standby = policy.Standby && class.Settings.Policy.Standby
	if policy.NodeLoss == volume.NodeLossFailover && class.Settings.Policy.NodeLoss != volume.NodeLossFailover {
		policy.NodeLoss = class.Settings.Policy.NodeLoss
		align += " --node-loss failover"
	}
	differences := policy.Differences(class.Settings.Policy, "its %s is %s, but its class says %s")
	if len(differences) == 0 {
		return nil
	}
	return verdict{problem: strings.Join(differences, "; ") + ". To go by the class: " + align, weight: noteworthy}.alone()
}

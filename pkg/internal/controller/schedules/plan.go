package schedules

import (
	"context"
	"errors"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// plan begins the run that is due, unless that has been done.
func (r reconciler) plan(ctx context.Context, s *schedule.Schedule, work *state, now time.Time) error {
	due := s.Due(now)
	if work.run != nil && work.run.Due.Equal(due) {
		return nil
	}
	if due.IsZero() || due.Equal(s.Status.LastRun.Time) {
		work.run = nil
		return nil
	}

	var taken snapshotv1.VolumeSnapshotList
	if err := r.List(ctx, &taken, client.MatchingLabels{series.ScheduleLabel: s.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	claims, err := r.claimsOf(ctx, s, taken.Items)
	if err != nil {
		return err
	}
	uses, err := schedule.ReadUses(ctx, r.Server, claims)
	if err != nil {
		return err
	}

	nodeOf := func(name string) string {
		if pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, name); pv != nil {
			return topology.IDOf(pv)
		}
		return ""
	}
	earlier := work.run
	work.run = s.Plan(now, schedule.Units(claims, uses, schedule.EarlierGroups(taken.Items, nodeOf)), taken.Items)
	work.run.Inherit(earlier, s.Status.Missed)
	work.places = map[*schedule.Job]sighting{}
	klog.FromContext(ctx).Info("Began a run", "due", due, "units", len(work.run.Jobs), "reason", "it is due, and has not ended")
	return nil
}

// claimsOf returns the bound claims of ours that a schedule selects.
func (r reconciler) claimsOf(ctx context.Context, s *schedule.Schedule, taken []snapshotv1.VolumeSnapshot) (selected []*corev1.PersistentVolumeClaim, err error) {
	var claims corev1.PersistentVolumeClaimList
	var namespaces corev1.NamespaceList
	if err := errors.Join(r.List(ctx, &claims, client.UnsafeDisableDeepCopy), r.Server.List(ctx, &namespaces)); err != nil {
		return nil, err
	}
	namespacesByName := inventory.ByName(namespaces.Items)

	// A snapshot that is not ready keeps its claim from being deleted, so it is seen to its end.
	unfinished := sets.New[string]()
	for i := range taken {
		if !volumesnapshot.IsReady(&taken[i]) {
			unfinished.Insert(series.VolumeOf(&taken[i]))
		}
	}

	for i := range claims.Items {
		claim := &claims.Items[i]
		namespace := namespacesByName[claim.Namespace]
		pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName)
		// A PV is absent for a moment while it is replaced.
		isOurs := kube.HandleOf(pv) != "" || (pv == nil && len(r.VolumesOfClaim(ctx, claim.UID)) > 0 && claim.Spec.VolumeName != "")
		isLive := claim.DeletionTimestamp == nil || unfinished.Has(claim.Spec.VolumeName)
		if isOurs && isLive && namespace != nil && s.Selects(claim, namespace.Labels) {
			selected = append(selected, trimmed(claim))
		}
	}
	return selected, nil
}

// trimmed returns what a run needs of a claim, so that the list of all claims can be freed.
func trimmed(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, CreationTimestamp: claim.CreationTimestamp},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: claim.Spec.VolumeName},
	}
}

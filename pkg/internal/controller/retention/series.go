package retention

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// A schedule's series spans a namespace and changes often during a run, so it is judged at most once in a judgeRest.
	judgeRest = 5 * time.Second
	// orphanRecheck is how soon a schedule's series notices that a claim is gone.
	orphanRecheck = time.Hour
)

// pruner applies series.Judge. Its keys are a namespace and a value of series.Label.
type pruner struct {
	reconciler

	resting *cache.Expiring
}

func addPruning(ctx context.Context, mgr manager.Manager, r reconciler) error {
	if err := kube.Index(ctx, mgr, bySeriesIfKept, seriesIfKept); err != nil {
		return err
	}

	ofSnapshot := kube.Keys(func(_ context.Context, snapshot *snapshotv1.VolumeSnapshot) []client.ObjectKey {
		return []client.ObjectKey{{Namespace: snapshot.Namespace, Name: snapshot.Labels[series.Label]}}
	})
	ofContent := kube.Keys(func(_ context.Context, content *snapshotv1.VolumeSnapshotContent) []client.ObjectKey {
		return []client.ObjectKey{{Namespace: content.Spec.VolumeSnapshotRef.Namespace, Name: content.Labels[series.Label]}}
	})
	return kube.NewController(mgr, "series", 1).
		Watches(&snapshotv1.VolumeSnapshot{}, ofSnapshot).
		Watches(&snapshotv1.VolumeSnapshotContent{}, ofContent).
		Complete(kube.Step(pruner{reconciler: r, resting: cache.NewExpiring()}.prune))
}

func (p pruner) prune(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	if _, isResting := p.resting.Get(key); isResting {
		return judgeRest, nil
	}
	members, err := p.cachedMembersOf(ctx, key)
	if len(members) == 0 {
		return 0, err
	}

	now, again := time.Now(), time.Duration(0)
	scheduleName := members[0].Object.GetLabels()[series.ScheduleLabel]
	if scheduleName != "" {
		p.resting.Set(key, true, judgeRest)
		again = orphanRecheck
		if cluster.Peek[api.LocalPathSchedule](ctx, p.View, scheduleName) == nil {
			return again, nil // Deleting a schedule deletes nothing.
		}
	}

	v := series.Judge(members, now)
	// A deletion goes by the server, since the cache may show a newer run that is gone.
	if len(v.Doomed) > 0 {
		members, err = p.confirmedMembersOf(ctx, key)
		if errors.Is(err, errNamespaceEnds) {
			return recheck, nil
		}
		if err != nil {
			return 0, err
		}
		v = series.Judge(members, now)
	}

	outcome := p.outcomeOf(v)
	// A command waits for the outcome. It is written first, since afterwards nothing would show what was deleted.
	if scheduleName == "" {
		if err := p.noteOutcome(ctx, v.Newest, outcome); err != nil {
			return 0, err
		}
	}
	for _, member := range v.Changed {
		err = errors.Join(err, p.noteOrphaned(ctx, member, now))
	}
	for _, doomed := range v.Doomed {
		err = errors.Join(err, p.free(ctx, doomed.Object, "its series no longer keeps it"))
	}

	switch {
	case v.IsDeferred:
		again = recheck
	case !v.Until.IsZero():
		again = min(again, v.Until.Sub(now))
	}
	return again, err
}

func (p pruner) noteOrphaned(ctx context.Context, member series.Member, now time.Time) error {
	writer := p.Logging("Began to count a deleted claim's time", "no claim has this copy's volume")
	if !member.IsOrphan {
		writer, now = p.Logging("Stopped counting a deleted claim's time", "a claim has this copy's volume again"), time.Time{}
	}
	object := member.Object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has its original's type.
	return kube.Change(ctx, writer, object, func() { series.NoteOrphaned(object, now) })
}

// outcomeOf also warns of damage.
func (p pruner) outcomeOf(v series.Verdict) string {
	var names []string
	for _, doomed := range v.Doomed {
		names = append(names, doomed.Object.GetName())
	}

	switch {
	case v.Damaged != nil:
		outcome := fmt.Sprintf("nothing is pruned until a check passes, since backup %s is damaged: "+
			"take a new backup, which mends the repository", v.Damaged.GetName())
		p.Events.Warn(v.Damaged, "NotPruned", "Of this volume, %s", outcome)
		return outcome
	case len(names) > 0:
		const longest = 4096
		return volume.Shorten("deleting "+strings.Join(names, ", "), longest)
	}
	return "nothing is pruned"
}

func (p pruner) noteOutcome(ctx context.Context, newest series.Run, outcome string) error {
	for _, member := range newest {
		snapshot, isSnapshot := member.Object.(*snapshotv1.VolumeSnapshot)
		if !isSnapshot || metav1.HasAnnotation(snapshot.ObjectMeta, series.PrunedAnnotation) {
			continue
		}
		snapshot = snapshot.DeepCopy()
		note := func() { metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, series.PrunedAnnotation, outcome) }
		if err := kube.Change(ctx, p, snapshot, note); err != nil {
			return err
		}
	}
	return nil
}

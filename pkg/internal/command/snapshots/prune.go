package snapshots

import (
	"cmp"
	"context"
	"maps"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// run is the snapshots of one instant.
type run []*snapshotv1.VolumeSnapshot

func (r run) isWhole() bool {
	isUnready := func(snapshot *snapshotv1.VolumeSnapshot) bool { return !kube.IsSnapshotReady(snapshot) }
	return len(r) >= len(kube.GroupNamedBy(r[0])) && !slices.ContainsFunc(r, isUnready)
}

func (r run) isTorn() bool { return kube.NewsOf(r[0]).Torn }

// isUnderWay is true of a run that another command may be waiting for.
func (r run) isUnderWay() bool {
	return slices.ContainsFunc(r, func(snapshot *snapshotv1.VolumeSnapshot) bool {
		return !kube.IsSnapshotReady(snapshot) && kube.NewsOf(snapshot).Phase != api.PhaseRefused
	})
}

// newestFirst goes by the server's clock, and within one second by the command's.
func newestFirst(a, b run) int {
	return cmp.Or(b[0].CreationTimestamp.Compare(a[0].CreationTimestamp.Time), cmp.Compare(b[0].Labels[runLabel], a[0].Labels[runLabel]))
}

// toPrune returns what is older than the newest whole runs, of which the new one is the first.
// Torn runs never push out the last atomic one.
func toPrune(newRun run, older []run, keep int) (doomed []run) {
	slices.SortFunc(older, newestFirst)
	kept, hasAtomic := 1, !newRun.isTorn()

	for _, r := range older {
		isAtomic := r.isWhole() && !r.isTorn()
		switch {
		case r.isUnderWay():
		case kept >= keep && (hasAtomic || !isAtomic):
			doomed = append(doomed, r)
		case r.isWhole():
			kept++
			hasAtomic = hasAtomic || isAtomic
		}
	}
	return doomed
}

func (c Command) prune(ctx context.Context, request Request, u unit, newRun run) error {
	var series snapshotv1.VolumeSnapshotList
	err := c.List(ctx, &series, client.InNamespace(newRun[0].Namespace), client.MatchingLabels{seriesLabel: newRun[0].Labels[seriesLabel]})
	if err != nil {
		return err
	}

	runs := map[string]run{}
	for i := range series.Items {
		snapshot := &series.Items[i]
		isOlder := c.DryRun || newestFirst(newRun, run{snapshot}) < 0
		if id := snapshot.Labels[runLabel]; isOlder && id != newRun[0].Labels[runLabel] && snapshot.DeletionTimestamp == nil {
			runs[id] = append(runs[id], snapshot)
		}
	}

	for _, doomed := range toPrune(newRun, slices.Collect(maps.Values(runs)), request.Keep) {
		for _, snapshot := range doomed {
			c.Say("%s: deleting %s %s", u.name, request.noun(), snapshot.Name)
		}
		if c.DryRun {
			continue
		}
		if err := c.remove(ctx, doomed); err != nil {
			return err
		}
	}
	return nil
}

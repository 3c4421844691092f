package snapshots

import (
	"context"
	"fmt"
	"regexp"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
)

// cronJobPod is the name that Kubernetes gives a CronJob's pod: the job's, the minute that it was due, and a random part.
// A long name is cut short before the random part.
var cronJobPod = regexp.MustCompile(`^(?:(.+)-[0-9]{8,9}-|(.{49,52})-[0-9]{5,8})[a-z0-9]{5}$`)

// DefaultSeries tells jobs apart that name no series: by the CronJob that the command runs in, or else by how many they keep.
func DefaultSeries(hostname string, keep int) string {
	if parts := cronJobPod.FindStringSubmatch(hostname); parts != nil {
		return "cronjob/" + parts[1] + parts[2]
	}
	return fmt.Sprint("keep-", keep)
}

// showPruning says what the controller would delete after this run.
func (c Command) showPruning(ctx context.Context, u unit, planned []*snapshotv1.VolumeSnapshot) error {
	var present snapshotv1.VolumeSnapshotList
	err := c.List(ctx, &present, client.InNamespace(planned[0].Namespace), client.MatchingLabels{series.Label: planned[0].Labels[series.Label]})
	if err != nil {
		return err
	}
	var members []series.Member
	for i := range present.Items {
		members = append(members, series.Of(&present.Items[i]))
	}
	for _, doomed := range series.Foresee(planned, members, time.Now()).Doomed {
		c.Say("%s: deleting %s", u.name, doomed.Object.GetName())
	}
	return nil
}

// awaitPruning repeats what the controller has done for a run that is ready.
func (c Command) awaitPruning(ctx context.Context, u unit, snapshot *snapshotv1.VolumeSnapshot) error {
	waiter := c.Admin
	waiter.Patience = min(c.Patience, time.Minute)
	return waiter.Until(ctx, func() error {
		now, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, c, snapshot.Namespace, snapshot.Name)
		if now == nil {
			return err
		}
		outcome, isPruned := now.Annotations[series.PrunedAnnotation]
		if !isPruned {
			return admin.Waiting("localpath's controller to prune: see that it runs")
		}
		c.Say("%s: %s", u.name, outcome)
		return nil
	})
}

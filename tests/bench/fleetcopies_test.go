package bench_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// On each node of the fleet, one volume has a standby, and another has a week of scheduled backups.
const keptBackups, scheduledLabel = 7, "example.test/scheduled"

func hasStandby(volume int) bool { return volume/fleetNodes == 0 }
func hasBackups(volume int) bool { return volume/fleetNodes == 1 }

// scheduledBackup is one that the real parts have made.
type scheduledBackup struct {
	claim    h.Claim
	snapshot snapshotv1.VolumeSnapshot
	content  snapshotv1.VolumeSnapshotContent
}

func takeScheduledBackup(s *h.Space, node *h.Machine) (backup scheduledBackup) {
	const name = "backed-up-model"
	s.AddStore("offsite", h.DirectoryStore(s.T, h.TempDir(s.T)).Settings)
	s.Claim(name, "localpath", "32Mi", h.On(node.Node.Name), func(claim *h.Claim) { claim.Labels = map[string]string{scheduledLabel: "true"} })
	s.Bound(name)
	s.Read(s.T, name, &backup.claim)
	schedule := s.Schedule("offsite", func(spec *api.ScheduleSpec) {
		spec.Keep, spec.Selector = api.Keep{Last: keptBackups}, &metav1.LabelSelector{MatchLabels: backup.claim.Labels}
	})
	s.AwaitRun(schedule, s.RunOnce(schedule))

	h.Eventually(s.T, func(c *assert.CollectT) {
		var snapshots snapshotv1.VolumeSnapshotList
		require.NoError(c, s.List(s.T.Context(), &snapshots))
		require.Len(c, snapshots.Items, 1)
		backup.snapshot = snapshots.Items[0]
		require.NotNil(c, backup.snapshot.Status)
		require.Equal(c, new(true), backup.snapshot.Status.ReadyToUse)
		s.Read(c, *backup.snapshot.Status.BoundVolumeSnapshotContentName, &backup.content)
	})
	return backup
}

// copyFor gives a claim a week of backups like the model.
func (backup scheduledBackup) copyFor(s *h.Space, claim *h.Claim) error {
	ctx := s.T.Context()
	for day := range keptBackups {
		names := []string{
			backup.snapshot.Name, fmt.Sprint(claim.Name, "-", day), backup.claim.Name, claim.Name,
			backup.claim.Spec.VolumeName, claim.Spec.VolumeName, string(backup.claim.UID), string(claim.UID),
			backup.snapshot.Labels["localpath.io/run"], fmt.Sprint(time.Now().UnixNano()),
		}
		var snapshot snapshotv1.VolumeSnapshot
		if err := errors.Join(renamed(&backup.snapshot, &snapshot, names), s.Create(ctx, &snapshot)); err != nil {
			return err
		}

		names = append(names, string(backup.snapshot.UID), string(snapshot.UID))
		var content snapshotv1.VolumeSnapshotContent
		if err := renamed(&backup.content, &content, names); err != nil {
			return err
		}
		status := content.Status
		if err := s.Create(ctx, &content); err != nil {
			return err
		}

		content.Status, snapshot.Status = status, backup.snapshot.Status.DeepCopy()
		snapshot.Status.BoundVolumeSnapshotContentName = &content.Name
		if err := errors.Join(s.Status().Update(ctx, &snapshot), s.Status().Update(ctx, &content)); err != nil {
			return err
		}
	}
	return nil
}

// renamed makes a new object of a model, with the first of each pair of texts replaced by the second.
func renamed(model, into client.Object, pairs []string) error {
	text, err := json.Marshal(model)
	if err != nil {
		return err
	}
	err = json.Unmarshal([]byte(strings.NewReplacer(pairs...).Replace(string(text))), into)
	into.SetUID("")
	into.SetResourceVersion("")
	into.SetManagedFields(nil)
	return err
}

// answerForStandbys does the simulated nodes' part, until the controller has placed every standby.
func answerForStandbys(b *testing.B, s *h.Space) {
	b.Helper()
	require.EventuallyWithT(b, func(c *assert.CollectT) {
		var all api.LocalPathReplicaList
		require.NoError(c, s.List(b.Context(), &all))
		answered := 0
		for _, r := range all.Items {
			if r.Status.ObservedGeneration == r.Generation {
				answered++
				continue
			}
			r.Status = api.ReplicaStatus{ObservedGeneration: r.Generation, Role: r.Spec.Role, Epoch: r.Spec.Epoch}
			if r.Spec.IsStandby() {
				r.Status.Instant, r.Status.Fed, r.Status.Current = new(metav1.Now()), true, true
			}
			require.NoError(c, s.Status().Update(b.Context(), &r))
		}
		require.Equal(c, 2*fleetNodes, answered)
	}, 5*h.Patience, 5*time.Second)
}

package backup

import (
	"context"
	"maps"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// NoteCheck records, on every content that names a backup, what has come of reading it just now.
func NoteCheck(ctx context.Context, c client.Client, handle Handle, isDamaged bool) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		var contents snapshotv1.VolumeSnapshotContentList
		err := c.List(ctx, &contents, client.MatchingLabels{HandleLabel: LabelFor(handle.Snapshot)})
		for _, held := range All(contents.Items) {
			if err == nil && HandleOf(&held.Backup) == handle {
				held.Damaged, held.Checked = isDamaged, metav1.NowMicro()
				err = kube.Change(ctx, c, held.Content, func() { Note(&held.Content.ObjectMeta, &held.Backup) })
			}
		}
		return err
	})
}

// NewestGood returns the wanted backup, unless one of its instant is damaged. It then returns the same volume's backup of
// the newest earlier instant at which all of those volumes have one that is not. It returns nil if there is none.
func NewestGood(all []Held, wanted *api.Backup) *api.Backup {
	volumes := map[string]bool{wanted.Volume: true}
	good, damaged := map[string]map[string]*api.Backup{}, map[string]bool{}
	for i := range all {
		b, instant := &all[i].Backup, InstantOf(all[i].Backup)
		if instant == InstantOf(*wanted) {
			volumes[b.Volume] = true
		}
		if good[instant] == nil {
			good[instant] = map[string]*api.Backup{}
		}
		good[instant][b.Volume] = b
		damaged[instant] = damaged[instant] || b.Damaged
	}
	if !damaged[InstantOf(*wanted)] {
		return wanted
	}

	for _, held := range all {
		instant := InstantOf(held.Backup)
		lacksOne := slices.ContainsFunc(slices.Collect(maps.Keys(volumes)), func(name string) bool { return good[instant][name] == nil })
		if held.Taken.Before(&wanted.Taken) && !damaged[instant] && !lacksOne {
			return good[instant][wanted.Volume]
		}
	}
	return nil
}

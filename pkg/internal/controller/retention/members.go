package retention

import (
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// cachedMembersOf returns a series as the cache shows it. The members are read-only.
func (p pruner) cachedMembersOf(ctx context.Context, key client.ObjectKey) ([]series.Member, error) {
	var snapshots snapshotv1.VolumeSnapshotList
	err := p.List(ctx, &snapshots, client.InNamespace(key.Namespace), client.MatchingLabels{series.Label: key.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	return p.membersOf(ctx, p.View, key, snapshots.Items)
}

// confirmedMembersOf returns a series as the server shows it.
func (p pruner) confirmedMembersOf(ctx context.Context, key client.ObjectKey) ([]series.Member, error) {
	var snapshots []snapshotv1.VolumeSnapshot
	collect := func(page *snapshotv1.VolumeSnapshotList) {
		for _, snapshot := range page.Items {
			snapshot.ManagedFields = nil
			snapshots = append(snapshots, snapshot)
		}
	}
	if err := kube.EachPage(ctx, p.Server, collect, client.InNamespace(key.Namespace), client.MatchingLabels{series.Label: key.Name}); err != nil {
		return nil, err
	}
	return p.membersOf(ctx, p.Server, key, snapshots)
}

func (p pruner) membersOf(ctx context.Context, reader client.Reader, key client.ObjectKey, snapshots []snapshotv1.VolumeSnapshot) ([]series.Member, error) {
	wanted := sets.New[string]()
	for _, claim := range p.AllUnboundClaims(ctx) {
		if claim.Namespace == key.Namespace {
			wanted.Insert(volumesnapshot.WantedBy(&claim))
		}
	}

	members := make([]series.Member, 0, len(snapshots))
	live := sets.New[types.UID]()
	for i := range snapshots {
		live.Insert(snapshots[i].UID)
		member := series.Of(&snapshots[i])
		member.IsWanted = wanted.Has(snapshots[i].Name)
		members = append(members, member)
	}

	kept, err := p.keptContentsOf(ctx, reader, key, live)
	if err != nil {
		return nil, err
	}
	for _, held := range backup.All(kept) {
		members = append(members, series.OfKept(held))
	}

	isHere := func(claim client.ObjectKey) bool { return claim.Namespace == key.Namespace }
	for i := range members {
		members[i].IsOrphan = !slices.ContainsFunc(p.ClaimsNaming(ctx, series.VolumeOf(members[i].Object)), isHere)
	}
	return members, nil
}

// keptContentsOf returns the contents that have outlived their VolumeSnapshots. The cache names them, since the server
// could only list those of all namespaces. One that the cache lacks is neither deleted nor counted.
func (p pruner) keptContentsOf(ctx context.Context, reader client.Reader, key client.ObjectKey, live sets.Set[types.UID]) (kept []snapshotv1.VolumeSnapshotContent, err error) {
	var cached snapshotv1.VolumeSnapshotContentList
	if err := p.List(ctx, &cached, client.MatchingLabels{series.Label: key.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	hasOutlived := func(content *snapshotv1.VolumeSnapshotContent) bool {
		ref := content.Spec.VolumeSnapshotRef
		return content.Labels[series.Label] == key.Name && ref.Namespace == key.Namespace && !live.Has(ref.UID)
	}

	for i := range cached.Items {
		if !hasOutlived(&cached.Items[i]) {
			continue
		}
		content, err := kube.Find[snapshotv1.VolumeSnapshotContent](ctx, reader, "", cached.Items[i].Name)
		if err != nil {
			return nil, err
		}
		if content != nil && hasOutlived(content) && isKept(content) {
			kept = append(kept, *content)
		}
	}
	return kept, nil
}

// isKept is also true of a content that is doomed: its policy has been changed, and it may have yet to be deleted.
func isKept(content *snapshotv1.VolumeSnapshotContent) bool {
	isRetained := content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain
	return isRetained || metav1.HasAnnotation(content.ObjectMeta, volumesnapshot.DoomedAnnotation)
}

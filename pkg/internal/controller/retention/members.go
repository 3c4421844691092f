package retention

import (
	"context"
	"errors"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// bySeriesIfKept indexes the contents that would outlive their VolumeSnapshots.
const bySeriesIfKept = "seriesIfKept"

// seriesIfKept also takes a content that is doomed: its policy has been changed, and it may have yet to be deleted.
func seriesIfKept(content *snapshotv1.VolumeSnapshotContent) []string {
	isRetained := content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain
	if !isRetained && !metav1.HasAnnotation(content.ObjectMeta, volumesnapshot.DoomedAnnotation) {
		return nil
	}
	key := client.ObjectKey{Namespace: content.Spec.VolumeSnapshotRef.Namespace, Name: content.Labels[series.Label]}
	return []string{key.String()}
}

// cachedMembersOf returns a series as the cache shows it. The members are read-only.
func (p pruner) cachedMembersOf(ctx context.Context, key client.ObjectKey) ([]series.Member, error) {
	var snapshots snapshotv1.VolumeSnapshotList
	var kept snapshotv1.VolumeSnapshotContentList
	err := errors.Join(
		p.List(ctx, &snapshots, client.InNamespace(key.Namespace), client.MatchingLabels{series.Label: key.Name}, client.UnsafeDisableDeepCopy),
		p.List(ctx, &kept, client.MatchingFields{bySeriesIfKept: key.String()}, client.UnsafeDisableDeepCopy))
	if err != nil {
		return nil, err
	}
	return p.membersOf(ctx, key.Namespace, snapshots.Items, kept.Items), nil
}

var errNamespaceEnds = errors.New("the namespace is being deleted")

// confirmedMembersOf returns a series as the server shows it. While its namespace is being deleted, each backup is
// missing until its new content is made, and what that backup protects would look outdated.
func (p pruner) confirmedMembersOf(ctx context.Context, key client.ObjectKey) ([]series.Member, error) {
	var snapshots []snapshotv1.VolumeSnapshot
	addSnapshots := func(page *snapshotv1.VolumeSnapshotList) {
		for _, snapshot := range page.Items {
			snapshot.ManagedFields = nil
			snapshots = append(snapshots, snapshot)
		}
	}
	var kept []snapshotv1.VolumeSnapshotContent
	addKept := func(page *snapshotv1.VolumeSnapshotContentList) {
		for _, content := range page.Items {
			if slices.Contains(seriesIfKept(&content), key.String()) {
				kept = append(kept, content)
			}
		}
	}

	// The deletion may end, or begin, during the reading.
	ofSeries := client.MatchingLabels{series.Label: key.Name}
	err := errors.Join(
		p.checkNotEnding(ctx, key.Namespace),
		kube.EachPage(ctx, p.Server, addSnapshots, ofSeries, client.InNamespace(key.Namespace)),
		kube.EachPage(ctx, p.Server, addKept, ofSeries),
		p.checkNotEnding(ctx, key.Namespace))
	if err != nil {
		return nil, err
	}
	return p.membersOf(ctx, key.Namespace, snapshots, kept), nil
}

func (p pruner) checkNotEnding(ctx context.Context, name string) error {
	namespace, err := kube.Find[corev1.Namespace](ctx, p.Server, "", name)
	if namespace != nil && namespace.DeletionTimestamp != nil {
		return errNamespaceEnds
	}
	return err
}

func (p pruner) membersOf(ctx context.Context, namespace string, snapshots []snapshotv1.VolumeSnapshot, kept []snapshotv1.VolumeSnapshotContent) []series.Member {
	wanted := sets.New[string]()
	for _, claim := range p.AllUnboundClaims(ctx) {
		if claim.Namespace == namespace {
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

	hasSnapshot := func(content snapshotv1.VolumeSnapshotContent) bool {
		return live.Has(content.Spec.VolumeSnapshotRef.UID)
	}
	for _, held := range backup.All(slices.DeleteFunc(kept, hasSnapshot)) {
		members = append(members, series.OfKept(held))
	}

	isHere := func(claim client.ObjectKey) bool { return claim.Namespace == namespace }
	for i := range members {
		members[i].IsOrphan = !slices.ContainsFunc(p.ClaimsNaming(ctx, series.VolumeOf(members[i].Object)), isHere)
	}
	return members
}

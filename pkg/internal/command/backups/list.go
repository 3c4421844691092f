package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Row is one backup in a listing. Sizes are in bytes, and nil until it is ready.
type Row struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Claim     string `json:"claim"`
	Store     string `json:"store"`
	State     string `json:"state"`
	// Taken is the instant that it shows, or until it is ready when it was asked for.
	Taken time.Time `json:"taken"`
	// Passed is when it was last read back whole.
	Passed   *time.Time `json:"passed,omitempty"`
	Size     *int64     `json:"size,omitempty"`
	Data     *int64     `json:"data,omitempty"`
	Uploaded *int64     `json:"uploaded,omitempty"`
	Handle   string     `json:"handle,omitempty"`
	ResticID string     `json:"resticID,omitempty"`
	Message  string     `json:"message,omitempty"`
}

func rowOf(b api.Backup) Row {
	row := Row{
		Namespace: b.Claim.Namespace, Name: b.Name, Claim: b.Claim.Name, Store: b.Store, State: "Ready", Taken: b.Taken.Time,
		Size: &b.Size, Data: &b.Used, Uploaded: &b.Uploaded, Handle: backup.HandleOf(&b).String(), ResticID: b.ID, Message: b.Torn,
	}
	if !b.Checked.IsZero() && !b.Damaged {
		row.Passed = &b.Checked.Time
	}
	if b.Torn != "" {
		row.State = "Torn"
	}
	if b.Damaged {
		row.State, row.Message = "Damaged", "it could not be read whole"
	}
	return row
}

func sortRows(rows []Row) []Row {
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim), a.Taken.Compare(b.Taken))
	})
	return rows
}

// InCluster lists the VolumeSnapshots that are backups, and the backups that have outlived theirs.
// With no right to read the classes, it has only those that are ready.
func (c Command) InCluster(ctx context.Context, namespace string) (rows []Row, err error) {
	var snapshots snapshotv1.VolumeSnapshotList
	var classes snapshotv1.VolumeSnapshotClassList
	if err := c.List(ctx, &snapshots, client.InNamespace(namespace)); err != nil {
		return nil, cmp.Or(volumesnapshot.CheckAPI(ctx, c, namespace), err)
	}
	if err := c.List(ctx, &classes); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}

	classesByName := inventory.ByName(classes.Items)
	for i := range snapshots.Items {
		snapshot := &snapshots.Items[i]
		news := volumesnapshot.NewsOf(snapshot)
		row := Row{
			Claim: ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""), Taken: snapshot.CreationTimestamp.Time,
			Store: backup.StoreOf(classesByName[ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, "")]),
			State: cmp.Or(string(news.Phase), "Pending"), Message: news.Message,
		}
		if b := backup.ShownOn(snapshot); b != nil {
			row = rowOf(*b)
		}
		if snapshot.DeletionTimestamp != nil {
			row.State = inventory.Deleting
		}
		row.Namespace, row.Name = snapshot.Namespace, snapshot.Name
		if row.Store != "" {
			rows = append(rows, row)
		}
	}

	kept, err := c.kept(ctx)
	for _, held := range kept {
		row := rowOf(held.Backup)
		row.Namespace, row.Name = held.Content.Spec.VolumeSnapshotRef.Namespace, keptName(held)
		if row.State == "Ready" {
			row.State, row.Message = "Kept", "its VolumeSnapshot is gone: localpath restore brings it back, and localpath backups forget deletes it"
		}
		if namespace == "" || namespace == row.Namespace {
			rows = append(rows, row)
		}
	}
	return sortRows(rows), err
}

// kept returns the backups that have a content but no VolumeSnapshot. A user who may not read contents sees none.
func (c Command) kept(ctx context.Context) ([]backup.Held, error) {
	var contents snapshotv1.VolumeSnapshotContentList
	var snapshots snapshotv1.VolumeSnapshotList
	err := cmp.Or(c.List(ctx, &contents), c.List(ctx, &snapshots))
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	live := map[types.UID]bool{}
	for _, snapshot := range snapshots.Items {
		live[snapshot.UID] = true
	}
	kept := slices.DeleteFunc(backup.All(contents.Items), func(held backup.Held) bool {
		return live[held.Content.Spec.VolumeSnapshotRef.UID] || (c.Tenant != nil && !c.Tenant.OwnsBackup(held))
	})
	return slices.CompactFunc(kept, func(a, b backup.Held) bool { return a.Snapshot == b.Snapshot }), err
}

// keptName is that of the VolumeSnapshot that a backup was taken under. A member of a VolumeGroupSnapshot had none then.
func keptName(held backup.Held) string { return cmp.Or(held.Name, held.Content.Name) }

// Selection narrows a listing.
type Selection struct {
	Store string
	// Namespace is "" for all.
	Namespace string
	// Before is zero for any time.
	Before time.Time
}

func (c Command) read(ctx context.Context, s Selection) (api.StoreTaskStatus, error) {
	if c.Tenant != nil {
		return c.readKnown(ctx, s)
	}
	spec := api.StoreTaskSpec{Store: s.Store, Action: api.StoreList, Namespace: s.Namespace}
	if !s.Before.IsZero() {
		spec.Before = new(metav1.NewTime(s.Before))
	}
	status, err := c.run(ctx, spec)
	if err == nil && status.Reason == api.ReasonStoreNew {
		return status, fmt.Errorf("%w: if backups were made, correct RESTIC_REPOSITORY to what it was then", backup.FailureOf(status))
	}
	return status, cmp.Or(err, backup.FailureOf(status))
}

// readKnown stands in for the store, in which a namespace of the same name may be another cluster's, or an earlier one.
func (c Command) readKnown(ctx context.Context, s Selection) (status api.StoreTaskStatus, err error) {
	var contents snapshotv1.VolumeSnapshotContentList
	if err := c.List(ctx, &contents); err != nil {
		return status, err
	}
	for _, held := range backup.All(contents.Items) {
		isInTime := s.Before.IsZero() || held.Taken.Time.Before(s.Before)
		if c.Tenant.OwnsBackup(held) && held.Store == s.Store && isInTime {
			status.Backups = append(status.Backups, held.Backup)
		}
	}
	status.Backups = slices.CompactFunc(status.Backups, func(a, b api.Backup) bool { return a.Snapshot == b.Snapshot })
	if len(status.Backups) == 0 {
		return status, fmt.Errorf("the cluster knows no such backup of namespace %[1]s in store %[2]s: see localpath backups -n %[1]s. "+
			"Only the cluster's admin can restore one from before the namespace was made", s.Namespace, s.Store)
	}
	return status, nil
}

// InStore lists what a store holds. With an error, the rows are those that could be read.
func (c Command) InStore(ctx context.Context, s Selection) (rows []Row, err error) {
	status, err := c.read(ctx, s)
	for _, b := range status.Backups {
		rows = append(rows, rowOf(b))
	}
	if status.More > 0 {
		c.Say("%d older backups are not shown: give -n, or --before", status.More)
	}
	return sortRows(rows), errors.Join(err, backup.ExplainUnreadable(status.Unreadable))
}

// ListStore has a node list a namespace's backups in a store, and returns its answer, which may be a failure.
func (c Command) ListStore(ctx context.Context, store, namespace string) (api.StoreTaskStatus, error) {
	return c.run(ctx, api.StoreTaskSpec{Store: store, Action: api.StoreList, Namespace: namespace})
}

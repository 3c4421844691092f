package release

import (
	"context"
	"errors"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
)

// StoreLister returns a node's list of a namespace's backups in one store, or heal.ErrWaiting until there is one.
type StoreLister func(ctx context.Context, store, namespace string) (api.StoreTaskStatus, error)

// recallBackups gives a content to each backup of a namespace's volumes that only its store lists.
func (r Release) recallBackups(ctx context.Context, healer *heal.Healer, namespace string) error {
	found, err := r.inAllStores(ctx, namespace)
	if len(found) == 0 {
		return err
	}
	var contents snapshotv1.VolumeSnapshotContentList
	var pvs corev1.PersistentVolumeList
	if err := errors.Join(r.List(ctx, &contents), r.List(ctx, &pvs)); err != nil {
		return err
	}

	known := backup.All(contents.Items)
	for _, b := range found {
		isKnown := slices.ContainsFunc(known, func(held backup.Held) bool { return held.Snapshot == b.Snapshot })
		isOfVolume := slices.ContainsFunc(pvs.Items, func(pv corev1.PersistentVolume) bool { return backup.IsOf(b, &pv) })
		if isKnown || !isOfVolume {
			continue
		}
		kept := backup.KeptContent(&b, namespace)
		if r.DryRun {
			healer.Found = append(healer.Found, *kept)
		} else if err := client.IgnoreAlreadyExists(r.Create(ctx, kept)); err != nil {
			return err
		}
	}
	return nil
}

// inAllStores returns a namespace's backups from each store that a class names.
func (r Release) inAllStores(ctx context.Context, namespace string) (found []api.Backup, err error) {
	var classes snapshotv1.VolumeSnapshotClassList
	if err := r.List(ctx, &classes); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	stores := map[string]bool{}
	for i := range classes.Items {
		store := backup.StoreOf(&classes.Items[i])
		if store == "" || stores[store] {
			continue
		}
		stores[store] = true

		status, err := r.ListStore(ctx, store, namespace)
		switch {
		case errors.Is(err, heal.ErrWaiting):
			return nil, err
		case status.Reason == api.ReasonStoreNew:
			continue
		case err == nil:
			err = errors.Join(backup.FailureOf(status), backup.ExplainUnreadable(status.Unreadable))
		}
		if err != nil {
			return nil, kube.Refuse("it cannot be told whether the claims of namespace %s have backups: %w\nMend that; or, to start empty, give --empty", namespace, err)
		}
		found = append(found, status.Backups...)
	}
	return found, nil
}

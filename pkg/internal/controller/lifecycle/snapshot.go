package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Content is what matters of a VolumeSnapshotContent that names a snapshot's handle.
type Content struct {
	// Released means that the content is being deleted, and the snapshot-controller is done with it.
	Released bool
	// Deletes means that its deletion policy is Delete.
	Deletes     bool
	Incarnation string
	// Stored means that it stands for a backup that is in its store, and so needs the local copy no more.
	Stored bool
}

// KeepSnapshot writes a snapshot's stage and order. It calls fresh, which must read the API server, before any new order.
func KeepSnapshot(ctx context.Context, view *cluster.View, object *api.LocalPathSnapshot, contents []Content, fresh func() ([]Content, error)) error {
	order := snapshotOrder(object, contents)
	if order != noOrder && order != ptr.Deref(object.Spec.Order, noOrder) {
		confirmed, err := fresh()
		if err != nil {
			return err
		}
		order = snapshotOrder(object, confirmed)
	}

	return kube.Change(ctx, view, object, func() {
		spec := &object.Spec
		spec.NodeName = cmp.Or(view.NodeNameOf(ctx, kube.NodeIDOf(object)), spec.NodeName)

		if order != noOrder {
			spec.Order = &order
			return
		}

		spec.Order = nil
		if object.Status.Phase == api.PhaseReady {
			spec.Stage = api.StageBound
			spec.PoolUUID = object.Status.PoolUUID
		}
	})
}

// snapshotOrder orders a snapshot deleted only when no content wants it any more, and one of them says Delete.
func snapshotOrder(object *api.LocalPathSnapshot, contents []Content) api.Order {
	if slices.ContainsFunc(contents, func(content Content) bool { return !content.Released && !content.Stored }) {
		return noOrder
	}

	given := ptr.Deref(object.Spec.Order, noOrder)
	lacksIncarnation := given.Action == api.ActionDelete && given.Incarnation == "" && len(contents) > 0
	if given != noOrder && !lacksIncarnation {
		return given
	}

	if object.Spec.Stage == api.StageRequested {
		return api.Order{Action: api.ActionAbandon}
	}

	for _, content := range contents {
		// A deletion policy is about a backup, and not about its local copy.
		if content.Deletes || object.Spec.Backup != nil {
			return api.Order{Action: api.ActionDelete, Incarnation: cmp.Or(content.Incarnation, object.Status.Incarnation)}
		}
	}
	return noOrder
}

package kube

import (
	"errors"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ReasonOf names an error of the store's as an object's status does.
func ReasonOf(err error) api.Reason {
	for _, known := range []struct {
		kind   error
		reason api.Reason
	}{
		{volume.ErrStoreNew, api.ReasonStoreNew},
		{volume.ErrStore, api.ReasonStoreUnusable},
		{volume.ErrBadBackup, api.ReasonBackupDamaged},
		{volume.ErrBroken, api.ReasonPeerUnreachable},
		{volume.ErrMoved, api.ReasonMoved},
		{volume.ErrOffline, api.ReasonPoolOffline},
		{volume.ErrDamaged, api.ReasonDamaged},
		{volume.ErrDataLost, api.ReasonDataMissing},
		{volume.ErrNotFound, api.ReasonDataMissing},
		{volume.ErrNoRoom, api.ReasonNoRoom},
		{volume.ErrTooSmall, api.ReasonTooSmall},
		{volume.ErrInvalid, api.ReasonInvalid},
		{volume.ErrOutOfRange, api.ReasonInvalid},
		{volume.ErrNotAtomic, api.ReasonNotAtomic},
		{volume.ErrUnsupported, api.ReasonUnsupported},
		{volume.ErrExists, api.ReasonMismatch},
		{volume.ErrInUse, api.ReasonInUse},
	} {
		if errors.Is(err, known.kind) {
			return known.reason
		}
	}
	return api.ReasonFailed
}

// MayPass reports whether a node's refusal may be lifted without the request being changed, so that asking again makes sense.
// It is volume.OutlookOf for a reason, and also counts on room coming free and on nodes being upgraded.
func MayPass(reason api.Reason) bool {
	return slices.Contains([]api.Reason{
		api.ReasonNoRoom, api.ReasonNodeTooOld, api.ReasonInUse,
		api.ReasonPoolOffline, api.ReasonPeerUnreachable, api.ReasonStoreUnusable, api.ReasonStoreNew,
	}, reason)
}

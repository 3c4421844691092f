package convert

import (
	"errors"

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

package driver

import (
	"context"
	"errors"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (s *server) healthOf(id string) (*csi.VolumeHealth, error) {
	health := &csi.VolumeHealth{VolumeId: id}
	report := func(kind csi.VolumeHealthErrorType, reason, message string) (*csi.VolumeHealth, error) {
		health.HealthStatuses = []*csi.VolumeHealth_VolumeHealthEntry{{Status: kind, Reason: reason, Message: message}}
		return health, nil
	}

	info, err := s.get(id, false)
	switch {
	case errors.Is(err, volume.ErrOffline):
		return report(csi.VolumeHealthErrorType_INACCESSIBLE, "PoolOffline", err.Error())
	case errors.Is(err, volume.ErrDamaged):
		return report(csi.VolumeHealthErrorType_INACCESSIBLE, "RecordDamaged", err.Error())
	case errors.Is(err, volume.ErrDataLost):
		return report(csi.VolumeHealthErrorType_DATA_LOSS, "DataMissing", err.Error())
	case err != nil:
		return nil, err
	case info.OverSize():
		return report(csi.VolumeHealthErrorType_DEGRADED, "OverSize", info.OverSizeMessage())
	}
	return health, nil
}

func (s *server) ControllerGetVolumeHealth(_ context.Context, request *csi.ControllerGetVolumeHealthRequest) (*csi.ControllerGetVolumeHealthResponse, error) {
	health, err := s.healthOf(request.GetVolumeId())
	return &csi.ControllerGetVolumeHealthResponse{VolumeHealth: health}, err
}

func (s *server) NodeGetVolumeHealth(_ context.Context, request *csi.NodeGetVolumeHealthRequest) (*csi.NodeGetVolumeHealthResponse, error) {
	health, err := s.healthOf(request.GetVolumeId())
	return &csi.NodeGetVolumeHealthResponse{VolumeHealth: health}, err
}

func (s *server) NodeGetStorageHealth(context.Context, *csi.NodeGetStorageHealthRequest) (*csi.NodeGetStorageHealthResponse, error) {
	var problems []string
	for _, pool := range s.Store.Pools() {
		if pool.Offline != nil {
			problems = append(problems, pool.Offline.Error())
		}
	}
	if len(problems) == 0 {
		return &csi.NodeGetStorageHealthResponse{}, nil
	}

	// CSI forbids two entries with the same status and reason, so one speaks for all the pools.
	entry := &csi.NodeGetStorageHealthResponse_StorageBackendHealth{
		Status:  csi.StorageHealthErrorType_STORAGE_DEGRADED,
		Reason:  "PoolOffline",
		Message: strings.Join(problems, "; "),
	}
	return &csi.NodeGetStorageHealthResponse{
		BackendHealth: []*csi.NodeGetStorageHealthResponse_StorageBackendHealth{entry},
	}, nil
}

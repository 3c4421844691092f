package driver

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (*server) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	response := &csi.NodeGetCapabilitiesResponse{}
	for _, kind := range []csi.NodeServiceCapability_RPC_Type{
		csi.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		csi.NodeServiceCapability_RPC_EXPAND_VOLUME,
		csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
		csi.NodeServiceCapability_RPC_GET_VOLUME_HEALTH,
		csi.NodeServiceCapability_RPC_GET_STORAGE_HEALTH,
	} {
		response.Capabilities = append(response.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: kind}},
		})
	}
	return response, nil
}

func (s *server) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: s.NodeID, AccessibleTopology: s.topology()}, s.Cluster.Serving()
}

func (s *server) NodePublishVolume(ctx context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	target, targetErr := parseTarget(request.GetTargetPath())
	wanted, accessErr := parseCapability(request.GetVolumeCapability())
	if err := cmp.Or(required("the volume id", request.GetVolumeId()), targetErr, accessErr, s.Cluster.Serving()); err != nil {
		return nil, err
	}
	if err := checkReadOnly(wanted.options, request.GetReadonly(), mount.EnforcesReadOnly); err != nil {
		return nil, err
	}
	wanted.options.ReadOnly = wanted.options.ReadOnly || request.GetReadonly()
	values := request.GetVolumeContext()
	pod := volume.ParsePod(values)
	publish := store.PublishRequest{
		Target: target, Options: wanted.options, Block: wanted.block, SingleWriter: wanted.singleWriter, PodUID: pod.UID,
		Variables: func() (subpath.LookUp, error) { return s.Cluster.Variables(ctx, pod, target) },
	}
	if volume.IsInline(values) {
		inline, err := volume.ParseInlineAttributes(values)
		if err != nil {
			return nil, err
		}
		publish.SubPath = inline.SubPath
		return &csi.NodePublishVolumeResponse{}, s.Store.PublishInline(ctx, request.GetVolumeId(), inline.Size, publish)
	}
	var err error
	if publish.Attributes, err = volume.ParseAttributes(values); err != nil {
		return nil, err
	}
	_, statErr := os.Lstat(target)
	err = s.Store.Publish(ctx, volume.ID(request.GetVolumeId()), publish)
	if err != nil && statErr == nil && isLoss(err) {
		// The target is from before a reboot. After a final error kubelet would forget the volume, and could never end the pod.
		err = status.Error(codes.Unavailable, err.Error())
	}
	return &csi.NodePublishVolumeResponse{}, err
}

func isLoss(err error) bool {
	return errors.Is(err, volume.ErrNotFound) || errors.Is(err, volume.ErrDataLost) || errors.Is(err, volume.ErrDamaged)
}

// checkReadOnly refuses a read-only volume that nothing would keep so. Where the driver cannot, the container runtime
// does, but only if the pod itself asks.
func checkReadOnly(options volume.MountOptions, podAsks, driverEnforces bool) error {
	if !options.ReadOnly || podAsks || driverEnforces {
		return nil
	}
	return volume.Errorf(volume.ErrInvalid, "the volume is to be read-only, but on Windows only the pod can make it so: "+
		"set readOnly: true beside the pod's claimName, or remove ro from the PV's mountOptions")
}

func (s *server) NodeUnpublishVolume(ctx context.Context, request *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	target, err := parseTarget(request.GetTargetPath())
	if err := cmp.Or(required("the volume id", request.GetVolumeId()), err); err != nil {
		return nil, err
	}
	// IDFor maps the id that kubelet gives an inline volume as PublishInline does, and leaves a handle of ours as it is.
	return &csi.NodeUnpublishVolumeResponse{}, s.Store.Unpublish(ctx, volume.IDFor(request.GetVolumeId()), target)
}

// parseVolumePath reads the id and path of a call on a published volume. A path that is no target has no volume.
func parseVolumePath(id, path string) (volume.ID, string, error) {
	if err := cmp.Or(required("the volume id", id), required("the volume path", path)); err != nil {
		return "", "", err
	}
	if target, err := parseTarget(path); err == nil {
		path = target
	}
	return volume.IDFor(id), path, nil
}

func (s *server) NodeGetVolumeStats(_ context.Context, request *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	id, target, err := parseVolumePath(request.GetVolumeId(), request.GetVolumePath())
	if err != nil {
		return nil, err
	}
	stats, err := s.Store.Stats(id, publishedPath(target))
	usage := []*csi.VolumeUsage{{Unit: csi.VolumeUsage_BYTES, Total: stats.Total, Used: stats.Used, Available: stats.Available}}
	// Block volumes, btrfs and NTFS have no number of inodes, and "none are free" would raise the usual alert.
	if stats.Inodes > 0 {
		usage = append(usage, &csi.VolumeUsage{Unit: csi.VolumeUsage_INODES, Total: stats.Inodes, Used: stats.InodesUsed, Available: stats.InodesAvailable})
	}
	return &csi.NodeGetVolumeStatsResponse{Usage: usage}, err
}

func (s *server) NodeExpandVolume(ctx context.Context, request *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	id, _, err := parseVolumePath(request.GetVolumeId(), request.GetVolumePath())
	if err != nil {
		return nil, err
	}
	info, err := s.grow(ctx, string(id), request.GetCapacityRange())
	if errors.Is(err, volume.ErrNoRoom) {
		// Someone raised the PV's capacity by hand. Any other code would keep the pod from starting.
		err = volume.Errorf(volume.ErrDeferred, "%s", err.Error())
	}
	return &csi.NodeExpandVolumeResponse{CapacityBytes: info.Size}, err
}

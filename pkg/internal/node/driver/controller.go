package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (*server) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	kinds := []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
		csi.ControllerServiceCapability_RPC_GET_CAPACITY,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
		csi.ControllerServiceCapability_RPC_GET_VOLUME_HEALTH,
	}
	if store.HasImages {
		kinds = append(kinds,
			csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
			csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
			csi.ControllerServiceCapability_RPC_GET_SNAPSHOT,
			csi.ControllerServiceCapability_RPC_CLONE_VOLUME)
	}
	response := &csi.ControllerGetCapabilitiesResponse{}
	for _, kind := range kinds {
		response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: kind}},
		})
	}
	return response, nil
}

func (s *server) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	spec, specErr := parseSpec(request.GetName(), request.GetParameters(), request.GetVolumeCapabilities())
	var rangeErr, sourceErr error
	spec.Size, spec.MaxSize, rangeErr = parseRange(request.GetCapacityRange())
	spec.Source, sourceErr = parseSource(request.GetVolumeContentSource())
	if err := cmp.Or(required("the name", request.GetName()), specErr, rangeErr, sourceErr, s.checkCreate(request)); err != nil {
		return nil, err
	}

	var info store.Info
	err := s.untilCopied(ctx, store.Ref{ID: spec.ID()}, func() (err error) {
		info, err = s.Store.Create(ctx, spec)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeResponse{Volume: s.volumeOf(info)}, nil
}

func (s *server) checkCreate(request *csi.CreateVolumeRequest) error {
	requisite := request.GetAccessibilityRequirements().GetRequisite()
	switch {
	case len(request.GetVolumeCapabilities()) == 0:
		return required("the list of volume capabilities", "")
	case len(request.GetMutableParameters()) > 0:
		return volume.Errorf(volume.ErrInvalid, "there are no mutable parameters: remove them")
	case len(requisite) > 0 && !slices.ContainsFunc(requisite, s.isHere):
		return volume.Errorf(volume.ErrNoRoom, "the volume must lie in %v, but this node is %s=%s", requisite, s.TopologyKey, s.NodeID)
	}
	return nil
}

func (s *server) isHere(topology *csi.Topology) bool {
	id, named := topology.GetSegments()[s.TopologyKey]
	return !named || id == s.NodeID
}

// untilCopied repeats a call that starts a copy. If the caller gives up, the copy goes on for its next call.
func (s *server) untilCopied(ctx context.Context, ref store.Ref, call func() error) error {
	for {
		if err := call(); !errors.Is(err, volume.ErrBusy) {
			return err
		}
		if err := s.Store.Wait(ctx, ref); err != nil {
			return err
		}
	}
}

func (s *server) volumeOf(info store.Info) *csi.Volume {
	described := &csi.Volume{
		VolumeId: string(info.ID), CapacityBytes: info.Size, AccessibleTopology: []*csi.Topology{s.topology()},
		VolumeContext: volume.Attributes{SubPath: info.Recipe.SubPath, PoolUUID: info.PoolUUID, Incarnation: info.Incarnation}.Map(),
	}
	if id := string(info.Source.Volume); id != "" {
		described.ContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: id}}}
	}
	if id := string(info.Source.Snapshot); id != "" {
		described.ContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: id}}}
	}
	return described
}

func (s *server) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	if err := required("the volume id", request.GetVolumeId()); err != nil {
		return nil, err
	}
	return &csi.DeleteVolumeResponse{}, s.Store.Delete(ctx, store.Ref{ID: volume.ID(request.GetVolumeId())}, store.Order{})
}

func (s *server) ValidateVolumeCapabilities(_ context.Context, request *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if len(request.GetVolumeCapabilities()) == 0 {
		return nil, required("the list of volume capabilities", "")
	}
	info, err := s.get(request.GetVolumeId(), false)
	if err != nil {
		return nil, err
	}
	spec, err := parseSpec("", request.GetParameters(), request.GetVolumeCapabilities())
	isBlock := info.Kind == volume.Block
	if err == nil && spec.Block != isBlock {
		err = errors.New("the volume has mode " + volume.ModeName(isBlock) + ", but " + volume.ModeName(spec.Block) + " is asked")
	}
	if err != nil {
		return &csi.ValidateVolumeCapabilitiesResponse{Message: err.Error()}, nil //nolint:nilerr // CSI wants a refusal as a message.
	}
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
		VolumeContext: request.GetVolumeContext(), VolumeCapabilities: request.GetVolumeCapabilities(), Parameters: request.GetParameters(),
	}}, nil
}

func (s *server) get(id string, snapshot bool) (store.Info, error) {
	if err := required("the id", id); err != nil {
		return store.Info{}, err
	}
	return s.Store.Get(store.Ref{ID: volume.ID(id), Snapshot: snapshot}, "")
}

func (s *server) ListVolumes(_ context.Context, request *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	infos, next, err := page(s.Store.List(false), request.GetStartingToken(), request.GetMaxEntries())
	response := &csi.ListVolumesResponse{NextToken: next}
	for _, info := range infos {
		response.Entries = append(response.Entries, &csi.ListVolumesResponse_Entry{Volume: s.volumeOf(info)})
	}
	return response, err
}

func (s *server) GetCapacity(_ context.Context, request *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	spec, err := parseSpec("", request.GetParameters(), request.GetVolumeCapabilities())
	if err != nil {
		return nil, err
	}
	var offers []volume.Offer
	for _, pool := range s.Store.Pools() {
		if pool.Schedulable && s.isHere(request.GetAccessibleTopology()) && (store.HasImages || spec.Kind() == volume.Directory) {
			offers = append(offers, volume.Offer{Pool: pool.Name, Disk: pool.Disk, Room: pool.Room})
		}
	}
	total, largest := volume.Capacity(spec, offers)
	return &csi.GetCapacityResponse{AvailableCapacity: total, MaximumVolumeSize: wrapperspb.Int64(largest)}, nil
}

func (s *server) ControllerExpandVolume(ctx context.Context, request *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	if request.GetCapacityRange() == nil {
		return nil, required("the capacity range", "")
	}
	info, err := s.grow(ctx, request.GetVolumeId(), request.GetCapacityRange())
	switch {
	case errors.Is(err, volume.ErrNoRoom):
		// CSI gives this call no code for a full disk but that of a size that is not allowed.
		return nil, volume.Errorf(volume.ErrOutOfRange, "%s", err.Error())
	case err != nil && !errors.Is(err, volume.ErrDeferred):
		return nil, err
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: info.Size, NodeExpansionRequired: info.Growing}, nil
}

func (s *server) grow(ctx context.Context, id string, wanted *csi.CapacityRange) (store.Info, error) {
	_, _, err := parseRange(wanted)
	if err := cmp.Or(required("the volume id", id), err); err != nil {
		return store.Info{}, err
	}
	return s.Store.Grow(ctx, volume.ID(id), wanted.GetRequiredBytes())
}

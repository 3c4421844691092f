package driver

import (
	"cmp"
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (*server) GroupControllerGetCapabilities(
	context.Context, *csi.GroupControllerGetCapabilitiesRequest,
) (*csi.GroupControllerGetCapabilitiesResponse, error) {
	rpc := &csi.GroupControllerServiceCapability_RPC{Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT}
	capability := &csi.GroupControllerServiceCapability{Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: rpc}}
	return &csi.GroupControllerGetCapabilitiesResponse{Capabilities: []*csi.GroupControllerServiceCapability{capability}}, nil
}

func (s *server) CreateVolumeGroupSnapshot(
	ctx context.Context, request *csi.CreateVolumeGroupSnapshotRequest,
) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	sources := request.GetSourceVolumeIds()
	_, err := parseSnapshotClass(request.GetParameters())
	if err := cmp.Or(required("the name", request.GetName()), required("the list of source volume ids", cmp.Or(sources...)), err); err != nil {
		return nil, err
	}

	// CSI has no way to say that a group is torn, and demands that such a one fail.
	spec := store.SnapshotSpec{Group: volume.IDFor(request.GetName())}
	for _, source := range sources {
		spec.Members = append(spec.Members, store.SnapshotMember{Name: volume.MemberName(spec.Group, source), Source: volume.ID(source)})
	}
	infos, err := s.snapshot(ctx, spec)
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: groupOf(infos)}, nil
}

func groupOf(members []store.Info) *csi.VolumeGroupSnapshot {
	group := &csi.VolumeGroupSnapshot{
		GroupSnapshotId: string(members[0].Group), CreationTime: timestamppb.New(members[0].Created), ReadyToUse: true,
	}
	for _, member := range members {
		snapshot := snapshotOf(member)
		group.Snapshots = append(group.Snapshots, snapshot)
		group.ReadyToUse = group.GetReadyToUse() && snapshot.GetReadyToUse()
	}
	return group
}

func (s *server) GetVolumeGroupSnapshot(
	_ context.Context, request *csi.GetVolumeGroupSnapshotRequest,
) (*csi.GetVolumeGroupSnapshotResponse, error) {
	group := volume.ID(request.GetGroupSnapshotId())
	if err := required("the group snapshot id", string(group)); err != nil {
		return nil, err
	}

	members := slices.DeleteFunc(s.Store.List(true), func(info store.Info) bool { return info.Group != group })
	if len(members) == 0 || len(members) < members[0].GroupSize {
		return nil, volume.Errorf(volume.ErrNotFound, "this node has no whole group %s", group)
	}

	var ids []string
	for _, member := range members {
		ids = append(ids, string(member.ID))
	}
	asked := slices.Sorted(slices.Values(request.GetSnapshotIds()))
	if len(asked) > 0 && !slices.Equal(asked, ids) {
		return nil, volume.Errorf(volume.ErrInvalid, "group %s has the snapshots %v, but %v are named", group, ids, asked)
	}
	return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: groupOf(members)}, nil
}

func (s *server) DeleteVolumeGroupSnapshot(
	ctx context.Context, request *csi.DeleteVolumeGroupSnapshotRequest,
) (*csi.DeleteVolumeGroupSnapshotResponse, error) {
	if err := required("the group snapshot id", request.GetGroupSnapshotId()); err != nil {
		return nil, err
	}

	var snapshots []volume.ID
	for _, id := range request.GetSnapshotIds() {
		snapshots = append(snapshots, volume.ID(id))
	}
	return &csi.DeleteVolumeGroupSnapshotResponse{}, s.Store.DeleteGroup(ctx, volume.ID(request.GetGroupSnapshotId()), snapshots)
}

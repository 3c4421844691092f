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

func (s *server) CreateSnapshot(ctx context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	requireAtomic, err := parseSnapshotClass(request.GetParameters())
	if err := cmp.Or(required("the name", request.GetName()), required("the source volume id", request.GetSourceVolumeId()), err); err != nil {
		return nil, err
	}

	member := store.SnapshotMember{Name: request.GetName(), Source: volume.ID(request.GetSourceVolumeId())}
	infos, err := s.snapshot(ctx, store.SnapshotSpec{Members: []store.SnapshotMember{member}, AllowTorn: !requireAtomic})
	if err != nil {
		return nil, err
	}
	return &csi.CreateSnapshotResponse{Snapshot: snapshotOf(infos[0])}, nil
}

func (s *server) snapshot(ctx context.Context, spec store.SnapshotSpec) (infos []store.Info, err error) {
	err = s.untilCopied(ctx, spec.Members[0].Ref(), func() (err error) {
		infos, err = s.Store.Snapshot(ctx, spec)
		return err
	})
	return infos, err
}

func snapshotOf(info store.Info) *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId: string(info.ID), SourceVolumeId: string(info.Source.Volume), SizeBytes: info.Size,
		CreationTime: timestamppb.New(info.Created), ReadyToUse: info.Problem == nil, GroupSnapshotId: string(info.Group),
	}
}

func (s *server) DeleteSnapshot(ctx context.Context, request *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	if err := required("the snapshot id", request.GetSnapshotId()); err != nil {
		return nil, err
	}

	ref := store.Ref{ID: volume.ID(request.GetSnapshotId()), Snapshot: true}
	for _, info := range s.Store.Select(func(other store.Ref) bool { return other == ref }) {
		if info.Group != "" {
			return nil, volume.Errorf(volume.ErrInvalid, "%s is of group %s: delete the group", ref, info.Group)
		}
	}
	return &csi.DeleteSnapshotResponse{}, s.Store.Delete(ctx, ref, store.Order{})
}

func (s *server) GetSnapshot(_ context.Context, request *csi.GetSnapshotRequest) (*csi.GetSnapshotResponse, error) {
	info, err := s.get(request.GetSnapshotId(), true)
	if err != nil {
		return nil, err
	}
	return &csi.GetSnapshotResponse{Snapshot: snapshotOf(info)}, nil
}

func (s *server) ListSnapshots(_ context.Context, request *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	differs := func(asked string, has volume.ID) bool { return asked != "" && asked != string(has) }
	matching := slices.DeleteFunc(s.Store.List(true), func(info store.Info) bool {
		return differs(request.GetSnapshotId(), info.ID) || differs(request.GetSourceVolumeId(), info.Source.Volume)
	})
	infos, next, err := page(matching, request.GetStartingToken(), request.GetMaxEntries())
	response := &csi.ListSnapshotsResponse{NextToken: next}
	for _, info := range infos {
		response.Entries = append(response.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: snapshotOf(info)})
	}
	return response, err
}

func parseSnapshotClass(values map[string]string) (requireAtomic bool, err error) {
	parsed, err := volume.ParseSnapshotParameters(values)
	if err == nil && parsed.Store != "" {
		err = volume.Errorf(volume.ErrInvalid, "store %q is a Secret, which only Kubernetes has: leave the parameter out over plain CSI", parsed.Store)
	}
	return parsed.RequireAtomic, err
}

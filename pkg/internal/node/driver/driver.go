// Package driver serves CSI. Its handlers only validate, convert and call the store.
package driver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Cluster is what the driver needs of Kubernetes.
type Cluster interface {
	// Serving returns why this node may not publish, or nil.
	Serving() error
	// Variables returns what a subPathExpr may use, for the pod's volume at the target.
	Variables(ctx context.Context, pod volume.Pod, target string) (subpath.LookUp, error)
}

// Options configure the driver.
type Options struct {
	Store   *store.Store
	Cluster Cluster
	NodeID  string
	// TopologyKey is the label under which NodeID is published.
	TopologyKey string
	Version     string
	// Observe is told of every finished call.
	Observe func(method, code string, took time.Duration)
	Log     *slog.Logger
}

// server is all four of CSI's services.
type server struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedGroupControllerServer
	csi.UnimplementedNodeServer
	Options
}

// Serve answers CSI calls until the context ends, and lets the running ones finish.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	s := &server{Options: options}
	rpc := grpc.NewServer(grpc.UnaryInterceptor(s.intercept))
	csi.RegisterIdentityServer(rpc, s)
	csi.RegisterControllerServer(rpc, s)
	csi.RegisterGroupControllerServer(rpc, s)
	csi.RegisterNodeServer(rpc, s)

	defer context.AfterFunc(ctx, rpc.GracefulStop)()
	if err := rpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	start, method := time.Now(), path.Base(info.FullMethod)
	response, err := handle(ctx, request)
	code := codeOf(err)
	s.Observe(method, code.String(), time.Since(start))
	if err == nil {
		return response, nil
	}
	// Requests are never logged, since they can hold secrets.
	s.Log.Warn("Call failed", "method", method, "code", code.String(), "err", err)
	return nil, status.Error(code, status.Convert(err).Message())
}

// codeOf is the one place where errors become gRPC codes.
func codeOf(err error) codes.Code {
	for _, known := range []struct {
		kind error
		code codes.Code
	}{
		{volume.ErrOffline, codes.Unavailable},
		{volume.ErrDamaged, codes.FailedPrecondition},
		{volume.ErrDataLost, codes.NotFound},
		{volume.ErrInvalid, codes.InvalidArgument},
		{volume.ErrUnsupported, codes.InvalidArgument},
		{volume.ErrNotFound, codes.NotFound},
		{volume.ErrExists, codes.AlreadyExists},
		{volume.ErrNoRoom, codes.ResourceExhausted},
		{volume.ErrOutOfRange, codes.OutOfRange},
		{volume.ErrInUse, codes.FailedPrecondition},
		// This is the one code of NodeExpandVolume that does not keep a pod from starting.
		{volume.ErrDeferred, codes.FailedPrecondition},
		{volume.ErrBusy, codes.Aborted},
		{context.Canceled, codes.Canceled},
		{context.DeadlineExceeded, codes.DeadlineExceeded},
	} {
		if errors.Is(err, known.kind) {
			return known.code
		}
	}
	if coded, ok := status.FromError(err); ok {
		return coded.Code()
	}
	return codes.Internal
}

func (s *server) topology() *csi.Topology {
	return &csi.Topology{Segments: map[string]string{s.TopologyKey: s.NodeID}}
}

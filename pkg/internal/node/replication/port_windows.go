package replication

import (
	"context"
	"errors"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Port is never open on Windows.
type Port struct{ Endpoint api.Endpoint }

// Listen refuses to turn transfers on.
func Listen(_ context.Context, settings Settings) (*Port, error) {
	if settings.Port != 0 {
		return nil, errors.New("a Windows node moves no data: leave out --transfer-port")
	}
	return &Port{}, nil
}

// Close has nothing to close.
func (*Port) Close() {}

// Run has nothing to do.
func (*Port) Run(context.Context, Options) error { return nil }

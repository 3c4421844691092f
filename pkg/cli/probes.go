package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var errHTTPAddress = errors.New("choose another --http-address")

// setReady sets the check behind /readyz. Until then the process is starting, and not ready.
func (f *daemonFlags) setReady(check func() error) { f.ready.Store(&check) }

func (f *daemonFlags) checkReady(*http.Request) error {
	if check := f.ready.Load(); check != nil {
		return (*check)()
	}
	return errors.New("starting")
}

// runWithProbes serves /metrics, /healthz and /readyz for as long as a daemon runs.
// The server is not left to a manager, because it must also answer without an API server.
func (f *daemonFlags) runWithProbes(ctx context.Context, run func(context.Context) error) error {
	if f.httpAddress == "" || f.httpAddress == "0" {
		return run(ctx)
	}

	server, err := metricsserver.NewServer(metricsserver.Options{
		BindAddress: f.httpAddress,
		ExtraHandlers: map[string]http.Handler{
			"/healthz": healthz.CheckHandler{Checker: healthz.Ping},
			"/readyz":  healthz.CheckHandler{Checker: f.checkReady},
		},
	}, nil, nil)
	if err != nil {
		return err
	}

	// The daemon's exit does not wait for the server, which would give a scrape in flight a minute to end.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if err := server.Start(ctx); err != nil {
			stop(fmt.Errorf("%w: %w", err, errHTTPAddress))
		}
	}()

	err = run(ctx)
	if cause := context.Cause(ctx); errors.Is(cause, errHTTPAddress) {
		return cause
	}
	return err
}

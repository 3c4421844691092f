// Package registrar keeps the driver registered with kubelet.
package registrar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/wait"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/localpath-csi/localpath/pkg/internal/node/socket"
)

const (
	checkInterval = 200 * time.Millisecond
	// Kubelet looks at the directory once a second, and must see the old socket gone.
	pause = 2 * time.Second
	// The Node's label may take this long to reach our cache after a registration.
	settleTime = 5 * time.Second
	// Kubelet finds the socket by itself when it starts, but can miss one that comes at the same moment.
	answerTime = 30 * time.Second
)

// Registrar offers kubelet a registration socket. Kubelet acts only when one appears, so every retry makes it anew.
type Registrar struct {
	KubeletDir string
	// DriverName is the name to register.
	DriverName string
	// Endpoint is the CSI socket's path as kubelet sees it.
	Endpoint string
	// Wanted says whether the driver should be registered now.
	Wanted func() bool
	// Lapsed says whether the Node has lost what a registration gives it.
	Lapsed func() bool
	Log    *slog.Logger

	current atomic.Pointer[attempt]
}

type attempt struct {
	registration.UnimplementedRegistrationServer

	name     string
	endpoint string
	began    time.Time
	outcome  atomic.Pointer[outcome]
}

type outcome struct {
	at      time.Time
	failure string
}

func (a *attempt) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: a.name, Endpoint: a.endpoint, SupportedVersions: []string{"1.0.0"}}, nil
}

func (a *attempt) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	result := &outcome{at: time.Now()}
	if !status.GetPluginRegistered() {
		result.failure = "kubelet refused the registration: " + status.GetError()
	}
	a.outcome.Store(result)
	return &registration.RegistrationStatusResponse{}, nil
}

// Registered returns why kubelet does not know the driver, or nil.
func (r *Registrar) Registered() error {
	var result *outcome
	if current := r.current.Load(); current != nil {
		result = current.outcome.Load()
	}

	switch {
	case result == nil:
		return fmt.Errorf("kubelet has not registered %s: is its directory %s? If not, set --kubelet-dir", r.DriverName, r.KubeletDir)
	case result.failure != "":
		return errors.New(result.failure)
	}
	return nil
}

// Run registers, and registers again whenever that fails or lapses, until the context ends.
func (r *Registrar) Run(ctx context.Context) {
	var isWanted wait.ConditionWithContextFunc = func(context.Context) (bool, error) { return r.Wanted(), nil }
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := wait.PollUntilContextCancel(ctx, checkInterval, true, isWanted)
		if err == nil {
			err = r.offer(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("Registering with kubelet again", "because", err)
		}
	}, pause)
}

// offer serves one socket for as long as it does its job.
func (r *Registrar) offer(ctx context.Context) error {
	path := filepath.Join(r.KubeletDir, "plugins_registry", r.DriverName+"-reg.sock")
	listener, err := socket.Listen(ctx, path)
	if err != nil {
		return err
	}
	a := &attempt{name: r.DriverName, endpoint: r.Endpoint, began: time.Now()}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, a)
	go server.Serve(listener) //nolint:errcheck // A socket that stops answering is made anew below.
	r.current.Store(a)
	defer r.current.Store(nil)
	defer server.GracefulStop()

	return wait.PollUntilContextCancel(ctx, checkInterval, false, func(context.Context) (done bool, err error) {
		_, missing := os.Lstat(path)
		result := a.outcome.Load()
		switch {
		case !r.Wanted():
			return true, nil
		case missing != nil:
			return true, missing
		case result == nil && time.Since(a.began) > answerTime, result != nil && result.failure != "":
			return true, r.Registered()
		case result != nil && time.Since(result.at) > settleTime && r.Lapsed():
			return true, errors.New("the Node has lost its topology label")
		}
		return false, nil
	})
}

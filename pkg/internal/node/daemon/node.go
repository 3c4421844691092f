// Package daemon wires the parts of a node together: the store, the CSI services and, on Kubernetes, the agent.
package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/node/agent"
	"github.com/localpath-csi/localpath/pkg/internal/node/driver"
	"github.com/localpath-csi/localpath/pkg/internal/node/metrics"
	"github.com/localpath-csi/localpath/pkg/internal/node/registrar"
	"github.com/localpath-csi/localpath/pkg/internal/node/replication"
	"github.com/localpath-csi/localpath/pkg/internal/node/socket"
	"github.com/localpath-csi/localpath/pkg/internal/podenv"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Node is a node's settings.
type Node struct {
	// REST is nil for plain CSI with no Kubernetes.
	REST                         *rest.Config
	Name                         string
	Socket, StateDir, KubeletDir string
	// Pools is nil if the ConfigMap decides.
	Pools       []volume.PoolConfig
	Roots       config.Roots
	InlineLimit int64
	FreezeLimit time.Duration
	CgroupRoot  string
	TrackWrites bool
	Transfers   replication.Settings
	Restic      string
	Version     string
	// SetReady sets the check behind /readyz.
	SetReady func(check func() error)
	Log      *slog.Logger
}

// Run serves until the context ends.
func (n Node) Run(ctx context.Context) error {
	// The socket is also the lock: a second process must not recover what the first is working on.
	listener, err := socket.Listen(ctx, n.Socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	memory, err := state.Load(n.StateDir)
	if err != nil {
		return err
	}
	port, err := replication.Listen(ctx, n.Transfers)
	if err != nil {
		return err
	}
	defer port.Close()
	side, pools, err := n.identify(ctx, memory, port.Endpoint)
	if err != nil {
		return err
	}
	s, err := store.Open(store.Options{
		State: memory, Pools: pools, Refusal: n.Roots.Refusal, InlineLimit: n.InlineLimit,
		FreezeLimit: n.FreezeLimit, CgroupRoot: n.CgroupRoot, TrackWrites: n.TrackWrites, Log: n.Log,
	})
	if err != nil {
		return err
	}
	defer s.Close()
	collector := metrics.NewNode(s)
	ctrlmetrics.Registry.MustRegister(collector)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return driver.Serve(ctx, listener, driver.Options{
			Store: s, Cluster: side, NodeID: memory.ID(), TopologyKey: api.NodeIDLabel, Version: n.Version, Observe: collector.Observe, Log: n.Log,
		})
	})
	n.SetReady(side.Serving)
	if a, onKubernetes := side.(*agent.Agent); onKubernetes {
		group.Go(func() error { return a.Run(ctx, s, collector.Observe) })
		group.Go(func() error {
			return port.Run(ctx, replication.Options{REST: n.REST, NodeID: memory.ID(), NodeName: n.Name, Store: s, Serving: a.Serving, Log: n.Log})
		})
		n.register(ctx, group, a)
	}
	return group.Wait()
}

// register offers kubelet the one CSI socket under both driver names. The node is ready once it has both.
func (n Node) register(ctx context.Context, group *errgroup.Group, a *agent.Agent) {
	checks := []func() error{a.Serving}
	for _, name := range []string{volume.DriverName, volume.HostPathDriverName} {
		r := &registrar.Registrar{
			KubeletDir: n.KubeletDir, DriverName: name, Endpoint: n.Socket,
			Wanted: func() bool { return a.Serving() == nil }, Lapsed: a.LabelLost, Log: n.Log,
		}
		checks = append(checks, r.Registered)
		group.Go(func() error {
			r.Run(ctx)
			return nil
		})
	}

	n.SetReady(func() error {
		for _, check := range checks {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (n Node) identify(ctx context.Context, memory *state.State, transfers api.Endpoint) (driver.Cluster, []volume.PoolConfig, error) {
	if n.REST != nil {
		a, err := agent.New(agent.Options{
			REST: n.REST, NodeName: n.Name, Namespace: n.Roots.Namespace, State: memory, Pools: n.Pools, Transfers: transfers,
			Restic: n.Restic, Log: n.Log,
		})
		if err != nil {
			return nil, nil, err
		}
		pools, err := a.Identify(ctx)
		return a, pools, err
	}

	if err := memory.YieldToLateID(n.Pools); err != nil {
		return nil, nil, err
	}
	if memory.ID() != "" {
		return standalone(n.Name), n.Pools, nil
	}
	id, err := state.IDInPools(n.Pools)
	if err != nil {
		return nil, nil, err
	}
	return standalone(n.Name), n.Pools, memory.Init(cmp.Or(id, topology.NewID(n.Name)), nil, nil)
}

// standalone is the name of a node with no Kubernetes.
type standalone string

func (standalone) Serving() error { return nil }

func (s standalone) Variables(_ context.Context, pod volume.Pod, _ string) (subpath.LookUp, error) {
	return podenv.BuiltIns(pod, string(s)), nil
}

// Package agent is a node's Kubernetes side. It watches only that node's objects, and applies them to the store.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/node/backups"
	"github.com/localpath-csi/localpath/pkg/internal/podenv"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	byHandle = "handle"
	// Most of a worker's time is spent waiting for a disk or the API server.
	workers = 8
)

// Options configure an Agent.
type Options struct {
	REST      *rest.Config
	NodeName  string
	Namespace string
	State     *state.State
	// Pools, if set, are used in place of the ConfigMap's.
	Pools []volume.PoolConfig
	// Transfers is where this node takes data from others. It is empty if they are off.
	Transfers api.Endpoint
	// Restic is the name or path of the program. Without it the node makes no backups.
	Restic string
	Log    *slog.Logger
}

// Agent applies what the controller wants to the store, and reports what is there.
type Agent struct {
	Options

	store     *store.Store
	cached    client.Client
	server    client.Client
	observe   func(operation, code string, took time.Duration)
	backups   *backups.Service
	hasRestic bool
	// These are the caches themselves, for look-ups that must copy nothing.
	volumeObjects, snapshotObjects toolscache.Store

	volumes, snapshots, node kube.Trigger
	attempts                 attempts
	making                   lock.Set[store.Ref]
	// stop ends Run with a cause.
	stop context.CancelCauseFunc
	// standing is why this node may not serve its id.
	standing  atomic.Pointer[error]
	labelLost atomic.Bool
	// boundTo is the Node name that standing was last worked out for.
	boundTo string
}

// New returns an agent that has not yet spoken to the API server.
func New(options Options) (*Agent, error) {
	server, err := kube.NewClient(options.REST)
	return &Agent{Options: options, server: server}, err
}

// Serving returns why this node may not serve its id, or nil.
func (a *Agent) Serving() error { return *a.standing.Load() }

// LabelLost reports whether the Node lacks the topology label that a registration gives it.
func (a *Agent) LabelLost() bool { return a.labelLost.Load() }

// Variables returns what a subPathExpr may use.
func (a *Agent) Variables(ctx context.Context, pod volume.Pod, target string) (subpath.LookUp, error) {
	return podenv.Read(ctx, a.server, pod, target, a.NodeName)
}

// Run works until the context ends. It waits for the API server for as long as that is down.
func (a *Agent) Run(ctx context.Context, s *store.Store, observe func(operation, code string, took time.Duration)) error {
	mgr, err := kube.NewManager(a.REST, manager.Options{Cache: a.cacheOptions()})
	if err != nil {
		return err
	}
	volumes, err := kube.SharedInformer(ctx, mgr, &api.LocalPathVolume{})
	if err != nil {
		return err
	}

	snapshots, err := kube.SharedInformer(ctx, mgr, &api.LocalPathSnapshot{})
	if err != nil {
		return err
	}

	ctx, a.stop = context.WithCancelCause(ctx)
	defer a.stop(nil)
	a.store, a.observe = s, observe
	a.cached, a.volumeObjects, a.snapshotObjects = mgr.GetClient(), volumes.GetStore(), snapshots.GetStore()
	s.Watch(store.Watcher{Item: a.pullItem, Room: a.pullNode, Expected: a.expected, Patience: a.patienceOf})

	if err := a.prepareBackups(mgr); err != nil {
		return err
	}
	if err := errors.Join(a.watchNode(mgr), a.watchVolumes(ctx, mgr), a.watchSnapshots(mgr)); err != nil {
		return err
	}
	err = mgr.Start(ctx)
	a.stop(nil)
	a.backups.Wait()
	if cause := context.Cause(ctx); errors.Is(cause, errLateID) {
		return cause
	}
	return err
}

func (a *Agent) pullNode() { a.node.PullAfter(a.State.ID(), reportDelay) }

func (a *Agent) pullItem(ref store.Ref) {
	if ref.IsSpare() {
		return
	}
	if ref.Snapshot {
		a.snapshots.Pull(string(ref.ID))
	} else {
		a.volumes.Pull(string(ref.ID))
	}
}

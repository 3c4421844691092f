package replication

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lease"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A source that cannot renew its lease disarms through the API. This needs no object in the cache, so it works from the driver's start.

const swapTime = 5 * time.Second

// armedOf returns what the API may be told of a volume's lease, or nil. Call it after the object has been read.
func (p *Port) armedOf(id volume.ID) *api.Lease {
	// The swap ends after the holder has changed, so it is looked at first.
	_, isSwapping := p.swapping.Load(id)
	holder := p.options.Store.Holds.Of(id)
	if isSwapping || !holder.IsArmed() {
		return nil
	}
	return &api.Lease{Follower: holder.Follower, Term: int64(holder.Term)}
}

// guardLeases passes the renewals on to the guard. It never waits for the API server.
func (p *Port) guardLeases(ctx context.Context) {
	holds, isFirst := p.options.Store.Holds, true
	wait.UntilWithContext(ctx, func(context.Context) {
		if len(holds.Armed()) == 0 && !isFirst {
			return
		}
		err := holds.Guard()
		if isFirst = err != nil; err != nil {
			p.options.Log.Error("Cannot reach the guard of the leases", "err", err)
		}
	}, time.Second)
}

func (p *Port) disarmWhenDue(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		p.disarm(ctx, func(holder lease.Holder) bool { return holder.NeedsDisarming(pause.Uptime()) })
	}, time.Second)
}

// disarmAll comes when the driver stops, for the volumes that their standbys have not released.
func (p *Port) disarmAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*swapTime)
	defer cancel()
	isArmed := func() bool { return len(p.options.Store.Holds.Armed()) > 0 }
	for tries := 0; tries < 3 && isArmed(); tries++ {
		p.disarm(ctx, lease.Holder.IsArmed)
	}
}

func (p *Port) disarm(ctx context.Context, isDue func(lease.Holder) bool) {
	holds := p.options.Store.Holds
	var all errgroup.Group
	all.SetLimit(workers)
	for _, id := range holds.Armed() {
		if holder := holds.Of(id); isDue(holder) {
			all.Go(func() error { return p.swap(ctx, id, holder.Hold) })
		}
	}
	if err := all.Wait(); err != nil && ctx.Err() == nil {
		p.options.Log.Warn("Cannot disarm a volume, whose pods are frozen once its lease ends", "err", err)
	}
}

func (p *Port) swap(ctx context.Context, id volume.ID, hold lease.Hold) error {
	p.swapping.Store(id, true)
	defer p.swapping.Delete(id)

	// A volume that is fenced or deleted has no pods to freeze.
	if _, err := p.options.Store.Get(store.Ref{ID: id}, ""); !errors.Is(err, volume.ErrNotFound) {
		if hasWon, err := p.swapInAPI(ctx, id); !hasWon {
			return err
		}
	}
	_, err := p.options.Store.Holds.Change(id, func(h lease.Holder) lease.Holder {
		if h.Hold == hold {
			return lease.Holder{}
		}
		return h
	})
	p.options.Log.Info("Disarmed a volume, which runs on with no lease", "volume", id, "term", hold.Term)
	return err
}

func (p *Port) swapInAPI(ctx context.Context, id volume.ID) (hasWon bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, swapTime)
	defer cancel()

	var list api.LocalPathReplicaList
	own := client.MatchingLabels{api.NodeIDLabel: p.options.NodeID, replicas.DataLabel: replicas.Key(string(id), false)}
	if err := p.server.List(ctx, &list, own); err != nil {
		return false, err
	}
	var volumes api.LocalPathVolumeList
	if err := p.server.List(ctx, &volumes, client.MatchingFields{"metadata.name": topology.ObjectName(string(id))}); err != nil {
		return false, err
	}

	var objects []*api.LocalPathReplica
	for i := range list.Items {
		objects = append(objects, &list.Items[i])
	}
	var data *api.LocalPathVolume
	if len(volumes.Items) > 0 {
		data = &volumes.Items[0]
	}

	swap := DecideSwap(objects, data, p.options.NodeID)
	for _, object := range swap.Clear {
		patch := client.MergeFromWithOptions(object.DeepCopy(), client.MergeFromWithOptimisticLock{})
		object.Status.Armed, object.Status.DisarmedAt = nil, object.ResourceVersion
		if err := p.server.Status().Patch(ctx, object, patch); err != nil {
			return false, err
		}
	}
	return swap.IsAllowed, nil
}

package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// PublishRequest asks for a volume to be shown at a target path.
type PublishRequest struct {
	volume.Attributes

	Target       string
	Options      volume.MountOptions
	Block        bool
	SingleWriter bool
	PodUID       string
	// Variables is called only when a subPathExpr is expanded for a pod for the first time.
	Variables func() (subpath.LookUp, error)
}

func (r PublishRequest) asked() string { return r.SubPath.Path + r.SubPath.Expr }

// A mount waits for a rollback or a move inside the call, since an error starts kubelet's back-off. It gives up at times, to say why.
const (
	heldPatience = 20 * time.Second
	heldInterval = 25 * time.Millisecond
)

// Publish shows a volume at a target. It never makes a volume.
func (s *Store) Publish(ctx context.Context, id volume.ID, request PublishRequest) error {
	began := time.Now()
	for {
		err := s.tryPublish(ctx, id, request)
		if !errors.Is(err, pool.ErrHeld) || time.Since(began) > heldPatience {
			return err
		}

		select {
		case <-time.After(heldInterval):
		case <-ctx.Done():
			return err
		}
	}
}

func (s *Store) tryPublish(ctx context.Context, id volume.ID, request PublishRequest) error {
	ref := Ref{ID: id}
	unlock, err := s.keeper.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	i, err := s.keeper.Find(ref, request.PoolUUID, keeper.ToWrite)
	if err != nil {
		return err
	}
	if err := s.keeper.NoteData(i); err != nil {
		return err
	}
	return s.publish(ctx, i, request)
}

func (s *Store) publish(ctx context.Context, i pool.Item, request PublishRequest) error {
	mounted, err := s.mounter.IsPublished(request.Target)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.Replicas.CheckNotLeaving(i), s.checkLease(i)); err != nil && !mounted {
		return err
	}
	if err := checkPublishable(i, request, mounted); err != nil {
		return err
	}
	if err := checkSingleWriter(i, request); err != nil {
		return err
	}

	s.builder.NoteWrite(i.Ref)
	// A volume that cannot grow is still a good volume.
	if err := s.finishGrowth(ctx, &i); err != nil && !errors.Is(err, volume.ErrDeferred) {
		s.options.Log.Warn("Cannot finish growing", "volume", i.Ref.ID, "err", err)
	}

	_, known := i.PublicationAt(request.Target)
	err = s.show(&i, request, mounted)
	if err == nil {
		err = s.guardNewPod(i)
	}
	_, recorded := i.PublicationAt(request.Target)
	if err != nil && recorded && !known && !mounted {
		// Kubelet takes most errors as final and will not unpublish.
		return errors.Join(err, s.mounter.Unpublish(request.Target), s.forget(&i, request.Target))
	}
	return err
}

func checkPublishable(i pool.Item, request PublishRequest, mounted bool) error {
	prior, known := i.PublicationAt(request.Target)
	differs := prior.ReadOnly != request.Options.ReadOnly || prior.PodUID != request.PodUID || prior.Asked != request.asked()

	switch {
	case i.Rollback != nil && !mounted:
		return i.CheckNotHeld()
	case request.Incarnation != "" && request.Incarnation != i.Incarnation:
		return volume.Errorf(volume.ErrDataLost, "the PV of %s is for incarnation %s, but the data on disk is %s: "+
			"restore the pool that held the PV's data", i.Ref, request.Incarnation, i.Incarnation)
	case request.Epoch > i.Epoch && !mounted:
		return volume.Errorf(volume.ErrMoved, "the PV of %s is for epoch %d, but the replica here has %d, so another has taken over: "+
			"see localpath doctor", i.Ref, request.Epoch, i.Epoch)
	case request.Block != i.IsDevice():
		return volume.Errorf(volume.ErrInvalid, "%s has volume mode %s, but %s is asked",
			i.Ref, volume.ModeName(i.IsDevice()), volume.ModeName(request.Block))
	case request.Block && request.SubPath.IsSet():
		return request.SubPath.CheckMode(request.Block)
	case mounted && known && differs:
		return volume.Errorf(volume.ErrExists, "%s is published at %s for pod %q with read-only %t and subPath %q, "+
			"but pod %q, %t and %q are asked: unpublish it first", i.Ref, request.Target,
			prior.PodUID, prior.ReadOnly, prior.Asked, request.PodUID, request.Options.ReadOnly, request.asked())
	}
	return nil
}

func checkSingleWriter(i pool.Item, request PublishRequest) error {
	i.Record = i.Without(request.Target)
	others, err := i.Live()
	if err != nil {
		return err
	}

	for _, other := range others {
		if other.SingleWriter || request.SingleWriter {
			return volume.Errorf(volume.ErrInUse, "%s has access mode ReadWriteOncePod and is published at %s, so not also at %s: "+
				"end that pod first", i.Ref, other.Target, request.Target)
		}
	}
	return nil
}

func (s *Store) show(i *pool.Item, request PublishRequest, mounted bool) error {
	switch kind := i.Backend().(type) {
	case backend.Device:
		return s.showDevice(i, kind, request, mounted)
	case backend.Filesystem:
		return kind.WithRoot(i.Data(), func(root string) error { return s.showDir(i, root, request, mounted) })
	}
	return volume.Errorf(volume.ErrUnsupported, "%s is of kind %s, which this node's OS cannot show: mount its disk on a Linux node",
		i.Ref, i.Kind)
}

func (s *Store) showDevice(i *pool.Item, device backend.Device, request PublishRequest, mounted bool) error {
	_, known := i.PublicationAt(request.Target)
	if mounted && !known {
		return errOccupied(*i, request.Target)
	}

	if err := s.recordPublication(i, request, nil); err != nil {
		return err
	}
	if mounted {
		return nil
	}
	return device.Publish(i.Data(), request.Target, request.Options.ReadOnly)
}

func (s *Store) showDir(i *pool.Item, root string, request PublishRequest, mounted bool) error {
	dir, err := openPinned(*i, root, request, mount.IfMissing(!mounted))
	if err != nil {
		return err
	}
	defer dir.Close()

	_, known := i.PublicationAt(request.Target)
	same, strict := s.mounter.Shows(request.Target, dir, request.Options)
	if mounted && !same && !known {
		return errOccupied(*i, request.Target)
	}
	if err := s.recordPublication(i, request, dir.Names); err != nil {
		return err
	}

	if mounted && same && strict {
		return nil
	}
	if mounted {
		if err := s.mounter.Unpublish(request.Target); err != nil {
			return err
		}
	}
	return s.mounter.Publish(dir, request.Target, request.Options)
}

func errOccupied(i pool.Item, target string) error {
	return volume.Errorf(volume.ErrExists, "something other than %s is mounted at %s: unpublish it first", i.Ref, target)
}

// openPinned opens the directory that the pod was given before, or else the one that its subPath leads to now.
func openPinned(i pool.Item, root string, request PublishRequest, ifMissing mount.IfMissing) (*mount.Dir, error) {
	pin := slices.IndexFunc(i.Publications, func(p record.Publication) bool {
		samePod := p.PodUID == request.PodUID && (p.PodUID != "" || p.Target == request.Target)
		return samePod && p.Asked != "" && p.Asked == request.asked()
	})
	if pin >= 0 {
		path := subpath.Path{Names: i.Publications[pin].Pinned}
		dir, err := mount.OpenDir(root, path, mount.Refuse)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, volume.Errorf(volume.ErrDataLost, "the pod's directory %q is missing from %s, "+
				"and no empty one is made in its place: put it back, or delete the pod to start afresh", path, i.Ref)
		}
		return dir, err
	}

	var lookUp subpath.LookUp
	if request.SubPath.Expr != "" {
		var err error
		lookUp, err = request.Variables()
		if err != nil {
			return nil, err
		}
	}
	path, err := request.SubPath.Resolve(lookUp)
	if err != nil {
		return nil, err
	}
	return mount.OpenDir(root, path, ifMissing)
}

// recordPublication comes before the mount, so that no crash leaves a mount that the record does not know.
func (s *Store) recordPublication(i *pool.Item, request PublishRequest, pinned []string) error {
	wanted := record.Publication{
		Target: request.Target, PodUID: request.PodUID, ReadOnly: request.Options.ReadOnly, SingleWriter: request.SingleWriter,
		Asked: request.asked(), Pinned: pinned,
	}
	prior, known := i.PublicationAt(request.Target)
	if known && reflect.DeepEqual(prior, wanted) {
		return nil
	}

	next := i.Publishing(wanted)
	err := s.keeper.Save(i, next)
	// On a full or read-only disk a pod must still reach its data, if nothing has to be pinned.
	if !pool.CannotWrite(err) || !i.Published || request.SubPath.Expr != "" {
		return err
	}

	if noteErr := s.options.State.NotePublications(next); noteErr != nil {
		return fmt.Errorf("neither pool %s (%w) nor the state directory (%w) can record the mount: free some room on either",
			i.Pool.Name, err, noteErr)
	}
	s.index.Adopt(i, next)
	return nil
}

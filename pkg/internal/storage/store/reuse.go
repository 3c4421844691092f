package store

import (
	"errors"
	"fmt"
	"regexp"
	"syscall"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// OwnedError names the volume whose directory a claim of the same namespace could have, if that volume were disowned.
type OwnedError struct{ Info }

func (e OwnedError) Error() string {
	return "directory " + e.Path + " is that of " + e.String() + ": if its PV is Released, set it to Retain and delete it"
}

// defaultName is how both localpath and rancher's provisioner name a directory.
var defaultName = regexp.MustCompile(`(?:^|/)pvc-[-0-9a-f]{36}_([^_/]+)_`)

// planReuse settles a plan on a directory that is there already, if the spec reuses one.
func (s *Store) planReuse(p *builder.Plan, spec volume.Spec) error {
	if !spec.Reuse || !kinds.IsPlain(p.Record) || p.Source != nil {
		return nil
	}

	var offline error
	for _, candidate := range s.index.AllPools() {
		if !spec.Allows(candidate.Name) {
			continue
		}
		if err := s.keeper.Check(candidate, keeper.ToWatch, keeper.Fully); err != nil {
			if spec.MustExist || pool.IsWaiting(err) || s.keeper.CouldHold(candidate, "") {
				offline = err
			}
			continue
		}

		i := pool.Item{Record: p.Record, Ref: p.Ref, Pool: candidate}
		found, err := pool.Exists(i.Dir())
		if errors.Is(err, syscall.ENOTDIR) {
			return volume.Errorf(volume.ErrExists, "directory %s would lie below a file: change the pathPattern", i.Dir())
		}
		if err != nil {
			return volume.Errorf(volume.ErrOffline, "pool %s cannot tell whether it has the directory to reuse: %w",
				candidate.Name, err)
		}
		if found {
			p.Settled, p.Only, p.Record.Adopted = true, candidate, true
			return s.checkReusable(i, spec)
		}
	}

	// The directory may be on the pool that is offline, and an empty one must not take its place.
	if offline == nil && spec.MustExist {
		return volume.Errorf(volume.ErrNotFound, "directory %s does not exist in pool %v", p.Path, spec.Pools)
	}
	return offline
}

// checkForLostOwner finds a record that holds the path although its data is gone, as when a lost claim is made again.
func (s *Store) checkForLostOwner(spec volume.Spec, path string) error {
	for _, p := range s.index.AllPools() {
		owner := s.index.OwnerOf(p, path)
		if owner == nil || !spec.Allows(p.Name) || owner.Claim.Namespace != spec.Claim.Namespace {
			continue
		}

		info, err := s.Get(owner.Ref, "")
		if errors.Is(err, volume.ErrDataLost) {
			return volume.Errorf(volume.ErrExists, "%w", OwnedError{info})
		}
	}
	return nil
}

func (s *Store) checkReusable(found pool.Item, spec volume.Spec) error {
	isDirectory, err := found.HasDirectory()
	if err != nil {
		return err
	}
	owner := s.index.OwnerOf(found.Pool, found.Path)
	named := defaultName.FindStringSubmatch(found.Path)
	refuse := func(why string) error {
		return volume.Errorf(volume.ErrExists, "directory %s exists, and is not reused for namespace %s: %s",
			found.Dir(), spec.Claim.Namespace, why)
	}

	switch {
	case !isDirectory:
		return refuse("it is a link or a file, or lies below a link")
	case spec.MustExist:
		return nil
	case owner != nil && (owner.Claim.Namespace != spec.Claim.Namespace || owner.Kind != found.Kind):
		return refuse(fmt.Sprintf("it is a %s volume of namespace %s", owner.Kind, owner.Claim.Namespace))
	case owner != nil:
		return volume.Errorf(volume.ErrExists, "%w", OwnedError{*owner})
	case named != nil && named[1] != spec.Claim.Namespace:
		return refuse("it is of namespace " + named[1])
	case spec.ReuseBarred:
		return refuse("a pathPattern that draws on labels or annotations must start with {{.PVC.Namespace}}/ to reuse one")
	}
	return nil
}

// takeOver makes a volume of data that is in its pool already.
func (s *Store) takeOver(p *builder.Plan) error {
	i := p.Item()
	defer s.index.Release(i.Ref)
	if err := s.keeper.MarkHeld(i.Pool); err != nil {
		return err
	}

	release, err := i.HoldPlace()
	defer release()
	if err != nil {
		return err
	}
	if err := durable.Save(i.RecordPath(), *i.Record); err != nil {
		return err
	}

	err = i.FinishUndelete()
	s.index.Enter(index.Entry{Item: i, Enforced: i.IsEnforced()})
	i.Pool.SampleDue.Send()
	i.Pool.TrashDue.Send()
	return err
}

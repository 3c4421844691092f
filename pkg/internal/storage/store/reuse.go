package store

import (
	"errors"
	"fmt"
	"regexp"
	"syscall"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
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
func (s *Store) planReuse(p *plan, spec volume.Spec) error {
	if !spec.Reuse || !kinds.IsPlain(p.record) || p.source != nil {
		return nil
	}

	var offline error
	for _, candidate := range s.index.allPools() {
		if !spec.Allows(candidate.name) {
			continue
		}
		if err := s.keeper.check(candidate, toWatch, fully); err != nil {
			if spec.MustExist || isWaiting(err) || s.keeper.couldHold(candidate, "") {
				offline = err
			}
			continue
		}

		i := item{Record: p.record, ref: p.ref, pool: candidate}
		found, err := exists(i.dir())
		if errors.Is(err, syscall.ENOTDIR) {
			return volume.Errorf(volume.ErrExists, "directory %s would lie below a file: change the pathPattern", i.dir())
		}
		if err != nil {
			return volume.Errorf(volume.ErrOffline, "pool %s cannot tell whether it has the directory to reuse: %w",
				candidate.name, err)
		}
		if found {
			p.settled, p.only, p.record.Adopted = true, candidate, true
			return s.checkReusable(i, spec)
		}
	}

	// The directory may be on the pool that is offline, and an empty one must not take its place.
	if offline == nil && spec.MustExist {
		return volume.Errorf(volume.ErrNotFound, "directory %s does not exist in pool %v", p.path, spec.Pools)
	}
	return offline
}

// checkForLostOwner finds a record that holds the path although its data is gone, as when a lost claim is made again.
func (s *Store) checkForLostOwner(spec volume.Spec, path string) error {
	for _, p := range s.index.allPools() {
		owner := s.index.ownerOf(p, path)
		if owner == nil || !spec.Allows(p.name) || owner.Claim.Namespace != spec.Claim.Namespace {
			continue
		}

		info, err := s.Get(owner.Ref, "")
		if errors.Is(err, volume.ErrDataLost) {
			return volume.Errorf(volume.ErrExists, "%w", OwnedError{info})
		}
	}
	return nil
}

func (s *Store) checkReusable(found item, spec volume.Spec) error {
	isDirectory, err := found.hasDirectory()
	if err != nil {
		return err
	}
	owner := s.index.ownerOf(found.pool, found.Path)
	named := defaultName.FindStringSubmatch(found.Path)
	refuse := func(why string) error {
		return volume.Errorf(volume.ErrExists, "directory %s exists, and is not reused for namespace %s: %s",
			found.dir(), spec.Claim.Namespace, why)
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
func (s *Store) takeOver(p *plan) error {
	i := p.item()
	defer s.index.release(i.ref)
	if err := s.keeper.markHeld(i.pool); err != nil {
		return err
	}

	release, err := i.holdPlace()
	defer release()
	if err != nil {
		return err
	}
	if err := durable.Save(i.recordPath(), *i.Record); err != nil {
		return err
	}

	err = i.finishUndelete()
	s.index.enter(i.ref, &entry{pool: i.pool, record: i.Record, enforced: i.isEnforced()})
	i.pool.sampleDue.send()
	i.pool.trashDue.send()
	return err
}

package store

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// PublishInline makes a volume that lives and dies with one pod, and publishes it.
// It is an image, since the node's limit means nothing unless the size is enforced.
func (s *Store) PublishInline(ctx context.Context, name string, size int64, request PublishRequest) error {
	spec := volume.Spec{Layout: volume.DefaultLayout(), Name: name, Size: size, Inline: true}
	spec.SizeLimit = volume.LimitRequired

	ref := Ref{ID: spec.ID()}
	unlock, err := s.keeper.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	// With a pool offline, the pod may have its volume there from before a reboot.
	_, err = s.keeper.Find(ref, "", keeper.ToWrite)
	isNew := errors.Is(err, volume.ErrNotFound)
	switch {
	case isNew && s.options.InlineLimit == 0:
		return volume.Errorf(volume.ErrUnsupported, "inline volumes are off on this node, since they bypass ResourceQuota: "+
			"use a generic ephemeral volume, or have an admin set --inline-limit")
	case err != nil && !isNew:
		return err
	}

	i, err := s.create(ctx, nil, spec, nil)
	if err != nil {
		return err
	}
	err = s.publish(ctx, i, request)
	if left, found := s.index.LookUp(ref); err != nil && found && isSpent(left) {
		return errors.Join(err, s.discard(left))
	}
	return err
}

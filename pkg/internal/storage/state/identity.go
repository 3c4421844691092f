package state

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// IDInPools returns the node id that the pools' markers carry, or "" if there are none.
func IDInPools(pools []volume.PoolConfig) (string, error) {
	id, first := "", ""
	for _, config := range pools {
		found, err := record.LoadMarker(config.Path)
		switch {
		case err != nil:
		case id == "":
			id, first = found.NodeID, config.Path
		case id != found.NodeID:
			return "", fmt.Errorf("pool %s is of node id %s, but pool %s is of %s: "+
				"unmount the disk that belongs to another node", first, id, config.Path, found.NodeID)
		}
	}
	return id, nil
}

// LateID returns the id on a disk with volumes that was mounted only after the node had chosen another, or "".
// The node would have taken that id had the disk come first, and still can while it has made nothing under its own.
func (s *State) LateID(pools []volume.PoolConfig) string {
	if s.ID() == "" || slices.ContainsFunc(s.Pools(), func(pool Pool) bool { return pool.Held }) {
		return ""
	}

	late := ""
	for _, config := range pools {
		found, err := record.LoadMarker(config.Path)
		if err != nil {
			continue
		}

		refs, err := record.List(config.Path)
		own := found.NodeID == s.ID()
		switch {
		case err != nil, own && len(refs) > 0:
			return ""
		case own:
		case late != "" && late != found.NodeID:
			return ""
		case len(refs) > 0:
			late = found.NodeID
		}
	}
	return late
}

// YieldToLateID drops the node's id if there is a LateID, so that the node chooses again.
// The markers of its own pools, which are empty, go too.
func (s *State) YieldToLateID(pools []volume.PoolConfig) error {
	if s.LateID(pools) == "" {
		return nil
	}

	for _, config := range pools {
		found, err := record.LoadMarker(config.Path)
		if err != nil || found.NodeID != s.ID() {
			continue
		}

		path := record.MarkerPath(config.Path)
		if err := durable.Remove(path); err != nil {
			return err
		}
		if err := durable.SyncDir(filepath.Dir(path)); err != nil {
			return err
		}
	}
	return s.update(func(f *file) { *f = file{Config: f.Config} })
}

package store

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// podsOf goes by the record, which names a pod before its mount is made. It returns nil for a volume that is not known.
func (s *Store) podsOf(id volume.ID) []string {
	i, found := s.index.LookUp(Ref{ID: id})
	if !found {
		return nil
	}
	pods := []string{}
	for _, publication := range i.Publications {
		pods = append(pods, publication.PodUID)
	}
	return pods
}

// checkLease refuses a mount of a volume whose standby may have taken over.
func (s *Store) checkLease(i pool.Item) error {
	if s.Holds.Of(i.Ref.ID).MayWrite(pause.Uptime()) {
		return nil
	}
	return volume.Errorf(pool.ErrHeld, "%s has nodeLoss: failover, and its standby may have taken over: "+
		"it is mounted once this node reaches the standby or the API server, and learns that it has not", i.Ref)
}

// guardNewPod comes after a mount, and before its pod may start.
func (s *Store) guardNewPod(i pool.Item) error {
	if !s.Holds.Of(i.Ref.ID).IsArmed() {
		return nil
	}
	return s.Holds.Guard()
}

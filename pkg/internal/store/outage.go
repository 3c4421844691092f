package store

import (
	"crypto/rand"
	"slices"
)

// outage is one spell of a pool's disk being away. It is never stored, and ends when the disk is seen again,
// so that leave to start afresh cannot reach a later spell.
type outage struct {
	name, poolUUID string
	accepted       bool
}

// AcceptOutages lets the pools that are in these outages start afresh. Their volumes are lost.
func (s *Store) AcceptOutages(names []string) {
	s.locked(func() {
		for _, p := range s.pools {
			p.outage.accepted = p.outage.name != "" && slices.Contains(names, p.outage.name)
		}
	})
}

// noteOutage reports whether an admin has given the missing disk up for lost.
func (s *Store) noteOutage(p *pool, poolUUID string) (accepted bool) {
	s.locked(func() {
		if p.outage.name == "" || p.outage.poolUUID != poolUUID {
			p.outage = outage{name: rand.Text(), poolUUID: poolUUID}
		}
		accepted = p.outage.accepted
	})
	return accepted
}

package keeper

import (
	"errors"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
)

// Reserve sets room aside for a need and its companions: for all of them or for none.
// It waits for a slow pool only if no other will do.
func (k *Keeper) Reserve(own index.Need, companions []index.Need, staging string) (*index.Reservation, error) {
	needs := append([]index.Need{own}, companions...)
	r, err := k.Index.Reserve(needs, k.assess(needs, Briefly), staging)
	if errors.Is(err, pool.ErrSlow) {
		return k.Index.Reserve(needs, k.assess(needs, Fully), staging)
	}
	return r, err
}

// assess checks and measures the pools that could meet the needs.
func (k *Keeper) assess(needs []index.Need, wait patience) index.Waiting {
	slow := index.Waiting{}
	for _, p := range k.Index.AllPools() {
		if !slices.ContainsFunc(needs, func(n index.Need) bool { return n.Allows(p) }) {
			continue
		}

		err := k.Check(p, ToWrite, wait)
		if err == nil {
			err = k.Measure(p, wait)
		}
		if pool.IsWaiting(err) {
			slow[p] = err
		}
	}
	return slow
}

// Measure takes a new sample of an online pool.
func (k *Keeper) Measure(p *pool.Pool, wait patience) error {
	online := k.Index.StatusOf(p).Offline == nil
	if !online {
		return nil
	}
	return k.await(p, wait, func() error { return k.Index.SampleSpace(p, disk.Statfs) })
}

package placement

import (
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Booking counts what one group of new volumes would take of a node's disks. Its zero value is ready for use.
type Booking struct {
	takenOnDisk map[string]int64
}

// Take sets room aside for a volume in the first offer that has it, and reports whether there is one.
func (b *Booking) Take(spec volume.Spec, offers []volume.Offer) bool {
	size, err := spec.RoundedSize()
	if err != nil {
		return false
	}

	footprint := spec.Footprint(size)
	at := slices.IndexFunc(offers, func(offer volume.Offer) bool {
		return offer.Fits(spec.Kind(), b.takenOnDisk[offer.Disk]+footprint)
	})
	if at < 0 {
		return false
	}

	if b.takenOnDisk == nil {
		b.takenOnDisk = map[string]int64{}
	}
	b.takenOnDisk[offers[at].Disk] += footprint
	return true
}

package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestVolumesOfOneGroupShareADisksRoom(t *testing.T) {
	room := volume.Room{Reservable: 10 * volume.GiB, Free: 10 * volume.GiB}
	first := volume.Offer{Room: room, Pool: "first", Disk: "a"}
	sameDisk := volume.Offer{Room: room, Pool: "second", Disk: "a"}
	otherDisk := volume.Offer{Room: room, Pool: "third", Disk: "b"}

	for name, test := range map[string]struct {
		offers []volume.Offer
		fit    int
	}{
		"no pool":               {nil, 0},
		"one pool":              {[]volume.Offer{first}, 2},
		"two pools on one disk": {[]volume.Offer{first, sameDisk}, 2},
		"two disks":             {[]volume.Offer{first, otherDisk}, 4},
	} {
		var booking placement.Booking
		fit := 0
		for range 10 {
			if booking.Take(volume.Spec{Size: 4 * volume.GiB}, test.offers) {
				fit++
			}
		}
		assert.Equal(t, test.fit, fit, name)
	}
}

package index

import (
	"math"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

// restPerEntry keeps a node's repeated walks to 1,000 entries a second on average, however many volumes it has.
const restPerEntry = time.Millisecond

// Walk is the last measuring of an item that had to look at each of its entries.
type Walk struct {
	ended   time.Time
	Entries int
	// diskUsed is what the whole filesystem held when it began.
	diskUsed int64
}

// weight shares the node's rate between volumes. A square root keeps a small volume fresh beside a huge one.
func (w Walk) weight() float64 { return math.Sqrt(float64(w.Entries)) }

// mayRepeat is given the weights of all the node's volumes that are in use, this one's included.
func (w Walk) mayRepeat(now time.Time, weights float64, space disk.Stat) bool {
	rest := time.Duration(w.weight() * weights * float64(restPerEntry))

	// The pool's room is worked out from these figures, so a disk that has filled or emptied is not waited out.
	if moved := space.Used - w.diskUsed; max(moved, -moved) > space.Total/100 {
		rest = min(rest, SampleInterval)
	}
	return now.Sub(w.ended) >= rest
}

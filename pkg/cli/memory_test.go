package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheControllersHeapGrowsByAFixedAmountOrASmallShare(t *testing.T) {
	for mib, percent := range map[uint64]int{0: 200, 4: 200, 16: 100, 32: 50, 80: 20, 1000: 15} {
		assert.Equal(t, percent, controllerGCPercentAt(mib<<20), "%d MiB", mib)
	}
}

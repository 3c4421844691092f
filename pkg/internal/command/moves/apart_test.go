package moves

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

func TestOfSeveralFencedCopiesTheDivergedOneIsImportedFirst(t *testing.T) {
	moved := inventory.Volume{Name: "pv-data", Node: "n1"}
	failed := inventory.Volume{Name: "pv-data", Node: "n2", Diverged: true}
	ofEarlierClaim := inventory.Volume{Name: "pv-earlier", Node: "n1"}

	for name, c := range map[string]struct {
		copies []inventory.Volume
		node   string
	}{
		"none":                  {nil, ""},
		"a move":                {[]inventory.Volume{moved}, "n1"},
		"a move and a failover": {[]inventory.Volume{moved, failed}, "n2"},
		"two volumes":           {[]inventory.Volume{failed, ofEarlierClaim}, ""},
	} {
		first, isChosen := firstOf(c.copies)
		assert.Equal(t, c.node != "", isChosen, name)
		assert.Equal(t, c.node, first.Node, name)
	}
}

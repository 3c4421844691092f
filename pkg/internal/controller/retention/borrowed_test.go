package retention

import (
	"testing"

	"github.com/stretchr/testify/assert"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestBorrowedRoomIsTakenBackOnlyFromAPoolThatIsOverpromisedAndNearlyFull(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*api.Pool)
		want   bool
	}{
		"both":                  {func(*api.Pool) {}, true},
		"room is left":          {func(p *api.Pool) { p.Free = 1 }, false},
		"a large reserve":       {func(p *api.Pool) { p.Available = 20 }, false},
		"nothing is borrowed":   {func(p *api.Pool) { p.Promised = p.Capacity }, false},
		"its figures are stale": {func(p *api.Pool) { p.Condition = api.PoolStalled }, false},
	} {
		pool := api.Pool{Condition: api.PoolOnline, Total: 100, Available: 5, Capacity: 80, Promised: 90}
		c.change(&pool)
		assert.Equal(t, c.want, isStrained(&api.LocalPathNode{Status: api.NodeStatus{Pools: []api.Pool{pool}}}), name)
	}
}

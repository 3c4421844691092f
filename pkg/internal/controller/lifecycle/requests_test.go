package lifecycle

import (
	"testing"

	"github.com/stretchr/testify/assert"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestOnlyAnEmptyVolumeThatIsAloneIsCommittedByItsNode(t *testing.T) {
	asking := func(request api.VolumeRequest) change { return func(f *Facts) { f.Volume.Spec.Request = &request } }
	empty := asking(api.VolumeRequest{})
	assert.True(t, IsCommitted(bound(requested, empty).Volume))

	for name, f := range map[string]Facts{
		"the node has not answered": bound(requested, empty, unreported),
		"it was withdrawn first":    bound(requested, empty, asked(Withdraw)),
		"it is ordered abandoned":   bound(requested, empty, ordered(abandonIt)),
		"it is of no claim":         bound(requested, empty, claimless),
		"it has companions":         bound(requested, asking(api.VolumeRequest{Companions: []string{"w"}})),
		"it is a restore":           bound(requested, asking(api.VolumeRequest{SourceSnapshot: "s"})),
		"it is a clone":             bound(requested, asking(api.VolumeRequest{SourceVolume: "w"})),
		"it may reuse a directory":  bound(requested, asking(api.VolumeRequest{Reuse: api.ReuseIfThere})),
	} {
		assert.False(t, IsCommitted(f.Volume), name)
	}
}

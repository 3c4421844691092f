package provision

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestRetriesBackOff(t *testing.T) {
	counts := newRefusals()
	attempt := &api.LocalPathVolume{Spec: api.VolumeSpec{Claim: api.ObjectReference{UID: "claim"}}}

	var waits []string
	for i := range 10 {
		attempt.UID = types.UID(strconv.Itoa(i))
		counts.note(attempt)
		waits = append(waits, counts.note(attempt).retryAfter(api.ReasonNoRoom, true).String())
	}
	require.Equal(t, "2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 5m0s 5m0s", strings.Join(waits, " "))
	first := newRefusals().note(attempt)
	require.Equal(t, lastRetry, first.retryAfter(api.ReasonUnsupported, true), "another try may freeze the source again")
}

package backups_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAVolumeWithAStandbyIsBackedUpAndRestored(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.Claim("data", s.Class(map[string]string{"standby": "true"}), "64Mi", h.On(s.a.name), func(claim *h.Claim) {
		claim.Labels = map[string]string{"app": "db"}
	})
	s.in(s.a, "data", writeWord("warm"))
	s.Listed("data .*Standby,Lag")

	s.restore("copy", s.Backup("-l", "app=db")[0])
	require.Equal(t, "warm", s.in(s.b, "copy", readWord))
	s.Listed("data .*Standby,Lag=0s")
}

package backups

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// A restore goes by this list, and a claim that it lacked would start empty.
func TestAListThatIsCutShortKeepsEachClaimsNewestBackup(t *testing.T) {
	var all []api.Backup
	for hour := range 100 {
		b := api.Backup{Snapshot: fmt.Sprint("s", hour), Taken: metav1.NewMicroTime(time.Unix(int64(hour)*3600, 0))}
		b.Claim.Name = "often"
		all = append(all, b)
	}
	all[0].Claim.Name = "seldom"

	kept, more := fit(all, 2000)
	require.Positive(t, more)
	assert.Len(t, kept, len(all)-int(more))
	assert.Equal(t, []string{"s99", "s0", "s98"}, []string{kept[0].Snapshot, kept[1].Snapshot, kept[2].Snapshot})
}

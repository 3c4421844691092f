package backups_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestTheAlertFiresForAClaimWhoseBackupIsOldOrMissing(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.claimWith("saved", writeWord("old"))
	s.claimWith("unasked", writeWord("old"))
	s.Claim("unsaved", s.Class(map[string]string{"nodeLoss": "restore"}), "1Mi", h.On(s.a.name))
	s.Bound("unsaved")
	s.Backup("saved")

	ages := map[string]float64{}
	h.Eventually(t, func(c *assert.CollectT) {
		_, page := h.Fetch(c, s.metricsAddress, "/metrics")
		for _, match := range lastSuccess.FindAllStringSubmatch(page, -1) {
			ages[match[1]] = secondsSince(c, match[2])
		}
		assert.Len(c, ages, 2)
		assert.Contains(c, page, `localpath_backups_ready{claim="saved",claim_namespace="`+s.Name+`"} 1`)
	})

	// The rule engine's clock starts at 0, so each series says how long before that its backup was taken.
	var series []string
	for claim, age := range ages {
		series = append(series, fmt.Sprintf(`{series: 'localpath_backup_last_success_timestamp_seconds{claim=%q}', values: %f+0x2000}`, claim, -age))
	}
	const firing = `count by (claim) (ALERTS{alertname="LocalPathBackupOld",alertstate="firing"})`
	testRules(t, `
  - interval: 1m
    input_series: [%s]
    promql_expr_test:
      - {expr: '%[2]s', eval_time: 25h, exp_samples: [{labels: '{claim="unsaved"}', value: 1}]}
      - {expr: '%[2]s', eval_time: 28h, exp_samples: [{labels: '{claim="unsaved"}', value: 1}, {labels: '{claim="saved"}', value: 1}]}
`, strings.Join(series, ", "), firing)
}

var lastSuccess = regexp.MustCompile(`(?m)^localpath_backup_last_success_timestamp_seconds{claim="(\w+)".*} (\S+)$`)

func secondsSince(t require.TestingT, timestamp string) float64 {
	seconds, err := strconv.ParseFloat(timestamp, 64)
	require.NoError(t, err)
	return float64(time.Now().Unix()) - seconds
}

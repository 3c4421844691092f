package csi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

var sampleLine = regexp.MustCompile(`(?m)^(localpath_\S+) (\S+)$`)

// requireAlerts has Prometheus' rule engine run for half an hour on one scrape, and checks what then fires.
// Gauges stay as they are, and counters go on at the same amount each minute.
func requireAlerts(t *testing.T, address string, up int, alerts ...string) {
	t.Helper()
	_, page := h.Fetch(t, address, "/metrics")
	series, firing := []string{fmt.Sprintf(`{series: 'up{service="localpath-metrics"}', values: %d+0x30}`, up)}, []string{}
	for _, match := range sampleLine.FindAllStringSubmatch(page, -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		require.NoError(t, err)
		step := 0.0
		if strings.Contains(match[1], "_count{") {
			step = value
		}
		series = append(series, fmt.Sprintf("{series: '%s', values: %f+%fx30}", match[1], value, step))
	}
	for _, alert := range alerts {
		firing = append(firing, fmt.Sprintf(`{labels: '{alertname="LocalPath%s"}', value: 1}`, alert))
	}
	h.Run(t, "promtool", "test", "rules", configFile(t, `
rule_files: [%q]
tests:
  - interval: 1m
    input_series: [%s]
    promql_expr_test:
      - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [%s]}
`, h.Project("deploy", "chart", "files", "alerts.yaml"), strings.Join(series, ", "), strings.Join(firing, ", ")))
}

// One pool is offline throughout. It has never held a volume, so it is no fault.
func TestEachAlertFiresOnItsFaultAlone(t *testing.T) {
	address, disk := h.FreeAddress(t), h.NewDisk(t, "ext4", 64*h.MiB)
	d := h.StartDriver(t, "--http-address", address,
		"--config", configFile(t, "pools: {default: {path: %s}, unused: {path: %s/elsewhere}}", disk.Path, h.TempDir(t)), "--pool-root", disk.Path)
	awaitMetric(t, address, `pool_online{pool="unused"} 0`)
	v, root := d.Create("v", h.Kind{}, h.MiB), filepath.Join(disk.Path, "v")
	requireAlerts(t, address, 1)
	requireAlerts(t, address, 0, "Down")

	request := d.PublishRequest(v)
	require.NoError(t, os.WriteFile(filepath.Join(d.Dir, "pods"), nil, 0o600))
	_, err := d.NodePublishVolume(t.Context(), request)
	h.RequireCode(t, err, codes.Internal, "not a directory")
	requireAlerts(t, address, 1, "OperationsFailing")

	require.NoError(t, write(dataPath(v.Kind, root), pattern(1, 2*h.MiB)))
	d.Restart()
	awaitMetric(t, address, `volume_over_size{.*} 1`)
	requireAlerts(t, address, 1, "VolumeOverSize")

	require.NoError(t, os.RemoveAll(root))
	d.Restart()
	awaitMetric(t, address, `volume_data_missing{.*} 1`)
	requireAlerts(t, address, 1, "DataMissing")

	d.Delete(v)
	record := filepath.Join(disk.Path, ".localpath", "volumes", "w.json")
	require.NoError(t, os.WriteFile(record, []byte("{"), 0o600))
	d.Restart()
	requireAlerts(t, address, 1, "DataMissing")

	require.NoError(t, os.Remove(record))
	d.Restart()
	awaitEmpty(t, disk.Path, ".localpath/trash")
	_, available := h.Statfs(t, disk.Path)
	require.NoError(t, write(filepath.Join(disk.Path, "stranger"), pattern(1, available-h.MiB)))
	requireAlerts(t, address, 1, "PoolFull")

	disk.Unmount()
	awaitMetric(t, address, `pool_online{pool="default"} 0`)
	requireAlerts(t, address, 1, "PoolOffline")
}

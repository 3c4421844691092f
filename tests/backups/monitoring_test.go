package backups_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// prometheus is a real server. Its alert rules are the shipped ones, but fire at once.
type prometheus struct{ address string }

var pendingTime = regexp.MustCompile(`(?m)^ +for: .*\n`)

func startPrometheus(t *testing.T, targets ...string) prometheus {
	t.Helper()
	p, dir := prometheus{address: h.FreeAddress(t)}, h.TempDir(t)
	rules, err := os.ReadFile(h.Project("deploy", "chart", "files", "alerts.yaml"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), pendingTime.ReplaceAll(rules, nil), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), fmt.Appendf(nil, `
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs: [{job_name: localpath, static_configs: [{targets: [%s], labels: {service: localpath-metrics}}]}]
`, strings.Join(targets, ", ")), 0o600))
	h.StartProcess(t, "prometheus", "--config.file", filepath.Join(dir, "config.yaml"), "--storage.tsdb.path", dir, "--web.listen-address", p.address)
	return p
}

// query returns the labels of each series in the result.
func (p prometheus) query(t require.TestingT, expression string) (series []map[string]string) {
	code, body := h.Fetch(t, p.address, "/api/v1/query?query="+url.QueryEscape(expression))
	require.Equal(t, http.StatusOK, code, "%s: %s", expression, body)
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(body), &answer))
	for _, result := range answer.Data.Result {
		series = append(series, result.Metric)
	}
	return series
}

// awaitFiring takes each alert's name, and the claim that it is about if there is one.
func (p prometheus) awaitFiring(t *testing.T, want ...string) {
	t.Helper()
	h.Eventually(t, func(c *assert.CollectT) {
		var firing []string
		for _, labels := range p.query(c, `ALERTS{alertstate="firing"}`) {
			firing = append(firing, strings.TrimSpace(strings.TrimPrefix(labels["alertname"], "LocalPath")+" "+labels["claim"]))
		}
		assert.ElementsMatch(c, want, firing)
	})
}

// dashboardQueries reads the dashboard from the manifests that are shipped.
func dashboardQueries(s *site) (queries []string) {
	s.T.Helper()
	manifests, err := os.ReadFile(h.Project("deploy", "monitoring.yaml"))
	require.NoError(s.T, err)
	documents := strings.Split(string(manifests), "\n---\n")
	isDashboard := func(document string) bool { return strings.Contains(document, "grafana_dashboard") }
	var configMap corev1.ConfigMap
	require.NoError(s.T, yaml.Unmarshal([]byte(documents[slices.IndexFunc(documents, isDashboard)]), &configMap))

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(s.T, json.Unmarshal([]byte(configMap.Data["localpath.json"]), &dashboard))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(s.T, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(s.T, queries)
	return queries
}

func TestARealPrometheusRaisesEachAlertAndAnswersTheDashboard(t *testing.T) {
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	schedule := s.Schedule("localpath-atomic", func(spec *api.ScheduleSpec) {
		spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "far"}}
	})
	p := startPrometheus(t, s.metricsAddress, s.a.Address)
	s.Claim("far", "localpath", "8Mi", h.On(s.b.name), func(claim *h.Claim) { claim.Labels = map[string]string{"app": "far"} })
	s.Bound("far")
	warm := s.Class(map[string]string{"standby": "true"})
	s.Claim("warm", warm, "8Mi", h.On(s.a.name))
	s.Listed("warm .*Standby,Lag")
	nextMinute := time.Now().Truncate(time.Minute).Add(time.Minute)
	s.claimWith("data", randomFile("file", 2))
	backup := s.Backup("data")[0]
	s.AwaitCondition(schedule, "True Waiting")
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Len(c, p.query(c, "localpath_schedule_ready == 1 or localpath_pool_online"), 2)
	})
	p.awaitFiring(t)

	t.Log("A volume fills, a backup is damaged, the next cannot reach its store, and a move's destination hangs.")
	s.claimWith("full", randomFile("file", 60))
	corruptLargestPack(t, store, s.Bound("data").Name)
	s.refused("DAMAGED", "backups", "check", "-n", s.Name, backup)
	s.AddStore("away", h.DirectoryStore(t, "/nowhere").Settings)
	s.ask("failing", "away")
	s.b.Kill()
	s.Localpath("move", "-n", s.Name, "full", "--to", s.b.ID, "--wait=false")
	t.Cleanup(func() { s.Kubectl(t, "delete", "localpathmoves", "--all") })
	s.a.Kill()
	s.a.Start() // It measures its volumes when it starts.
	faults := []string{"VolumeNearlyFull full", "BackupDamaged data", "BackupFailing data", "BackupOld data", "RequestStuck"}
	p.awaitFiring(t, faults...)

	t.Log("A node goes down, and its claim misses a run.")
	s.setReady(s.b, false)
	s.Claim("alone", warm, "8Mi", h.On(s.a.name))
	time.Sleep(time.Until(nextMinute))
	s.RunOnce(schedule)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Len(c, p.query(c, `ALERTS{alertname="LocalPathNodeDown",claim="far"} or ALERTS{alertname="LocalPathScheduleMissed"}`), 2)
		assert.Len(c, p.query(c, `ALERTS{alertname="LocalPathStandbyMissing",claim="alone"}`), 1)
	})
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Len(c, p.query(c, `localpath_standby_lag_seconds{claim="warm"} > 10`), 1)
	})

	for _, query := range dashboardQueries(s) {
		// A query of faults that have ended is empty now, so each is looked at over the whole test.
		h.Eventually(t, func(c *assert.CollectT) {
			assert.NotEmpty(c, p.query(c, "max_over_time(("+query+")[5m:1s]) > 0"), query)
		})
	}
}

func TestEveryAlertGivesItsCure(t *testing.T) {
	text, err := os.ReadFile(h.Project("deploy", "chart", "files", "alerts.yaml"))
	require.NoError(t, err)
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations struct{ Description string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &file))
	for _, rule := range file.Groups[0].Rules {
		assert.Regexp(t, `(localpath|kubectl) \S`, rule.Annotations.Description, rule.Alert)
	}
}

// testRules runs one case of promtool's on the shipped alerts.
func testRules(t *testing.T, format string, args ...any) {
	t.Helper()
	head := fmt.Appendf(nil, "rule_files: [%q]\ntests:", h.Project("deploy", "chart", "files", "alerts.yaml"))
	file := filepath.Join(h.TempDir(t), "rules.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(head, format, args...), 0o600))
	h.Run(t, "promtool", "test", "rules", file)
}

func TestARunThatPassesWithNoControllerRaisesTheAlert(t *testing.T) {
	testRules(t, `
  - interval: 1m
    input_series:
      - {series: 'localpath_schedule_next_run_timestamp_seconds{schedule="nightly"}', values: 7200+0x10 stale}
      - {series: localpath_controller_leading, values: 1+0x10 stale}
    promql_expr_test:
      - {expr: '%[1]s', eval_time: 119m, exp_samples: []}
      - {expr: '%[1]s', eval_time: 150m, exp_samples: [{labels: '{schedule="nightly"}', value: 1}]}
`, `count by (schedule) (ALERTS{alertstate="firing"})`)
}

func TestAStandbyThatStaysBehindRaisesTheAlert(t *testing.T) {
	testRules(t, `
  - interval: 1m
    input_series:
      - {series: 'localpath_standby_lag_seconds{claim="behind"}', values: 0+60x10}
      - {series: 'localpath_standby_lag_seconds{claim="busy"}', values: 8+0x10}
    promql_expr_test:
      - {expr: '%[1]s', eval_time: 7m, exp_samples: []}
      - {expr: '%[1]s', eval_time: 9m, exp_samples: [{labels: '{claim="behind"}', value: 1}]}
`, `count by (claim) (ALERTS{alertname="LocalPathStandbyBehind",alertstate="firing"})`)
}

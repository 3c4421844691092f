package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

const (
	fqdn      = "ip-10-120-213-145.eu-central-1.compute.internal"
	awkward   = 1023<<30 + 12345
	longClaim = "prometheus-kube-prometheus-stack-prometheus-db-prometheus-kube-prometheus-stack-prometheus-0"
)

func requireNarrow[T any](t *testing.T, columns []table.Column[T], rows ...T) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, table.Write(&out, table.Layout{}, columns, rows))
	for line := range strings.SplitSeq(out.String(), "\n") {
		assert.LessOrEqual(t, len(line), 100, line)
	}
	t.Log("\n" + out.String())
	return out.String()
}

func TestTablesFitWithRealNames(t *testing.T) {
	v := inventory.Volume{
		Namespace: "observability-production", Claim: longClaim, Node: fqdn, Size: awkward, Used: new(int64(awkward)), State: "Ready",
	}
	assert.Regexp(t, `prometh\S*-0 +ip-10-120-213-145 +1023Gi`, requireNarrow(t, volumeColumns(), v))

	unowned := v
	unowned.Claim, unowned.Name = "", "pvc-0f3c9e52-6f0b-4c1e-9a55-1d2f3b4c5d6e"
	unowned.State, unowned.NodeState = inventory.Unowned, inventory.NodeNotReady
	assert.Regexp(t, `pvc-.* Unowned,NodeNotReady`, requireNarrow(t, volumeColumns(), v, unowned))

	pool := inventory.Pool{Node: fqdn, State: "FilesystemChanged", Pool: api.Pool{
		Name: "nvme-instance-store", Total: awkward, Used: awkward, Available: awkward, Promised: awkward, Reservable: awkward,
	}}
	requireNarrow(t, poolColumns(), pool)
}

func TestFiguresThatANodeHasNotReportedAreNotShownAsZero(t *testing.T) {
	offline := inventory.Pool{Node: "n1", State: "Offline", Pool: api.Pool{Name: "default"}}
	assert.Regexp(t, `default +- +- +- `, requireNarrow(t, poolColumns(), offline))
}

func TestShortSize(t *testing.T) {
	for size, want := range map[int64]string{0: "0", 1000: "1000", 1 << 20: "1Mi", 12_345_678: "11.8Mi", 104_847_000: "100Mi"} {
		assert.Equal(t, want, shortSize(size))
	}
}

func TestReleasedJSONKeysStay(t *testing.T) {
	requireKeys := func(row any, keys string) {
		text, err := json.Marshal(row)
		require.NoError(t, err)
		for key := range strings.FieldsSeq(keys) {
			assert.Contains(t, string(text), `"`+key+`":`)
		}
	}

	requireKeys(inventory.Volume{Kind: "image", Used: new(int64), Enforced: new(false), Problem: "p", KeptUntil: &time.Time{}},
		"name namespace claim node nodeID pool path kind sizeBytes usedBytes enforced state problem keptUntil")
	requireKeys(inventory.Pool{Pool: api.Pool{Total: 1, Reservable: 1}}, "name path total reservable node nodeID state")
}

func TestFailingWorkIsNamedUnderTheTable(t *testing.T) {
	pool := inventory.Pool{Node: "n1", Pool: api.Pool{Name: "fast"}}
	pool.Failures = []api.Failure{{Work: "purge a volume", Message: "not permitted", Bytes: 40 << 20}}
	assert.Equal(t,
		[]string{"Pool fast on n1 keeps failing to purge a volume, and keeps 40Mi taken: not permitted. See localpath doctor node/n1"},
		failureRemarks([]inventory.Pool{pool}))
}

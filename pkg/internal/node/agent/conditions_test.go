package agent

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func readinessOf(t *testing.T, conditions []metav1.Condition) string {
	t.Helper()
	require.Len(t, conditions, 1)
	return string(conditions[0].Status) + " " + conditions[0].Reason
}

func TestDataIsReadyWhileItCanBeUsed(t *testing.T) {
	var conditions []metav1.Condition
	for want, status := range map[string]api.DataStatus{
		"True Ready":            {Phase: api.PhaseReady},
		"True OverSize":         {Phase: api.PhaseReady, Reason: api.ReasonOverSize},
		"False StoppedOverSize": {Phase: api.PhaseReady, Reason: api.ReasonStopped},
		"False Copying":         {Phase: api.PhaseCopying},
		"False NoRoom":          {Phase: api.PhaseRefused, Reason: api.ReasonNoRoom},
		"False PoolOffline":     {Phase: api.PhaseUnavailable, Reason: api.ReasonPoolOffline},
		"False Deleted":         {Phase: api.PhaseDeleted},
	} {
		setDataReady(&conditions, status)
		require.Equal(t, want, readinessOf(t, conditions))
	}
}

func TestAConditionCausesNoWriteOfItsOwn(t *testing.T) {
	var conditions []metav1.Condition
	setDataReady(&conditions, api.DataStatus{})
	require.Empty(t, conditions, "the node has nothing to report yet")

	setDataReady(&conditions, api.DataStatus{Phase: api.PhaseReady})
	first := slices.Clone(conditions)
	setDataReady(&conditions, api.DataStatus{Phase: api.PhaseReady})
	require.Equal(t, first, conditions)
}

func TestANodeIsReadyWhileAllItsPoolsAreOnline(t *testing.T) {
	online, missing := api.Pool{Condition: api.PoolOnline}, api.Pool{Condition: api.PoolDiskMissing}
	var status api.NodeStatus
	for want, pools := range map[string][]api.Pool{
		"False NoPools":     nil,
		"True Online":       {online, online},
		"False DiskMissing": {online, missing},
	} {
		status.Pools = pools
		setNodeReady(&status)
		require.Equal(t, want, readinessOf(t, status.Conditions))
	}
}

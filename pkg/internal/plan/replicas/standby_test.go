package replicas

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestOnlyAFreshStandbyTakesOverByItself(t *testing.T) {
	const lastHeard = 10_000
	for name, c := range map[string]struct {
		behind, silentFor int64
		confirmedEvery    time.Duration
		refusal           string
	}{
		"at its limit":            {behind: 300},
		"past its limit":          {behind: 301, refusal: "up to 5m1s behind, and its failoverLag is 5m0s"},
		"idle":                    {behind: 9000, confirmedEvery: 8 * time.Second},
		"idle, but rarely seen":   {behind: 9000, confirmedEvery: 6 * time.Minute, refusal: "up to 6m0s behind"},
		"rarely seen, but recent": {behind: 60, confirmedEvery: 6 * time.Minute},
		"long silent":             {silentFor: 601, refusal: "last heard more than 10m0s ago"},
	} {
		source, standby := copyOn("a", api.RoleServing, 0), standbyOn("b", 0, lastHeard-c.behind)
		source.Status.Armed = &api.Lease{Follower: standby.Spec.ID, Term: 7}
		standby.Spec.FailoverLag = &metav1.Duration{Duration: 5 * time.Minute}
		standby.Status.Lapse = &api.Lapse{Term: 7, LastGranted: *atSecond(lastHeard)}
		standby.Status.Current, standby.Status.ConfirmedEvery.Duration = c.confirmedEvery > 0, c.confirmedEvery
		f := servedFromA(0, map[string]NodeState{"a": NotReady}, source, standby)
		f.Now = atSecond(lastHeard + c.silentFor).Time

		order, notice := f.orderRevocation(), f.noticeOfStaleStandby()
		if c.refusal == "" {
			require.True(t, order.isSet(), name)
			require.EqualValues(t, 7, order.Replica.Spec.Revoke, name)
			require.Zero(t, notice, name)
		} else {
			require.False(t, order.isSet(), name)
			require.Equal(t, "StandbyTooOld", notice.Reason, name)
			require.Contains(t, notice.Message, c.refusal, name)
		}
	}
}

func TestAnIdleVolumeThatIsRarelySeenShowsThatAsItsLag(t *testing.T) {
	lag := func(confirmedEvery time.Duration, node NodeState) time.Duration {
		standby := standbyOn("b", 0, 0)
		standby.Status.Current, standby.Status.ConfirmedEvery.Duration = true, confirmedEvery
		f := servedFromA(0, map[string]NodeState{"b": node}, standby)
		f.Now = atSecond(3600).Time
		lag, _ := f.LagOf(standby)
		return lag
	}
	require.Zero(t, lag(8*time.Second, Ready))
	require.Equal(t, time.Minute, lag(time.Minute, Ready))
	require.Equal(t, time.Hour, lag(8*time.Second, NotReady), "what a silent node once said")
}

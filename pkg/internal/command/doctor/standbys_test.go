package doctor_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// addStandby gives claim data one on n2, which is yet to be filled.
func (w *world) addStandby() *api.ReplicaStatus {
	standby := add(&w.Replicas, *replicas.New("id-n2", api.Replica{ID: "standby", Handle: "pv-data", Role: api.RoleFollowing}))
	standby.Spec.NodeName, standby.Spec.Members, standby.Status.Role = "n2", 1, api.RoleFollowing
	return &standby.Status
}

func TestAStandbyThatIsMissingOrBehindIsNamed(t *testing.T) {
	ago := func(age time.Duration) *metav1.Time { return new(metav1.NewTime(time.Now().Add(-age))) }
	full := &api.ReplicaProblem{Message: "its disk is full"}
	play(t, []scenario{
		{"in step", "pvc/data", func(w *world) { w.addStandby().Instant = ago(0) }, nil},
		{"missing", "pvc/data", func(w *world) {
			w.PVs[0].Annotations = map[string]string{"localpath.io/standby": "true"}
		}, []string{"it has no standby => add a node"}},
		{"being filled", "pvc/data", func(w *world) { w.addStandby() }, []string{"^open .*on node n2 is being filled"}},
		{"never filled", "pvc/data", func(w *world) { w.addStandby().Problem = full }, []string{"cannot take over: its disk is full"}},
		{"behind", "pvc/data", func(w *world) { w.addStandby().Instant = ago(time.Hour) }, []string{"up to 1h0m.* behind: its rounds are slow"}},
		{"rarely looked at", "pvc/data", func(w *world) {
			status := w.addStandby()
			status.Instant, status.Current, status.ConfirmedEvery.Duration = ago(time.Hour), true, 2*time.Minute
		}, []string{"up to 2m0s behind"}},
		{"in trouble", "pvc/data", func(w *world) {
			status := w.addStandby()
			status.Instant, status.Problem = ago(0), full
		}, []string{"is in trouble: its disk is full"}},
	})
}

func TestAStandbyThatHasOutlivedItsVolumeIsNamed(t *testing.T) {
	play(t, []scenario{
		{"no PV and no volume", "", func(w *world) {
			w.addStandby().Instant = new(metav1.Now())
			w.PVs, w.facts.Claims, w.facts.Pods, w.LocalVolumes = nil, nil, nil, nil
			add(&w.LocalNodes[1].Status.Replicas, api.ReplicaOnDisk{Replica: api.Replica{ID: "standby", Handle: "pv-data", Role: api.RoleFollowing}})
		}, []string{"a copy that is Standby .* on node n2, and no other copy is Ready"}},
	})
}

package plan_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/rollbackplan"
)

func TestARollbackThatWouldMixOrLoseDataIsRefused(t *testing.T) {
	member := api.RollbackMember{
		Claim: api.LocalReference{Name: "data", UID: meta("data").UID}, Snapshot: api.LocalReference{Name: "nightly", UID: meta("nightly").UID},
	}
	refusals{
		"restore it to a new claim": func(w *world) { w.addSnapshot("nightly", "wal", "n1") },
		"was left on node n2":       func(w *world) { w.addSnapshot("nightly", "data", "n2") },
		"a group is rolled back whole": func(w *world) {
			w.addSnapshot("nightly", "data", "n1")
			w.snapshots["nightly"].Spec.Group = &api.SnapshotGroup{Handle: "group", Members: []string{"one", "two"}}
		},
		"present data cannot be kept": func(w *world) { w.volumes["data"].Status.Phase = "" },
		"is taking over":              func(w *world) { w.volumes["data"].Spec.Cutover = true },
		"nothing would make it again": func(w *world) { w.pod.OwnerReferences = nil },
		"is gone":                     func(w *world) { w.disks["n1"].Spec.GoneSince = new(metav1.Now()) },
		"has a hostPath":              (*world).addHostPathPod,
	}.check(t, func(w *world) error {
		if w.snapshots["nightly"] == nil {
			w.addSnapshot("nightly", "data", "n1")
		}
		_, err := rollbackplan.Make(t.Context(), w.client(), api.RollbackSpec{Namespace: "shop", Members: []api.RollbackMember{member}, RestartPods: true})
		return err
	})
}

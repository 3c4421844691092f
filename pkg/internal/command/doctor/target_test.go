package doctor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/localpath-csi/localpath/pkg/internal/command/doctor"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

func TestParseTarget(t *testing.T) {
	for _, c := range []struct{ args, given, want string }{
		{"x", "", "usual/x"},
		{"shop/x", "", "shop/x"},
		{"pod/x", "", "pod/x, pod/usual/x"},
		{"po/x", "usual", "pod/usual/x, po/x"},
		{"pod x", "", "pod/usual/x"},
		{"PersistentVolumeClaims x", "", "claim/usual/x"},
		{"claim/shop/x", "", "claim/shop/x"},
		{"pv x", "usual", "pv/x"},
		{"no n1.example.test", "", "node/n1.example.test"},
		{"statefulset.apps x", "", "statefulset/usual/x"},
		{"volumesnapshots.v1.snapshot.storage.k8s.io x", "", "volumesnapshot/usual/x"},
	} {
		readings, err := doctor.ParseTarget(strings.Fields(c.args), c.given, "usual")
		require.NoError(t, err, c.args)

		var got []string
		for _, target := range readings {
			got = append(got, target.String())
		}
		assert.Equal(t, c.want, strings.Join(got, ", "))
	}

	for _, args := range []string{"pod/", "/x", "deploy x", "a/b/c", "node/a/b", "pod/a/b/c", "pod.apps x"} {
		_, err := doctor.ParseTarget(strings.Fields(args), "", "usual")
		assert.Error(t, err, args)
	}
}

func TestATargetIsAllThatIsSpokenOf(t *testing.T) {
	// Pod new shares claim data with db-0, cannot reach it, and lacks another. Node n2 and the controller are down.
	troubled := func(w *world) {
		w.addBoundClaim("far", "n2")
		w.Nodes[1].Status.Conditions = nil
		w.facts.Controller.Status.AvailableReplicas = 0
		w.addPod("new", "data", "absent").Spec.NodeSelector = map[string]string{"a": "b"}
	}
	withSet := func(w *world) {
		troubled(w)
		set := add(&w.facts.StatefulSets, appsv1.StatefulSet{ObjectMeta: meta("db")})
		set.Spec.Replicas = new(int32(2))
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: meta("log")}}
		w.facts.Pods[0].OwnerReferences = []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}}
	}

	play(t, []scenario{
		{"a healthy pod", "pod/db-0", troubled, nil},
		{"a healthy PV", "pv/pv-data", troubled, nil},
		{"a pod", "pod/new", troubled, []string{"claim absent does not exist", "nodeSelector"}},
		{"a claim", "pvc/data", troubled, []string{"^pod/shop/new: .*nodeSelector"}},
		{"a bare name", "far", troubled, []string{"^claim/shop/far: .*NotReady"}},
		{"a node", "node/n2", troubled, []string{"^node/n2: node n2 is NotReady", "^claim/shop/far"}},
		{"a StatefulSet", "sts/db", withSet, []string{"^open statefulset/shop/db: 1 of its 2 pods"}},

		{"a StatefulSet's claim without a pod", "sts/db", func(w *world) {
			withSet(w)
			w.addBoundClaim("log-db-1", "n2")
		}, []string{"^claim/shop/log-db-1: .*NotReady"}},

		{"a StatefulSet that cannot create", "sts/db", func(w *world) {
			withSet(w)
			w.addWarning("db", "FailedCreate", "exceeded quota", 0)
		}, []string{"exceeded quota"}},
	})
}

func TestOnlyWhatWasCheckedIsCalledFine(t *testing.T) {
	report := newWorld().examine(t)
	assert.Equal(t, doctor.Report{Checked: doctor.Tally{doctor.Pod: 1, doctor.Claim: 1, doctor.Node: 2}}, report)

	play(t, []scenario{
		{"no right", "pod/db-0", func(w *world) { w.facts.Unread = []inventory.Resource{"events"} }, []string{`^open .*\[events\]`}},
		{"no Deployment", "", func(w *world) { w.facts.Controller = nil }, []string{"^open .* controller was not checked"}},
		{"another driver's", "pvc/data", func(w *world) { w.PVs[0].Spec.CSI.Driver = "other" }, []string{"^open .* not checked"}},
	})
}

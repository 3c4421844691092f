package control_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func requirePolicy(t *testing.T, s *h.Space, name string, want corev1.PersistentVolumeReclaimPolicy) {
	t.Helper()
	var pv corev1.PersistentVolume
	s.Read(t, name, &pv)
	require.Equal(t, want, pv.Spec.PersistentVolumeReclaimPolicy)
}

func awaitNoOpenJournal(s *h.Space) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var open corev1.ConfigMapList
		require.NoError(c, s.List(s.T.Context(), &open, client.MatchingLabels{"localpath.io/journal": "unfinished"}))
		assert.Empty(c, open.Items)
	})
}

// seeded makes a bound claim with a file in it.
func seeded(t *testing.T, s *h.Space, m *h.Machine, name string) (pv *corev1.PersistentVolume, proof string) {
	t.Helper()
	s.Claim(name, "localpath", "1Mi", h.On(m.Node.Name))
	pv = s.Bound(name)
	return pv, seed(t, s.Volume(pv).Status.Path)
}

// relabel gives repin something to do.
func relabel(s *h.Space, m *h.Machine, label string) {
	s.T.Helper()
	s.Merge(m.Node, `{"metadata":{"labels":{%q:%q}}}`, corev1.LabelHostname, label)
}

// staticTwin binds a second PV with the same handle to a claim of its own.
func staticTwin(s *h.Space, pv *corev1.PersistentVolume, name string) *corev1.PersistentVolume {
	s.T.Helper()
	twin := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-" + name}, Spec: *pv.Spec.DeepCopy()}
	twin.Spec.ClaimRef = nil
	twin.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	s.Add(twin)
	s.Claim(name, "localpath", "1Mi", func(claim *h.Claim) { claim.Spec.VolumeName = twin.Name })
	return s.Bound(name)
}

func forceDelete(s *h.Space, pv *corev1.PersistentVolume) {
	s.T.Helper()
	require.NoError(s.T, s.Delete(s.T.Context(), pv))
	s.Merge(pv, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone(pv)
}

func TestAReclaimedPVNeverDeletesWhatAnotherStillUses(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	a, proof := seeded(t, s, m, "a")
	b := staticTwin(s, a, "b")
	_, err := s.CLI("eject", b.Name)
	require.ErrorContains(t, err, "PV "+a.Name+" names the same volume")
	s.Remove(&h.Claim{ObjectMeta: s.Meta("a")})
	s.Event(a.Name, "DataStillWanted.*PV "+b.Name)
	awaitOutput(s, "The data is kept while PV "+b.Name, "doctor", "pv/"+a.Name)

	t.Log("The second PV is absent in mid-replacement, for as long as it takes the lifecycle to see that.")
	relabel(s, m, "other")
	reached, release := controller.Hold("POST .*/persistentvolumes$")
	repin := h.StartProcess(t, h.Binary(), "repin", b.Name, "--kubeconfig", s.Kubeconfig())
	reached()
	s.Event(a.Name, "DataStillWanted.*localpath-repin-"+b.Name)
	release()
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, repin.Log(), "done") })
	require.FileExists(t, proof)

	t.Log("It is deleted from under its claim, and written again.")
	b = s.Bound("b")
	forceDelete(s, b)
	s.Event(a.Name, "DataStillWanted.*claim "+s.Name+"/b asks for it")
	s.Add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: b.Name}, Spec: b.Spec})
	s.Merge(&h.Claim{ObjectMeta: s.Meta("b")}, `{"metadata":{"annotations":{"poked":"yes"}}}`)
	s.Bound("b")

	t.Log("It is ejected, once the first PV is gone in the way that the refusal names.")
	_, err = s.CLI("eject", b.Name)
	require.ErrorContains(t, err, "PV "+a.Name+" names the same volume")
	s.Merge(a, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.Remove(a)
	s.AwaitGone(a)
	s.Localpath("eject", b.Name)
	require.Equal(t, proof, s.Bound("b").Spec.Local.Path+"/proof")
	require.FileExists(t, proof)
}

func TestAnOrderWaitsForWhatTheCacheHasNotSeen(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	a, proof := seeded(t, s, m, "a")

	// The list is that of the survey before the order. What the cache showed is out of date by the time it is answered.
	reached, release := controller.Hold("GET /api/v1/persistentvolumes$")
	s.Remove(&h.Claim{ObjectMeta: s.Meta("a")})
	reached()
	b := staticTwin(s, a, "b")
	release()
	s.Event(a.Name, "DataStillWanted.*PV "+b.Name)
	require.NotContains(t, controller.Log(), "Gave an order")
	require.FileExists(t, proof)
}

func TestAClaimThatIsDeletedInAnInterruptedReplacementLosesNothing(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	for i, step := range []string{"PATCH .*/persistentvolumes/", "DELETE .*/persistentvolumes/", "POST .*/persistentvolumes$"} {
		name := fmt.Sprint("c", i)
		pv, proof := seeded(t, s, m, name)
		relabel(s, m, name)

		reached, _ := controller.Hold(step)
		repin := h.StartProcess(t, h.Binary(), "repin", pv.Name, "--kubeconfig", s.Kubeconfig())
		reached()
		repin.Kill()
		controller.Kill()

		retain := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`))
		require.NoError(t, client.IgnoreNotFound(s.Patch(t.Context(), pv, retain)))
		s.Remove(&h.Claim{ObjectMeta: s.Meta(name)})
		controller.Start()
		awaitNoOpenJournal(s)

		if i == 0 {
			// The request is planned again. Until it has ended, its writes would be taken for the next round's.
			s.Kubectl(t, "wait", "--for=jsonpath={.status.ended}", "localpathreplacement/"+pv.Name, "--timeout", h.Patience.String())
			requirePolicy(t, s, pv.Name, corev1.PersistentVolumeReclaimRetain)
		} else {
			// The PV was Retain already, so nothing shows that the admin has asked for that.
			s.Event(pv.Name, "MovedToTrash.*at least 7 days")
			s.AwaitGone(pv)
			s.Listed(name + " .* Trashed")
			s.Localpath("undelete", pv.Name)
			s.Bound(name)
		}
		require.FileExists(t, proof)
	}
}

// leaveOldJournal writes a repin's journal as the command line of format 1 did.
func leaveOldJournal(s *h.Space, old *corev1.PersistentVolume) {
	s.T.Helper()
	next := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: old.Labels, Annotations: old.Annotations}, Spec: old.Spec}
	text, err := json.Marshal(map[string]*corev1.PersistentVolume{"old": old, "new": next})
	require.NoError(s.T, err)

	s.Add(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.System, Name: "localpath-repin-" + old.Name, Labels: map[string]string{"localpath.io/journal": "unfinished"}},
		Data:       map[string]string{"verb": "repin", "replacement.json": string(text)},
	})
	s.Merge(old, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
}

func TestJournalsOfFormat1AreFinishedOrDropped(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	pvs, proofs := map[string]*corev1.PersistentVolume{}, map[string]string{}
	for _, name := range []string{"untouched", "stale", "ending", "absent", "absent-unclaimed"} {
		pvs[name], proofs[name] = seeded(t, s, m, name)
	}

	controller.Kill()
	for _, pv := range pvs {
		leaveOldJournal(s, pv)
	}
	require.NoError(t, s.Delete(t.Context(), pvs["ending"]))
	forceDelete(s, pvs["absent"])
	forceDelete(s, pvs["absent-unclaimed"])
	s.Remove(&h.Claim{ObjectMeta: s.Meta("stale")})
	s.Remove(&h.Claim{ObjectMeta: s.Meta("absent-unclaimed")})
	controller.Start()

	awaitNoOpenJournal(s)
	s.Event(pvs["untouched"].Name, "ReplacementDropped.*left as Retain, and was Delete")

	for name, want := range map[string]corev1.PersistentVolumeReclaimPolicy{
		"untouched": "Retain", "stale": "Retain", "absent-unclaimed": "Retain", "ending": "Delete", "absent": "Delete",
	} {
		requirePolicy(t, s, pvs[name].Name, want)
		require.FileExists(t, proofs[name])
	}
	require.NotEqual(t, pvs["ending"].UID, s.Bound("ending").UID)
	s.Bound("absent")
}

func TestImportBindsALostClaimAndSparesAPlainPV(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	lost, proof := seeded(t, s, m, "lost")
	forceDelete(s, lost)
	s.Listed("lost .* Unowned")
	s.Localpath("import", lost.Name)
	require.Equal(t, lost.Spec.ClaimRef.UID, s.Bound("lost").Spec.ClaimRef.UID)
	require.FileExists(t, proof)

	shared, proof := seeded(t, s, m, "shared")
	s.Merge(shared, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("shared")})
	s.Remove(shared)
	relabel(s, m, s.Name)
	plain := s.RancherPV("plain", "", "", s.Name, func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: filepath.Dir(proof)}}
	})
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.CLI("import", shared.Name)
		assert.ErrorContains(c, err, "PV "+plain.Name+" uses its directory")
	})
}

func TestUndeleteIntoAMissingNamespaceChangesNothing(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	claim := s.Claim("data", s.Class(map[string]string{"keepDeleted": "1h"}), "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	s.Volume(pv)
	s.Remove(claim)
	s.Listed("data .* Trashed")

	_, err := s.CLI("undelete", pv.Name, "--claim", "gone/data")
	require.ErrorContains(t, err, "namespace gone does not exist: run kubectl create namespace gone")
	require.Empty(t, m.Volumes(t))
}

func TestMissingDataGetsItsGraceBeforeAClaimIsReplaced(t *testing.T) {
	s, _, m := start(t, 10*h.MiB, "--recreate-lost-claims")
	s.Claim("data", s.Class(map[string]string{"nodeLoss": "recreate"}), "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	dir := s.Volume(pv).Status.Path

	m.Kill()
	require.NoError(t, os.Rename(dir, dir+".away"))
	m.Start()
	s.Event("data", "VolumeAway.*Unless it is back by")
	require.NotContains(t, s.Kubectl(t, "-n", s.Name, "get", "events"), "ReplacingLostVolume")

	require.NoError(t, os.Rename(dir+".away", dir))
	h.Eventually(t, func(c *assert.CollectT) {
		assert.NotContains(c, s.Volume(pv).Annotations, "localpath.io/missing-since")
	})
}

func TestAPlainPVKeepsDataThatWasOrderedDeleted(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	relabel(s, m, s.Name)
	pv, proof := seeded(t, s, m, "data")
	object := s.Volume(pv)
	awaitOrder := func(want bool) {
		t.Helper()
		h.Eventually(t, func(c *assert.CollectT) {
			var now api.LocalPathVolume
			s.Read(c, object.Name, &now)
			assert.Equal(c, want, now.Spec.Order != nil)
		})
	}

	t.Log("The order is given while the driver is down, and a local PV takes it back.")
	m.Kill()
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data")})
	awaitOrder(true)
	rescue := s.RancherPV("rescue", "", "", s.Name, func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: object.Status.Path}}
	})
	awaitOrder(false)

	t.Log("The object is rebuilt, and does not know its directory until the driver is back.")
	s.Remove(object)
	awaitOrder(false)
	m.Start()
	s.Volume(pv)
	s.Event(pv.Name, "DataStillWanted.*PV "+rescue.Name+" uses its directory")
	require.FileExists(t, proof)
}

func TestAReplacementSparesAClaimThatIsEndingAndTheLastReadyReplica(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	owned := func(pod *h.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: m.Node.Name, UID: m.Node.UID, Controller: new(true)}}
	}
	pvs := map[string]string{}
	for _, name := range []string{"db-0", "db-1", "ending"} {
		pv, _ := seeded(t, s, m, name)
		pvs[name] = pv.Name
		s.Pod(name, h.Using(name), owned)
		s.Scheduled(name)
	}
	relabel(s, m, "other")

	require.NoError(t, s.Delete(t.Context(), &h.Claim{ObjectMeta: s.Meta("ending")}))
	_, err := s.CLI("repin", pvs["ending"], "--restart-pods")
	require.ErrorContains(t, err, "ending is being deleted")

	setReady(s, m, false)
	_, err = s.CLI("repin", pvs["db-0"], "--restart-pods", "--dry-run")
	require.ErrorContains(t, err, "is NotReady")
	setReady(s, m, true)

	// With no kubelet, the first replica's successor is never Ready.
	first := h.StartProcess(t, h.Binary(), "repin", pvs["db-0"], "--restart-pods", "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, first.Log(), "to be Ready again") })
	first.Kill()
	s.Pod("db-0", h.Using("db-0"), owned)

	_, err = s.CLI("repin", pvs["db-1"], "--restart-pods", "--timeout=1s")
	require.ErrorContains(t, err, "db-0, whose volume an earlier run replaced, to be Ready again")
	s.Read(t, "db-1", &h.Pod{})
}

package backups_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// Each test here loses something, does what an Event or doctor says, to the letter, and then brings the lost thing back.

// advised returns the arguments of the first localpath command in the advice that matches a pattern.
func (s *site) advised(pattern string, args ...string) (command []string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		advice, _ := s.CLI(append([]string{"doctor", "-n", s.Name}, args...)...)
		found := regexp.MustCompile(`localpath (` + pattern + `)`).FindStringSubmatch(strings.Join(strings.Fields(advice), " "))
		require.NotNil(c, found, advice)
		command = strings.Fields(found[1])
	})
	return append(command, "--timeout", h.Patience.String())
}

// deploy makes a Deployment's ReplicaSet on claims, as this cluster has no controller for Deployments. No kubelet runs its pod.
func (s *site) deploy(name string, claims ...string) {
	s.T.Helper()
	pod := &h.Pod{Spec: corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: "none"}}}}
	for _, claim := range claims {
		h.Using(claim)(pod)
	}
	set := s.NewStatefulSet(name, pod.Spec)
	s.Add(&appsv1.ReplicaSet{ObjectMeta: set.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Selector: set.Spec.Selector, Template: set.Spec.Template}})
	s.T.Cleanup(func() {
		s.Kubectl(s.T, "-n", s.Name, "delete", "replicasets,pods", "--all", "--force", "--grace-period=0")
	})
}

func (s *site) podOf(app string) (name string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		name = s.Kubectl(c, "-n", s.Name, "get", "pods", "-l", "app="+app, "--field-selector", "spec.nodeName!=", "-o", "name")
		assert.NotEmpty(c, name)
	})
	return name
}

// awaitSuccessor waits until a claim is bound to another PV.
func (s *site) awaitSuccessor(old *corev1.PersistentVolume) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var claim h.Claim
		s.Read(c, old.Spec.ClaimRef.Name, &claim)
		assert.NotContains(c, []string{"", old.Name}, claim.Spec.VolumeName)
	})
}

func (s *site) bringBack(n *node) {
	s.T.Helper()
	n.Join(n.name, nil, "--pool", "default="+n.pool)
	n.driver = n.Driver()
}

func TestADeploymentHealsFromItsNewestGoodBackupAndKeepsItsOldData(t *testing.T) {
	s := start(t, "--recreate-lost-claims")
	s.ApplyChart("--set", "controller.recreateLostClaims=true")
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	class := s.Class(map[string]string{"nodeLoss": "restore", "nodeLossGrace": "1s"})
	write := func(word string) {
		s.in(s.a, "data", writeWord(word)+";"+randomFile("file", 2))
		s.in(s.a, "wal", writeWord(word))
	}
	for _, name := range []string{"data", "wal"} {
		s.Claim(name, class, "16Mi", h.On(s.a.name), func(c *h.Claim) { c.Labels = map[string]string{"app": "db"} })
	}
	data, wal := s.Bound("data"), s.Bound("wal")
	s.deploy("db", "data", "wal")
	write("good")
	s.Backup(s.podOf("db"))

	packs := func() []string {
		return strings.Fields(h.Run(t, "find", filepath.Join(store.Dir, data.Name, "data"), "-type", "f"))
	}
	earlier := packs()
	write("damaged")
	s.Backup(s.podOf("db"))
	for _, pack := range packs() {
		if !slices.Contains(earlier, pack) {
			require.NoError(t, os.Remove(pack))
		}
	}
	write("current")

	t.Log("The nightly job runs while the node is down.")
	s.a.Kill()
	s.ask("never", "nas")
	s.await("never", "^Copying")
	s.Remove(s.a.Node)
	s.awaitSuccessor(data)
	s.awaitSuccessor(wal)
	require.Equal(t, "goodgood", s.in(s.b, "data", readWord)+s.in(s.b, "wal", readWord))
	s.Event("data", "BackupDamaged: .*is restored in its place")
	require.Contains(t, s.Localpath("backups", "-n", s.Name), "Damaged")
	require.Contains(t, s.Localpath("restore", "nas", "-n", s.Name, "--into", "drill", "--dry-run"), "is DAMAGED, and is passed over")
	require.Equal(t, "db", s.Kubectl(t, "-n", s.Name, "get", "pvc", "data", "-o", "jsonpath={.metadata.labels.app}"))

	s.AwaitGone(data)
	s.bringBack(s.a)
	s.Listed(data.Name + ".*Unowned|data .*Unowned")
	s.Localpath("import", data.Name, "--claim", s.Name+"/old")
	require.Equal(t, "current", s.in(s.a, "old", readWord))
}

func TestAdviceForALostNodeOrClaimErasesNothing(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	for _, name := range []string{"data", "deleted", "afresh"} {
		s.claimWith(name, writeWord("backed-up"))
		s.Backup(name)
		s.in(s.a, name, writeWord("current"))
	}
	s.deploy("db", "data")
	s.podOf("db")
	s.Localpath("set", "-n", s.Name, "data", "--keep-deleted", "2h")
	s.Localpath("set", "-n", s.Name, "afresh", "--keep-deleted", "2h")
	data, deleted, afresh := s.Bound("data"), s.Bound("deleted"), s.Bound("afresh")
	s.refused("is known to be gone", "release", "-n", s.Name, "pvc/data")
	s.destroy(s.a)

	t.Log("Someone deletes a claim while its node is away, and doctor has it restored.")
	release := s.advised(`release [-a-z0-9]+`, "pvc/data")
	s.Kubectl(t, "-n", s.Name, "delete", "pvc", "deleted")
	s.Pod("reader", h.Using("deleted"), h.Needing("no", "node"))
	s.Localpath(s.advised(`restore nas -n \S+ deleted`, "pod/reader")...)
	s.place("deleted", s.b)
	require.Equal(t, "backed-up", s.in(s.b, "deleted", readWord))

	t.Log("Starting empty beside a backup takes a flag.")
	require.Contains(t, s.Localpath("release", "-n", s.Name, "pvc/afresh", "--empty"), "an empty one")
	s.place("afresh", s.b)
	require.Empty(t, s.in(s.b, "afresh", `ls "$0"`))
	require.Contains(t, s.Localpath(release...), "restored from its backup")
	s.awaitSuccessor(data)
	require.Equal(t, "backed-up", s.in(s.b, "data", readWord))

	for _, lost := range []*corev1.PersistentVolume{data, afresh} {
		s.AwaitGone(lost)
		require.Equal(t, "2h0m0s", s.Bound(lost.Spec.ClaimRef.Name).Annotations["localpath.io/keep-deleted"], "what was set is passed on")
	}
	s.bringBack(s.a)
	s.Listed("deleted .*Trashed")
	s.Localpath("undelete", deleted.Name, "--claim", s.Name+"/undeleted")
	s.Localpath("import", data.Name, "--claim", s.Name+"/imported")
	require.Equal(t, "currentcurrent", s.in(s.a, "undeleted", readWord)+s.in(s.a, "imported", readWord))
}

func TestAdviceForLostDataRestoresThePodsClaimsAndKeepsTheRest(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.claimWith("data", writeWord("backed-up"))
	s.claimWith("wal", writeWord("backed-up"))
	s.claimWith("shared", "")
	s.Pod("db", h.Using("data"), h.Using("wal"), h.Using("shared"), h.Needing("no", "node"))
	s.Pod("bystander", h.Using("shared"), h.Needing("no", "node"))
	shared := s.Bound("shared")
	s.Backup("pod/db")
	s.in(s.a, "wal", writeWord("current"))
	wal := s.Bound("wal")

	require.NoError(t, os.RemoveAll(s.Volume(s.Bound("data")).Status.Path))
	s.a.Kill()
	s.a.Start()
	s.a.driver.Await()
	s.Localpath(s.advised(`release -n \S+ pvc/data`, "pvc/data")...)
	s.Kubectl(t, "-n", s.Name, "delete", "pod", "db")
	for _, name := range []string{"data", "wal"} {
		s.place(name, s.b)
		require.Equal(t, "backed-up", s.in(s.b, name, readWord))
	}

	require.Equal(t, shared.UID, s.Bound("shared").UID)

	s.AwaitGone(wal)
	s.Listed("wal .*Unowned")
	s.Localpath("import", wal.Name, "--claim", s.Name+"/old")
	require.Equal(t, "current", s.in(s.a, "old", readWord))
}

func TestReleaseFindsOneInstantThatOnlyTheStoreKnows(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.Kubectl(t, "patch", "volumesnapshotclass", "nas", "--type=merge", "-p", `{"deletionPolicy":"Retain"}`)
	s.claimWith("data", writeWord("together"))
	s.claimWith("wal", writeWord("together"))
	pod := s.Pod("db", h.Using("data"), h.Using("wal"), h.Needing("no", "node"))
	s.Backup("pod/db")
	s.in(s.a, "data", writeWord("alone"))
	s.Backup("data")
	s.Remove(pod)
	s.Kubectl(t, "-n", s.Name, "delete", "volumesnapshots", "--all", "--timeout", h.Patience.String())
	s.Kubectl(t, "delete", "volumesnapshotcontents", "--all", "--timeout", h.Patience.String())
	s.destroy(s.a)

	plan := s.Localpath("release", s.a.name, "--dry-run", "--timeout", h.Patience.String())
	require.Equal(t, 2, strings.Count(plan, "restored from its backup"), plan)
	require.Empty(t, s.listed(t))
	s.Localpath("release", "-n", s.Name, "pvc/data", "--timeout", h.Patience.String())
	for _, name := range []string{"data", "wal"} {
		s.place(name, s.b)
		require.Equal(t, "together", s.in(s.b, name, readWord))
	}
}

func TestTheNextBackupMendsDamageAndNothingIsPrunedUntilThen(t *testing.T) {
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	s.claimWith("data", writeWord("old"))
	good := s.Backup("data", "--keep=2")[0]
	s.in(s.a, "data", randomFile("file", 4))
	damaged, sum := s.Backup("data", "--keep=2")[0], s.in(s.a, "data", `cksum <"$0"/file`)
	pack := h.Run(t, "find", filepath.Join(store.Dir, s.Bound("data").Name, "data"), "-type", "f", "-size", "+1M")
	h.Run(t, "dd", "if=/dev/zero", "of="+pack, "bs=1", "count=16", "seek=2000000", "conv=notrunc")

	s.refused("(?s)DAMAGED.*Take a new backup", "backups", "check", "-n", s.Name, damaged)
	s.Diagnosis("take a new backup, which mends", "-n", s.Name, "volumesnapshot/"+damaged)
	mending := s.Backup("data", "--keep=2")[0]
	s.awaitOnly(good, damaged, mending)
	s.restore("again", mending)
	require.Equal(t, sum, s.in(s.b, "again", `cksum <"$0"/file`))

	t.Log("That has also healed the backup whose block the volume still had.")
	s.Localpath("backups", "check", "-n", s.Name, damaged)
	s.awaitOnly(damaged, mending)
}

package backups_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// user makes a pod that never runs, as there are no kubelets, but names its claims.
func user(s *h.Space, name string, n *node, owner types.UID, claims ...string) {
	s.T.Helper()
	s.Pod(name, func(pod *h.Pod) {
		pod.Spec.NodeName = n.name
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.test/v1", Kind: "Database", Name: "db", UID: owner, Controller: new(true)}}
		for _, claim := range claims {
			h.Using(claim)(pod)
		}
	})
}

// backupsByClaim waits until each of so many claims has just one backup, in the cluster and in the store.
func (s *site) backupsByClaim(count int) map[string]row {
	s.T.Helper()
	byClaim := map[string]row{}
	h.Eventually(s.T, func(c *assert.CollectT) {
		rows := s.listed(c)
		require.Len(c, rows, count)
		require.Len(c, s.listed(c, "--store", "nas"), count)
		clear(byClaim)
		for _, r := range rows {
			byClaim[r.Claim] = r
		}
		assert.Len(c, byClaim, count)
	})
	return byClaim
}

func TestOneScheduleBacksUpPrunesAndChecksEveryClaimThatItSelects(t *testing.T) {
	h.Long(t)
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	schedule := s.Schedule("nas", func(spec *api.ScheduleSpec) {
		spec.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "scratch", Operator: "DoesNotExist"}}}
	})
	s.AwaitCondition(schedule, `False Invalid VolumeSnapshotClass "nas" does not exist`)
	s.Diagnosis(`localpathschedule/\w+\s+Problem: it takes no copies`)
	s.AddStore("nas", store.Settings)
	s.AwaitCondition(schedule, "True Waiting")

	s.claimWith("data-0", randomFile("file", 2))
	s.claimWith("wal-0", writeWord("log"))
	s.claimWith("scratch", writeWord("none"))
	s.Claim("data-1", "localpath", "8Mi", h.On(s.b.name))
	s.Bound("data-1")
	user(s.Space, "db-0", s.a, "db", "data-0", "wal-0")
	s.Kubectl(t, "-n", s.Name, "label", "pvc", "scratch", "scratch=yes")
	s.Diagnosis("claim/"+s.Name+`/scratch\s+Problem: no schedule covers it`, "-n", s.Name, "pvc/scratch")
	s.Kubectl(t, "-n", s.Name, "annotate", "pvc", "scratch", "localpath.io/scheduled=false")
	require.Contains(t, s.Localpath("doctor", "-n", s.Name, "pvc/scratch"), "Nothing is wrong")

	t.Log("A run that is due while the controller and a node are away is made up.")
	// A claim is owed no run that was due before it was made.
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	s.controller.Kill()
	s.setReady(s.b, false)
	due := s.RunOnce(schedule)
	s.controller.Start()
	s.AwaitCondition(schedule, "False Missed claims that lack their copy: 1. The first is "+s.Name+"/data-1: node .* is down")
	s.setReady(s.b, true)
	s.AwaitRun(schedule, due)
	s.AwaitCondition(schedule, "True Waiting")
	first := s.backupsByClaim(3)
	require.Equal(t, first["data-0"].Taken, first["wal-0"].Taken)
	s.Listed(`(?m)data-0 .*Ready +\d\w+$`)
	s.Listed(`(?m)scratch .*Ready +-$`)

	t.Log("The next run takes a later claim too, keeps a group whose pod is away, and prunes.")
	s.claimWith("later", writeWord("new"))
	s.Remove(&h.Pod{ObjectMeta: s.Meta("db-0")}, client.GracePeriodSeconds(0))
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data-1")})
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	s.AwaitRun(schedule, s.RunOnce(schedule))
	second := s.backupsByClaim(4)
	require.Equal(t, second["data-0"].Taken, second["wal-0"].Taken)
	require.NotEqual(t, first["data-0"].Name, second["data-0"].Name)
	require.Equal(t, first["data-1"].Name, second["data-1"].Name, "a deleted claim keeps its newest")

	t.Log("An idle schedule writes nothing.")
	s.awaitNothingLeft(s.a, s.b)
	h.Eventually(t, func(c *assert.CollectT) {
		before := s.controller.OwnWrites()
		time.Sleep(16 * time.Second) // The controller looks at an idle schedule every 15.
		assert.Equal(c, before, s.controller.OwnWrites())
	})

	t.Log("A check reads each backup, and finds the one that is damaged.")
	corruptLargestPack(t, store, s.Bound("data-0").Name)
	s.Merge(schedule, `{"spec":{"check":%q}}`, h.DailyAt(time.Now().Add(time.Minute)))
	s.Event("data-0", "BackupDamaged")
	h.Eventually(t, func(c *assert.CollectT) {
		for _, r := range s.listed(c) {
			assert.Equal(c, r.Claim == "data-0", r.State == "Damaged", r)
			assert.Equal(c, r.Claim == "data-0", r.Passed == "", r)
		}
	})
	s.Listed(`(?m)data-0 .*Ready +-$`)

	s.Remove(schedule)
	s.backupsByClaim(4)
}

func corruptLargestPack(t *testing.T, store *h.Store, repository string) {
	t.Helper()
	h.Run(t, "sh", "-ec", `pack=$(ls -S "$0"/data/*/* | head -n 1); dd if=/dev/zero of="$pack" bs=1k seek=100 count=1 conv=notrunc`,
		filepath.Join(store.Dir, repository))
}

func (s *site) setReady(n *node, isReady bool) {
	s.T.Helper()
	status := map[bool]string{true: "True", false: "Unknown"}[isReady]
	s.Kubectl(s.T, "patch", "node", n.name, "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"`+status+`"}]}}`)
}

func TestABadScheduleIsRefusedOrSaysWhy(t *testing.T) {
	s := start(t)
	for want, change := range map[string]func(*api.LocalPathSchedule){
		"give five fields":      func(o *api.LocalPathSchedule) { o.Spec.Schedule = "0 0 3 * * *" },
		"or never":              func(o *api.LocalPathSchedule) { o.Spec.Check = "weekly" },
		"would keep nothing":    func(o *api.LocalPathSchedule) { o.Spec.Keep = api.Keep{} },
		"greater than or equal": func(o *api.LocalPathSchedule) { o.Spec.Keep.Weekly = -1 },
		"at most 63 characters": func(o *api.LocalPathSchedule) { o.Name = strings.Repeat("n", 64) },
	} {
		object := &api.LocalPathSchedule{Spec: api.ScheduleSpec{Schedule: "@daily", Class: "offsite", Keep: api.Keep{Daily: 1}}}
		object.Name = "bad"
		change(object)
		require.ErrorContains(t, s.Create(t.Context(), object), want)
	}

	schedule := s.Schedule("localpath-atomic", func(spec *api.ScheduleSpec) { spec.TimeZone = "Berlin" })
	s.AwaitCondition(schedule, `False Invalid timeZone "Berlin" is unknown`)
	s.Merge(schedule, `{"spec":{"timeZone":"Europe/Berlin"}}`)
	s.AwaitCondition(schedule, "True Waiting")
	require.Equal(t, "0 12 * * 0", schedule.Spec.Check)

	s.AddStore("offsite", h.DirectoryStore(t, h.TempDir(t)).Settings)
	t.Cleanup(func() { s.Kubectl(t, "delete", "--ignore-not-found", "localpathschedule", "nightly") })
	require.Regexp(t, `nightly +0 3 \* \* \* +offsite +True`, s.Follow("docs/schedules.md", "kubectl apply -f examples/schedule.yaml"))
}

func TestCommandsTakeManyClaimsAtOnce(t *testing.T) {
	s := start(t)
	other := cluster.NewSpace(t)
	for _, name := range []string{"data", "wal", "cache"} {
		s.claimWith(name, writeWord(name))
	}
	other.Claim("data", "localpath", "8Mi", h.On(s.b.name))
	other.Bound("data")
	user(s.Space, "db-0", s.a, "db", "data", "wal")
	s.Kubectl(t, "-n", s.Name, "label", "pvc", "data", "wal", "app=db")
	s.Kubectl(t, "-n", other.Name, "label", "pvc", "data", "app=db")
	s.Kubectl(t, "-n", s.Name, "create", "deployment", "web", "--image=none", "--replicas=0")
	s.Kubectl(t, "-n", s.Name, "patch", "deployment", "web", "-p",
		`{"spec":{"template":{"spec":{"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"cache"}}]}}}}`)
	h.Eventually(t, func(c *assert.CollectT) { s.Read(c, "localpath-atomic", &snapshotv1.VolumeSnapshotClass{}) })

	require.Equal(t, 3, strings.Count(s.Localpath("snapshot", "-A", "-l", "app=db", "--keep=1"), "is ready"))
	require.Equal(t, 2, strings.Count(s.Localpath("snapshot", "-A", "-l", "app=db", "--keep=1"), ": deleting data-"))
	require.Regexp(t, `^deployment/web: taking snapshot cache-\S+\n`, s.Localpath("snapshot", "-n", s.Name, "deploy/web"))
	s.refused("no bound claim of csi.localpath.io is selected", "snapshot", "-n", s.Name, "-l", "app=typo")
	s.refused("is no selector", "snapshot", "-l", "app==>db")
	s.refused("either name one target", "snapshot", "-A", "data")

	t.Log("A volume's policy is changed, and doctor says that it differs from its class.")
	require.Contains(t, s.Follow("docs/repair.md", "localpath set", "statefulset/db", "-l app=db"), "keepDeleted is 7d, and was 0s; nodeLoss is restore, and was keep")
	require.Equal(t, "restore", s.Bound("wal").Annotations["localpath.io/node-loss"])
	require.Contains(t, s.Localpath("doctor", "-n", s.Name, "pvc/cache"), "Nothing is wrong")
	output, _ := s.CLI("doctor", "-n", s.Name, "pvc/wal")
	require.Contains(t, output, "its keepDeleted is 7d, but its class says 0s")
	listed, err := h.Command(h.Binary(), "ls", "-n", "misspelt", "--kubeconfig", s.Kubeconfig()).CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(listed), `Nothing was found in namespace "misspelt"`)
	s.refused("use a duration", "set", "-A", "--keep-deleted", "week")
	s.Localpath("set", "-A", "--from-class")
	require.NotContains(t, s.Bound("wal").Annotations, "localpath.io/node-loss")
}

package e2e_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func checkRollback(t *testing.T, s *h.Space) {
	t.Helper()
	database := s.StartPostgres("pg", "localpath", h.OnRootMismatch)
	sql := func(statement string) string { return s.In(database.Pod, `psql -XAtqc "`+statement+`"`) }
	claim, pod := &h.Claim{}, database.Ready()
	s.Read(t, database.Claim, claim)

	sql("create table note as select 'old' as text")
	acknowledged := database.Check()
	taken := regexp.MustCompile(`snapshot (\S+) is ready`).FindStringSubmatch(s.Localpath("snapshot", "-n", s.Name, "statefulset/pg"))
	_, object := s.Taken(taken[1])
	require.True(t, *object.Status.Atomic)
	require.Positive(t, object.Status.Paused.Duration)
	sql("update note set text = 'new'")
	database.Check()
	require.Equal(t, pod.Status.ContainerStatuses, database.Ready().Status.ContainerStatuses, "the pause disturbs no container")

	rollback := []string{"rollback", "-n", s.Name, database.Claim, "--to", taken[1]}
	_, err := s.CLI(rollback...)
	require.ErrorContains(t, err, "pod pg-0 uses the claim: stop it, or give --restart-pods")

	t.Log("The eviction waits for the pod's budget.")
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta("pg"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
	}}
	s.Add(budget)
	rollback = append(rollback, "--restart-pods")
	s.Localpath(append(rollback, "--wait=false")...)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, s.Kubectl(c, "get", "localpathrollbacks"), "disruption budget of pod pg-0")
	})
	s.Diagnosis("it is being rolled back", "-n", s.Name, "pvc/"+database.Claim)
	require.Equal(t, "new", sql("select text from note"))
	database.StopLoad()

	t.Log("The same command again joins the rollback.")
	output := h.StartProcess(t, h.Binary(), append(rollback, "--kubeconfig", s.Kubeconfig())...)
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, output.Log(), "Joining") })
	s.Remove(budget)
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, output.Log(), "To go forward again") })
	_, forward, _ := strings.Cut(output.Log(), "To go forward again: localpath ")
	require.NotEqual(t, pod.UID, database.Ready().UID)
	require.Equal(t, "old|t", sql(fmt.Sprintf("select text, (select count(*) >= %d from commits) from note", acknowledged)))

	s.Localpath(strings.Fields(forward)...)
	database.ResumeLoad()
	database.Check()
	require.Equal(t, "new", sql("select text from note"))
	require.Equal(t, claim.UID, s.Bound(database.Claim).Spec.ClaimRef.UID)
}

func checkCronJob(t *testing.T, s *h.Space) {
	t.Helper()
	s.Apply("statefulset.yaml")
	s.Apply("snapshot-cronjob.yaml")
	s.Running("db-1")
	s.Kubectl(t, "-n", s.Name, "create", "job", "now", "--from=cronjob/snapshot")
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Regexp(c, `(?s)snapshot data-db-0-\S+ is ready.*snapshot data-db-1-\S+ is ready`, s.Kubectl(c, "-n", s.Name, "logs", "job/now"))
	})
	s.Kubectl(t, "-n", s.Name, "wait", "--for=condition=Complete", "job/now", "--timeout=3m")
}

func checkSharedUnderBudget(t *testing.T, s *h.Space) {
	t.Helper()
	pod := writer(s, "localpath", onNode("n2"))
	s.Snapshot("s", "data", "required")
	s.Taken("s")
	s.Remove(pod)

	pod.Spec.NodeName = ""
	set := s.NewStatefulSet("web", pod.Spec)
	set.Spec.Replicas, set.Spec.PodManagementPolicy = new(int32(2)), appsv1.ParallelPodManagement
	s.Add(set)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta("web"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: set.Spec.Selector,
	}}
	s.Add(budget)
	awaitBoth := func() {
		s.Running("web-0")
		s.Running("web-1")
		h.Eventually(t, func(c *assert.CollectT) {
			s.Read(c, "web", budget)
			assert.EqualValues(c, 1, budget.Status.DisruptionsAllowed)
		})
	}
	awaitBoth()
	s.In("web-0", "echo new >/data/proof")

	_, err := s.CLI("rollback", "-n", s.Name, "data", "--to", "s", "--restart-pods")
	require.ErrorContains(t, err, "waits for the rollback: stop all pods that use the claim")
	awaitBoth()
	require.Equal(t, "new", s.In("web-0", "cat /data/proof"))
}

package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestPostgreSQLMovesThereAndBackWithEveryCommit(t *testing.T) {
	s := parallel(t)
	database := s.StartPostgres("pg", "localpath", h.OnRootMismatch)
	modes, pv := database.Modes(), s.Bound(database.Claim)
	home := database.Ready().Spec.NodeName

	for _, node := range []string{map[string]string{n1: n2, n2: n1}[home], home} {
		s.Localpath("move", "-n", s.Name, database.Claim, "--to", node)
		require.Equal(t, node, database.Ready().Spec.NodeName)
		database.Check()
		require.Equal(t, modes, database.Modes())
		require.Equal(t, pv.Spec.ClaimRef.UID, s.Bound(database.Claim).Spec.ClaimRef.UID)
	}
	s.In(database.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
}

func TestAStatefulSetIsEvacuatedOneReplicaAtATime(t *testing.T) {
	h.Long(t)
	s := cluster.NewSpace(t)
	const retired = "retired.dc1.example.test"
	addThirdNode(s, retired)
	replicas := []string{"db-0", "db-1", "db-2"}
	for _, name := range replicas {
		for _, claim := range []string{"data-" + name, "log-" + name} {
			s.Claim(claim, "localpath", "16Mi", h.On(retired))
		}
	}
	statefulSet(s, "db", "localpath", retired, int32(len(replicas)), appsv1.ParallelPodManagement)
	for _, name := range replicas {
		s.In(name, "echo "+name+" | tee /data/name >/log/name")
	}

	s.Kubectl(t, "-n", s.Name, "wait", "--for=condition=Ready", "pods", "--all", "--timeout=3m")
	var before corev1.PodList
	require.NoError(t, s.List(t.Context(), &before, client.InNamespace(s.Name)))
	changes, err := s.Watch(t.Context(), &corev1.PodList{}, client.InNamespace(s.Name),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: before.ResourceVersion}})
	require.NoError(t, err)
	mostDown := make(chan int)
	go func() { mostDown <- countMostDown(changes) }()

	output := s.Localpath("evacuate", retired)
	changes.Stop()
	require.Contains(t, output, "can be taken away")
	assert.Equal(t, 1, <-mostDown)
	for _, name := range replicas {
		require.NotEqual(t, retired, s.Running(name).Spec.NodeName)
		require.Equal(t, name+"\n"+name, s.In(name, "cat /data/name /log/name"))
	}
}

// countMostDown sees every change of the pods, so it misses no moment.
func countMostDown(changes watch.Interface) (most int) {
	down := sets.New[string]()
	for event := range changes.ResultChan() {
		pod, isPod := event.Object.(*h.Pod)
		if !isPod {
			continue
		}
		down.Insert(pod.Name)
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
				down.Delete(pod.Name)
			}
		}
		most = max(most, down.Len())
	}
	return most
}

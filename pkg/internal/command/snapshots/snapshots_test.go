package snapshots

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
)

func TestEachJobHasASeriesOfItsOwn(t *testing.T) {
	seriesOf := func(pod, hostname string, keep int) string {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: strings.Repeat("long", 63)}}
		request := Request{Target: Target{Kind: StatefulSet, Name: "db"}, Keep: keep, Series: DefaultSeries(hostname, keep)}
		snapshot := newRun(request, unit{name: pod}, []*corev1.PersistentVolumeClaim{claim}, time.Now())[0]
		require.Empty(t, validation.IsDNS1123Subdomain(snapshot.Name))
		return snapshot.Labels[series.Label]
	}
	daily := seriesOf("db-0", "daily-29979540-x7k2p", 3)
	require.Equal(t, daily, seriesOf("db-0", "daily-29980980-b9q4z", 5), "a CronJob may change its mind")
	require.NotEqual(t, daily, seriesOf("db-0", "weekly-29979540-x7k2p", 3))
	require.NotEqual(t, daily, seriesOf("db-1", "daily-29979540-x7k2p", 3))
	require.NotEqual(t, seriesOf("db-0", "laptop", 3), seriesOf("db-0", "laptop", 1))
	for length := 47; length <= 52; length++ {
		job := strings.Repeat("j", length)
		prefix := job + "-29979540-"
		require.Equal(t, "cronjob/"+job, DefaultSeries(prefix[:min(len(prefix), 58)]+"x7k2p", 3))
	}
	require.Empty(t, seriesOf("db-0", "laptop", 0))
}

func TestEachReplicaHasItsOwnClaimsAndTheShared(t *testing.T) {
	onClaim := func(name, claim string) corev1.Volume {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}}
	}
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}}
	set.Spec.Replicas, set.Spec.Ordinals = new(int32(2)), &appsv1.StatefulSetOrdinals{Start: 5}
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	set.Spec.Template.Spec.Volumes = []corev1.Volume{onClaim("data", "replaced"), onClaim("extra", "shared")}

	require.Equal(t, []unit{
		{name: "pod/db-5", claims: []string{"data-db-5", "shared"}}, {name: "pod/db-6", claims: []string{"data-db-6", "shared"}},
	}, replicasOf(set))
}

func TestTargetsAreNamedAsForKubectl(t *testing.T) {
	for text, want := range map[string]string{"data": "pvc/data", "sts/db": "statefulset/db", "Pod/db-0": "pod/db-0", "deploy/web": "deployment/web"} {
		target, err := ParseTarget("shop", text)
		require.NoError(t, err)
		require.Equal(t, want, target.String())
	}
	for _, text := range []string{"", "pod/", "job/web", "shop/data"} {
		_, err := ParseTarget("shop", text)
		require.ErrorContains(t, err, "statefulset/NAME")
	}
}

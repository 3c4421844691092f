package placement

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestNeighboursCrowdAPodOut(t *testing.T) {
	nodes := map[string]*corev1.Node{}
	for name, zone := range map[string]string{"a": "east", "b": "east", "c": "west"} {
		nodes[name] = &corev1.Node{}
		text := `{metadata: {name: ` + name + `, labels: {host: ` + name + `, zone: ` + zone + `}}, status: {allocatable: {pods: 2, cpu: 2}}}`
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), nodes[name]))
	}
	podOf := func(spec string) *corev1.Pod {
		pod := &corev1.Pod{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(`{metadata: {namespace: shop, name: p, labels: {app: db}}, spec: {`+spec+`}}`), pod))
		return pod
	}
	const ofDB = `labelSelector: {matchLabels: {app: db}}`
	affinity := func(kind, key string) string {
		return `affinity: {` + kind + `: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: ` + key + `, ` + ofDB + `}]}}`
	}
	const cpuAndPort = `containers: [{name: c, resources: {requests: {cpu: 1500m}}, ports: [{containerPort: 1, hostPort: 5432}]}]`
	n := Neighbours{Nodes: nodes, Pods: []*corev1.Pod{podOf(`nodeName: a, ` + cpuAndPort)}}

	for spec, want := range map[string]struct{ barred, why string }{
		``: {},
		`containers: [{name: c, resources: {requests: {cpu: 1}}}]`:             {"a", "requests 1 of cpu, and that node has 500m left"},
		`containers: [{name: c, ports: [{containerPort: 1, hostPort: 5432}]}]`: {"a", "host port 5432"},
		affinity("podAntiAffinity", "host"):                                    {"a", "anti-affinity"},
		affinity("podAntiAffinity", "zone"):                                    {"ab", "anti-affinity"},
		affinity("podAffinity", "zone"):                                        {"c", "pod affinity"},
		`topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, ` + ofDB + `}]`:  {"ab", "skewed"},
		`topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, ` + ofDB + `}]`: {},
	} {
		var barred string
		for _, name := range []string{"a", "b", "c"} {
			if why := n.Crowd(nodes[name], podOf(spec)); why != "" {
				barred += name
				require.Contains(t, why, want.why)
			}
		}
		require.Equal(t, want.barred, barred, spec)
	}
}

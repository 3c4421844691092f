package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func TestIDsAreValidAndNeverRepeat(t *testing.T) {
	for _, name := range []string{"n1", "192.0.2.7", strings.Repeat("a.", 126) + "b", "---", "Ünï"} {
		id := topology.NewID(name)
		require.True(t, topology.ValidID(id), id)
		require.NotEqual(t, id, topology.NewID(name))
	}
}

func TestFormFollowsTheServer(t *testing.T) {
	auto, joined := topology.Auto, topology.Joined
	for version, want := range map[string]topology.Form{
		"v1.27.13-eks-3af4770": topology.Split, "v1.31.9+k3s1": topology.Split, "odd": topology.Split,
		"v1.32.0-gke.100": topology.Joined, "v1.34.3": topology.Joined,
	} {
		require.Equal(t, want, auto.Resolve(version), version)
	}
	require.Equal(t, topology.Joined, joined.Resolve("v1.29.4"))
}

func TestAffinity(t *testing.T) {
	const hostname, id = "{kubernetes.io/hostname In ", "{topology.localpath.io/node In [id]}"
	for _, c := range []struct {
		name, label string
		form        topology.Form
		want        string
	}{
		{"n1.example.test", "n1", topology.Joined, hostname + "[n1 n1.example.test]} "},
		{"n1.example.test", "n1", topology.Split, hostname + "[n1]} " + hostname + "[n1.example.test]} "},
		{"n1", "n1", topology.Split, hostname + "[n1]} "},
		{"n1", "", topology.Joined, ""},
		{strings.Repeat("n", 64), "n1", topology.Joined, ""},
	} {
		pv := &corev1.PersistentVolume{}
		topology.Identity{ID: "id", Name: c.name, HostnameLabel: c.label}.Pin(pv, c.form)
		want := "[{[" + c.want + id + "] [{metadata.name In [" + c.name + "]}]} {[" + id + "] []}]"
		require.Equal(t, want, fmt.Sprint(pv.Spec.NodeAffinity.Required.NodeSelectorTerms))
		require.Equal(t, "id", topology.IDOf(pv))
		require.Equal(t, c.name, pv.Annotations[topology.NodeNameAnnotation])
	}
}

package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestANodeIsFoundByEachNameThatATableShows(t *testing.T) {
	var nodes []api.LocalPathNode
	for i, name := range []string{"n1.dc1.example.test", "n2.dc1.example.test", "n2.dc2.example.test", "n2", "gke-prod-pool-7f3a9c2e-x7k2", "10.0.0.5"} {
		nodes = append(nodes, api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("id-", i)}, Spec: api.NodeSpec{NodeName: name}})
	}
	for text, want := range map[string]string{
		"n1": "n1.dc1.example.test", "n2": "n2", "id-1": "id-1", "gke-p...-x7k2": "gke-prod-pool-7f3a9c2e-x7k2",
		"n2.dc2...test": "n2.dc2.example.test", "10": "10", "...": "...", "typo": "typo",
	} {
		got, err := wholeName(text, nodes)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}

	_, err := wholeName("n2", nodes[:3])
	require.ErrorContains(t, err, "may be any of the nodes n2.dc1.example.test, n2.dc2.example.test")
}

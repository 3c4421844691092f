package v1_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestStoredObjectsAreReadWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.yaml")
	require.NoError(t, err)
	documents := strings.Split(string(text), "\n---\n")
	for i, object := range []runtime.Object{&api.LocalPathVolume{}, &api.LocalPathSnapshot{}, &api.LocalPathNode{}} {
		require.NoError(t, yaml.UnmarshalStrict([]byte(documents[i]), object))
		again, err := yaml.Marshal(object.DeepCopyObject())
		require.NoError(t, err)
		require.YAMLEq(t, documents[i], string(again))
	}
}

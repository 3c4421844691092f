package volume

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"
)

func TestTheChartChecksAClassAsTheDriverDoes(t *testing.T) {
	text, err := os.ReadFile("../../../../deploy/chart/files/class-rules.yaml")
	require.NoError(t, err)
	var rules struct {
		Parameters   map[string]struct{ Pattern string }
		MountOptions []string `yaml:"mountOptions"`
	}
	require.NoError(t, yaml.Unmarshal(text, &rules))

	known := new(Parameters).setters()
	require.ElementsMatch(t, slices.Collect(maps.Keys(known)), slices.Collect(maps.Keys(rules.Parameters)))
	require.ElementsMatch(t, append([]string{"defaults", "rw", "ro"}, bindFlags...), rules.MountOptions)

	values := []string{
		"", "0", "70", "0770", "0o770", "0999", "Yes", "false", "Required", "preferred", "none", "strict", "ext4", "XFS",
		"btrfs", "native", "windows", "keep", "recreate", "restore", "1h30m", "1.5h", "7d", "5min", "a, b", "a/b",
	}
	for key, set := range known {
		pattern := regexp.MustCompile(rules.Parameters[key].Pattern)
		for _, value := range values {
			require.Equal(t, set(value) == nil, pattern.MatchString(value), "%s: %q", key, value)
		}
	}
}

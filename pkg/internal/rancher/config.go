// Package rancher holds all that localpath knows of rancher's local-path-provisioner: its configuration, its classes and
// the forms of its PVs. It reads and converts, and changes nothing.
package rancher

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/config/document"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Rancher's ConfigMap, of which we read a copy in our own namespace, and its key.
const (
	MapName    = "local-path-config"
	Key        = "config.json"
	otherNodes = "DEFAULT_PATH_FOR_NON_LISTED_NODES"
)

// Config is the configuration of rancher's local-path-provisioner.
type Config struct {
	layout  layout
	classes map[string]layout
	// Blockers are what we do not take over, and that keeps us from serving any class.
	Blockers []string
	// Notes are what we do not take over, and can do without.
	Notes []string
}

type layout struct {
	paths  map[string][]string
	shared string
}

// configFile is config.json. Its keys are matched in lower case.
type configFile struct {
	Layout              layoutFile `yaml:",inline"`
	StorageClassConfigs map[string]layoutFile
	SetupCommand        string
	TeardownCommand     string
}

type layoutFile struct {
	SharedFileSystemPath string
	NodePathMap          []struct {
		Node  string
		Paths []config.Path
		Start position `yaml:",inline"`
	}
}

// position learns where a map is in the file.
type position struct{ node *yaml.Node }

func (p *position) UnmarshalYAML(node *yaml.Node) error {
	p.node = node
	return nil
}

// ParseConfig reads the files of rancher's ConfigMap. Like rancher, it ignores unknown keys and letter case.
func ParseConfig(files map[string]string) (*Config, error) {
	c, err := parseConfigFile(files[Key])
	if errors.Is(err, document.ErrEmpty) {
		return nil, fmt.Errorf("%s: it is missing or empty", Key)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Key, err)
	}
	c.checkScripts(files)
	return c, nil
}

func parseConfigFile(text string) (*Config, error) {
	root, err := document.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	if err := lowerKeys(root); err != nil {
		return nil, err
	}
	var file configFile
	if err := document.Decode(root, &file); err != nil {
		return nil, err
	}

	c := &Config{classes: map[string]layout{}}
	if file.SetupCommand != "" {
		c.Blockers = append(c.Blockers, "setupCommand in "+Key+" (localpath runs no commands)")
	}
	if file.TeardownCommand != "" {
		c.Blockers = append(c.Blockers, "teardownCommand in "+Key+" (localpath runs no commands)")
	}
	for _, class := range slices.Sorted(maps.Keys(file.StorageClassConfigs)) {
		if c.classes[class], err = newLayout(file.StorageClassConfigs[class]); err != nil {
			return nil, err
		}
	}
	c.layout, err = newLayout(file.Layout)
	return c, err
}

// lowerKeys puts every key in lower case, which the names of classes are in already.
func lowerKeys(node *yaml.Node) error {
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey {
			// Stray text before a JSON key makes one unquoted key of both, and the real one would go unread.
			if child.Style == 0 && strings.Contains(child.Value, `"`) {
				return document.At(child, "%.64q is no key: remove the // comment or the non-breaking space before it", child.Value)
			}
			child.Value = strings.ToLower(strings.TrimSpace(child.Value))
		}
		if err := lowerKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func newLayout(file layoutFile) (layout, error) {
	l := layout{paths: map[string][]string{}, shared: strings.TrimSpace(file.SharedFileSystemPath)}
	for _, entry := range file.NodePathMap {
		name := strings.TrimSpace(entry.Node)
		if _, twice := l.paths[name]; twice || name == "" {
			return l, document.At(entry.Start.node, "node %q has no name, or is listed twice", name)
		}

		var paths []string
		for _, path := range entry.Paths {
			paths = append(paths, string(path))
		}
		l.paths[name] = paths
	}
	return l, nil
}

func (l *layout) pathsOn(nodeName string) []string {
	if paths, listed := l.paths[nodeName]; listed {
		return paths
	}
	return l.paths[otherNodes]
}

// AddPools adds a pool for each of a node's paths that is not a pool already.
func (c *Config) AddPools(pools []volume.PoolConfig, nodeName string) (_ []volume.PoolConfig, err error) {
	paths := slices.Clone(c.layout.pathsOn(nodeName))
	for _, class := range slices.Sorted(maps.Keys(c.classes)) {
		layout := c.classes[class]
		paths = append(paths, layout.pathsOn(nodeName)...)
	}
	for _, path := range paths {
		if slices.ContainsFunc(pools, func(pool volume.PoolConfig) bool { return pool.Path == path }) {
			continue
		}
		pools, err = config.AddPool(pools, volume.DefaultPool("rancher-"+volume.Hash(path)[:6], path))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Key, err)
		}
	}
	return pools, nil
}

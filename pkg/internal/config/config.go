// Package config reads the pools that an admin has given each node.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/localpath-csi/localpath/pkg/internal/config/document"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The ConfigMap, in localpath's namespace, and its key.
const (
	MapName = "localpath-config"
	Key     = "config.yaml"
)

// maxRules bounds the work that aliases can ask for.
const maxRules = 10_000

// Config is the pools of every node.
type Config struct {
	// defaults is nil if none are configured.
	defaults []volume.PoolConfig
	rules    []rule
}

type rule struct {
	name     string
	selector labels.Selector
	pools    []volume.PoolConfig
}

// Parse reads a configuration in YAML or JSON. An error names the line. Nil is no configuration.
func Parse(text []byte) (Config, error) {
	var c Config
	if text == nil {
		return c, nil
	}

	root, err := document.Parse(text)
	if errors.Is(err, document.ErrEmpty) {
		return c, fmt.Errorf("%w: write its pools, or remove it for the built-in pool", err)
	}
	if err != nil {
		return c, err
	}

	var file struct {
		Pools yaml.Node
		Nodes []yaml.Node
	}
	if err := document.Decode(root, &file, "pools", "nodes"); err != nil {
		return c, err
	}
	if len(file.Nodes) > maxRules {
		return c, document.At(&file.Nodes[maxRules], "there are more than %d rules: use selectors", maxRules)
	}

	for _, node := range file.Nodes {
		if err := c.addRule(&node); err != nil {
			return c, err
		}
	}
	c.defaults, err = readPools(&file.Pools)
	return c, err
}

func (c *Config) addRule(node *yaml.Node) error {
	var given struct {
		Name     string
		Selector selector
		Pools    yaml.Node
	}
	if err := document.Decode(node, &given, "name", "selector", "pools"); err != nil {
		return err
	}

	name := strings.ToLower(strings.TrimSpace(given.Name))
	switch {
	case (name == "") == (given.Selector.Selector == nil):
		return document.At(node, "give either a name or a selector")
	case strings.ContainsAny(name, ",;* \t\n"):
		return document.At(node, "%.100q: a name is that of one node: write a rule for each, or use a selector", name)
	case slices.Contains(c.NodeNames(), name):
		return document.At(node, "%.100q: this node is listed twice: keep one", name)
	case document.IsNull(&given.Pools):
		return document.At(node, "pools is missing or left empty: indent the pools beneath it, "+
			"or write pools: {} for a node that takes no volumes")
	}

	pools, err := readPools(&given.Pools)
	c.rules = append(c.rules, rule{name: name, selector: given.Selector.Selector, pools: pools})
	return err
}

func parseSelector(text string) (labels.Selector, error) {
	if text == "" {
		return nil, errors.New("an empty selector would match every node: name a label, such as disk=ssd, " +
			"or put the pools of every node under pools at the top")
	}
	return labels.Parse(text)
}

// NodeNames returns the nodes that have pools of their own.
func (c *Config) NodeNames() []string {
	var names []string
	for _, r := range c.rules {
		if r.name != "" {
			names = append(names, r.name)
		}
	}
	return names
}

// PoolsFor returns a node's pools: by its name, else by the first selector that matches, else the default ones.
func (c *Config) PoolsFor(nodeName string, nodeLabels labels.Set) []volume.PoolConfig {
	for _, r := range c.rules {
		if r.name == nodeName {
			return slices.Clone(r.pools)
		}
	}
	for _, r := range c.rules {
		if r.selector != nil && r.selector.Matches(nodeLabels) {
			return slices.Clone(r.pools)
		}
	}
	if c.defaults == nil {
		return []volume.PoolConfig{BuiltInPool()}
	}
	return slices.Clone(c.defaults)
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

// Rancher's ConfigMap, of which we read a copy in our own namespace, and its key.
const (
	RancherMapName = "local-path-config"
	RancherKey     = "config.json"
	otherNodes     = "DEFAULT_PATH_FOR_NON_LISTED_NODES"
)

// Rancher is the configuration of rancher's local-path-provisioner.
type Rancher struct {
	layout  rancherLayout
	classes map[string]rancherLayout
	// Blockers are what we do not take over, and that keeps us from serving any class.
	Blockers []string
	// Notes are what we do not take over, and can do without.
	Notes []string
}

type rancherLayout struct {
	paths  map[string][]string
	shared string
}

// ParseRancher reads the files of rancher's ConfigMap. Like rancher, it ignores unknown keys and letter case.
func ParseRancher(files map[string]string) (*Rancher, error) {
	root, err := parseText([]byte(files[RancherKey]))
	if root == nil {
		return nil, fmt.Errorf("%s: %w", RancherKey, cmp.Or(err, errors.New("it is missing or empty")))
	}
	c, r := &Rancher{classes: map[string]rancherLayout{}}, &reader{}
	known := c.layout.fields(r)
	known["storageClassConfigs"] = func(node *yaml.Node) error {
		return r.pairs(node, func(name, settings *yaml.Node) error {
			var layout rancherLayout
			err := r.object(settings, layout.fields(r), ignore)
			c.classes[name.Value] = layout
			return err
		})
	}
	for _, key := range []string{"setupCommand", "teardownCommand"} {
		known[key] = r.scalar(func(command string) error {
			if command != "" {
				c.Blockers = append(c.Blockers, key+" in "+RancherKey+" (localpath runs no commands)")
			}
			return nil
		})
	}
	if err := r.object(root, known, ignore); err != nil {
		return nil, fmt.Errorf("%s: %w", RancherKey, err)
	}
	c.checkScripts(files)
	return c, nil
}

func ignore(string) {}

func (l *rancherLayout) fields(r *reader) fields {
	l.paths = map[string][]string{}
	return fields{
		"sharedFileSystemPath": r.scalar(func(path string) error {
			l.shared = path
			return nil
		}),
		"nodePathMap": func(node *yaml.Node) error {
			return r.list(node, func(item *yaml.Node) error { return l.addNode(r, item) })
		},
	}
}

func (l *rancherLayout) addNode(r *reader, node *yaml.Node) error {
	var name string
	var paths []string
	err := r.object(node, fields{
		"node": r.scalar(func(text string) error {
			name = text
			return nil
		}),
		"paths": func(node *yaml.Node) error {
			return r.list(node, r.scalar(func(text string) error {
				path, err := CleanPath(text)
				paths = append(paths, path)
				return err
			}))
		},
	}, ignore)
	if _, twice := l.paths[name]; err == nil && (twice || name == "") {
		return at(node, "node %q has no name, or is listed twice", name)
	}
	l.paths[name] = paths
	return err
}

func (l *rancherLayout) pathsOn(nodeName string) []string {
	if paths, listed := l.paths[nodeName]; listed {
		return paths
	}
	return l.paths[otherNodes]
}

// AddPools adds a pool for each of a node's paths that is not a pool already.
func (c *Rancher) AddPools(pools []volume.PoolConfig, nodeName string) (_ []volume.PoolConfig, err error) {
	paths := slices.Clone(c.layout.pathsOn(nodeName))
	for _, class := range slices.Sorted(maps.Keys(c.classes)) {
		layout := c.classes[class]
		paths = append(paths, layout.pathsOn(nodeName)...)
	}
	for _, path := range paths {
		if !slices.ContainsFunc(pools, func(pool volume.PoolConfig) bool { return pool.Path == path }) {
			if pools, err = addPool(pools, volume.DefaultPool("rancher-"+volume.Hash(path)[:6], path)); err != nil {
				return nil, fmt.Errorf("%s: %w", RancherKey, err)
			}
		}
	}
	return pools, nil
}

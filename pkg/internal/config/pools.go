package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/localpath-csi/localpath/pkg/internal/config/document"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	maxPools      = 64
	maxOvercommit = 1000
)

// readPools returns the pools in the file's order. It returns nil for a value that is left empty, but not for {}.
func readPools(node *yaml.Node) ([]volume.PoolConfig, error) {
	if document.IsNull(node) {
		return nil, nil
	}
	if !document.IsMap(node) {
		return nil, document.At(node, "pools are a map from each pool's name to its settings, not a list or a single value: "+
			"write fast: {path: /mnt/fast}, with no dash")
	}

	var byName map[string]yaml.Node
	if err := document.Decode(node, &byName); err != nil {
		return nil, err
	}
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int {
		return cmp.Or(byName[a].Line-byName[b].Line, byName[a].Column-byName[b].Column)
	})

	pools := []volume.PoolConfig{}
	for _, name := range names {
		settings := byName[name]
		pool, err := readPool(name, &settings)
		if err != nil {
			return nil, err
		}
		if pools, err = AddPool(pools, pool); err != nil {
			return nil, document.At(&settings, "%w", err)
		}
	}
	return pools, nil
}

type poolSettings struct {
	Path         Path
	RequireMount boolean `yaml:"requireMount"`
	Reserved     amount
	Overcommit   overcommit
	Schedulable  boolean
	Ephemeral    boolean
}

func readPool(name string, node *yaml.Node) (volume.PoolConfig, error) {
	if !document.IsMap(node) {
		return volume.PoolConfig{}, document.At(node, "pool %.64q needs a map of settings: write %.64s: {path: /mnt/data}", name, name)
	}

	given := poolSettings{RequireMount: true, Overcommit: 1, Schedulable: true}
	err := document.Decode(node, &given, "path", "requireMount", "reserved", "overcommit", "schedulable", "ephemeral")
	if err == nil && given.Path == "" {
		err = document.At(node, "pool %.64q has no path", name)
	}
	return volume.PoolConfig{
		Name: name, Path: string(given.Path), RequireMount: bool(given.RequireMount), Reserved: given.Reserved.Amount,
		Overcommit: float64(given.Overcommit), Schedulable: bool(given.Schedulable), Ephemeral: bool(given.Ephemeral),
	}, err
}

// AddPool adds a pool to those of a node, unless it clashes with one.
func AddPool(pools []volume.PoolConfig, pool volume.PoolConfig) ([]volume.PoolConfig, error) {
	if err := volume.CheckPoolName(pool.Name); err != nil {
		return nil, err
	}

	for _, other := range pools {
		if other.Name == pool.Name {
			return nil, fmt.Errorf("pool %s is given twice: keep one", pool.Name)
		}
		if Within(pool.Path, other.Path) || Within(other.Path, pool.Path) {
			return nil, fmt.Errorf("pool %s at %s overlaps pool %s at %s: give each its own directory",
				pool.Name, pool.Path, other.Name, other.Path)
		}
	}

	if len(pools) == maxPools {
		return nil, fmt.Errorf("a node can have at most %d pools", maxPools)
	}
	return append(pools, pool), nil
}

// ParsePoolFlags parses pools given as NAME=PATH.
func ParsePoolFlags(flags []string) ([]volume.PoolConfig, error) {
	var pools []volume.PoolConfig
	for _, flag := range flags {
		name, text, _ := strings.Cut(flag, "=")
		path, err := CleanPath(text)
		if err == nil {
			pools, err = AddPool(pools, volume.DefaultPool(name, path))
		}
		if err != nil {
			return nil, fmt.Errorf("--pool %q (the form is NAME=PATH): %w", flag, err)
		}
	}
	return pools, nil
}

func parseOvercommit(text string) (float64, error) {
	factor, err := strconv.ParseFloat(text, 64)
	if err == nil && factor >= 1 && factor <= maxOvercommit {
		return factor, nil
	}
	return 0, fmt.Errorf("use a number from 1 to %d, such as 1.5", maxOvercommit)
}

var errAmount = errors.New("use a size such as 10Gi, or a share such as 10%")

func parseAmount(text string) (*volume.Amount, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	if isPercent {
		percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		if err == nil && percent >= 0 && percent <= 100 {
			return &volume.Amount{Percent: percent}, nil
		}
		return nil, errAmount
	}

	// A bare 10, 0.1 or 100m is far likelier a slip than a wish to keep a few bytes free.
	bytes, err := volume.ParseSize(text)
	if err != nil || (bytes > 0 && bytes < volume.KiB) {
		return nil, errAmount
	}
	return &volume.Amount{Bytes: bytes}, nil
}

// Package metrics exports what a node knows to Prometheus.
package metrics

import (
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Node collects a node's metrics.
type Node struct {
	store *store.Store
	calls *prometheus.HistogramVec
}

// NewNode returns a collector that reads the store at each scrape.
func NewNode(s *store.Store) *Node {
	return &Node{store: s, calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "localpath_operation_duration_seconds", Help: "How long operations on this node took, by outcome.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
	}, []string{"operation", "code"})}
}

// Observe counts one finished operation.
func (n *Node) Observe(operation, code string, took time.Duration) {
	n.calls.WithLabelValues(operation, code).Observe(took.Seconds())
}

type gauge[T any] struct {
	desc  *prometheus.Desc
	value func(T) int64
}

func poolGauge(name, help string, value func(store.PoolInfo) int64) gauge[store.PoolInfo] {
	return gauge[store.PoolInfo]{prometheus.NewDesc("localpath_pool_"+name, help, []string{"pool"}, nil), value}
}

func volumeGauge(name, help string, value func(store.Info) int64) gauge[store.Info] {
	return gauge[store.Info]{prometheus.NewDesc("localpath_volume_"+name, help, []string{"volume", "pool", "claim_namespace", "claim"}, nil), value}
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// isNearlyFull leaves out a volume that is over its size, which has a series of its own.
func isNearlyFull(v store.Info) bool { return v.Stored > v.Size/10*9 && !v.OverSize() }

var (
	poolGauges = []gauge[store.PoolInfo]{
		poolGauge("online", "1 if the pool's disk is there.", func(p store.PoolInfo) int64 { return flag(p.Offline == nil) }),
		poolGauge("held", "1 if the pool has ever held a volume.", func(p store.PoolInfo) int64 { return flag(p.Held) }),
		poolGauge("writes_tracked", "1 if copies in the pool read only what was written.", func(p store.PoolInfo) int64 { return flag(p.Tracking.IsTracked) }),
		poolGauge("write_missed", "1 if the write tracker has missed a write on this node.", func(p store.PoolInfo) int64 { return flag(p.Tracking.HasMissed) }),
		poolGauge("size_bytes", "Size of the pool's filesystem.", func(p store.PoolInfo) int64 { return p.Total }),
		poolGauge("free_bytes", "Free room above the pool's reserve.", func(p store.PoolInfo) int64 { return p.Free }),
		poolGauge("promised_bytes", "Room set aside for volumes and snapshots.", func(p store.PoolInfo) int64 { return p.Promised }),
		poolGauge("reservable_bytes", "Room that can still be promised.", func(p store.PoolInfo) int64 { return p.Reservable }),
	}
	volumeGauges = []gauge[store.Info]{
		volumeGauge("size_bytes", "The volume's size.", func(v store.Info) int64 { return v.Size }),
		volumeGauge("disk_bytes", "What the volume takes in its pool, as last sampled.", func(v store.Info) int64 { return v.Used }),
		volumeGauge("size_enforced", "1 if the volume is held to its size.", func(v store.Info) int64 { return flag(v.Enforced) }),
	}
	// These have a series only while the problem lasts.
	problemGauges = []gauge[store.Info]{
		volumeGauge("over_size", "1 if the volume has outgrown a size that is not enforced.", func(v store.Info) int64 { return flag(v.OverSize()) }),
		volumeGauge("nearly_full", "1 if the volume holds more than nine tenths of its size.", func(v store.Info) int64 { return flag(isNearlyFull(v)) }),
		volumeGauge("data_missing", "1 if the volume's data is not where its record says.", func(v store.Info) int64 { return flag(errors.Is(v.Problem, volume.ErrDataLost)) }),
		volumeGauge("record_damaged", "1 if the volume's record cannot be used.", func(v store.Info) int64 { return flag(errors.Is(v.Problem, volume.ErrDamaged)) }),
	}
)

// Describe sends nothing, which tells the registry not to expect a fixed set.
func (*Node) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (n *Node) Collect(out chan<- prometheus.Metric) {
	n.calls.Collect(out)
	// The store's list is garbage before the library begins to build its own.
	samples := n.read()
	for i := range samples {
		out <- &samples[i]
	}
}

func (n *Node) read() []sample {
	pools, volumes := n.store.Pools(), n.store.List(false)
	samples := make([]sample, 0, len(pools)*len(poolGauges)+len(volumes)*len(volumeGauges))
	parts := sharedParts{labels: map[label]*dto.LabelPair{}, values: map[int64]*dto.Gauge{}}

	for _, pool := range pools {
		labels := parts.labelsOf(poolGauges[0].desc, pool.Name)
		for _, g := range poolGauges {
			samples = append(samples, sample{g.desc, labels, parts.valueOf(g.value(pool))})
		}
	}
	for _, info := range volumes {
		labels := parts.labelsOf(volumeGauges[0].desc, string(info.ID), info.Pool, info.Claim.Namespace, info.Claim.Name)
		for _, g := range volumeGauges {
			samples = append(samples, sample{g.desc, labels, parts.valueOf(g.value(info))})
		}
		for _, g := range problemGauges {
			if g.value(info) != 0 {
				samples = append(samples, sample{g.desc, labels, parts.valueOf(1)})
			}
		}
	}
	return samples
}

type label struct{ name, value string }

// sharedParts keeps one of each label and value that a scrape has, since most volumes have the same few.
type sharedParts struct {
	labels map[label]*dto.LabelPair
	values map[int64]*dto.Gauge
}

func (s sharedParts) labelsOf(desc *prometheus.Desc, values ...string) []*dto.LabelPair {
	// A label that is not UTF-8, from a stray file's name, must not fail the whole scrape.
	for i, value := range values {
		if !utf8.ValidString(value) {
			values[i] = strconv.Quote(value)
		}
	}
	pairs := prometheus.MakeLabelPairs(desc, values)
	for i, pair := range pairs {
		key := label{pair.GetName(), pair.GetValue()}
		if key.name == "volume" || key.name == "claim" {
			continue
		}
		if s.labels[key] == nil {
			s.labels[key] = pair
		}
		pairs[i] = s.labels[key]
	}
	return pairs
}

func (s sharedParts) valueOf(value int64) *dto.Gauge {
	if s.values[value] == nil {
		s.values[value] = &dto.Gauge{Value: new(float64(value))}
	}
	return s.values[value]
}

// sample is a gauge's value. Unlike the library's, it can share its parts, which are most of a scrape's memory.
type sample struct {
	desc   *prometheus.Desc
	labels []*dto.LabelPair
	value  *dto.Gauge
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	out.Label, out.Gauge = s.labels, s.value
	return nil
}

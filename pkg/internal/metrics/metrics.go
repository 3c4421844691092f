// Package metrics exports what a node knows to Prometheus.
package metrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/localpath-csi/localpath/pkg/internal/store"
	"github.com/localpath-csi/localpath/pkg/internal/volume"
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

var (
	poolGauges = []gauge[store.PoolInfo]{
		poolGauge("online", "1 if the pool's disk is there.", func(p store.PoolInfo) int64 { return flag(p.Offline == nil) }),
		poolGauge("held", "1 if the pool has ever held a volume.", func(p store.PoolInfo) int64 { return flag(p.Held) }),
		poolGauge("size_bytes", "Size of the pool's filesystem.", func(p store.PoolInfo) int64 { return p.Total }),
		poolGauge("free_bytes", "Free room above the pool's reserve.", func(p store.PoolInfo) int64 { return p.Free }),
		poolGauge("promised_bytes", "Room set aside for volumes and snapshots.", func(p store.PoolInfo) int64 { return p.Promised }),
		poolGauge("reservable_bytes", "Room that can still be promised.", func(p store.PoolInfo) int64 { return p.Reservable }),
	}
	volumeGauges = []gauge[store.Info]{
		volumeGauge("size_bytes", "The volume's size.", func(v store.Info) int64 { return v.Size }),
		volumeGauge("disk_bytes", "What the volume takes in its pool, as last sampled.", func(v store.Info) int64 { return v.Used }),
		volumeGauge("size_enforced", "1 if the volume is held to its size.", func(v store.Info) int64 { return flag(v.Enforced) }),
		volumeGauge("over_size", "1 if the volume has outgrown a size that is not enforced.", func(v store.Info) int64 { return flag(v.OverSize()) }),
		volumeGauge("data_missing", "1 if the volume's data is not where its record says.", func(v store.Info) int64 { return flag(errors.Is(v.Problem, volume.ErrDataLost)) }),
		volumeGauge("record_damaged", "1 if the volume's record cannot be used.", func(v store.Info) int64 { return flag(errors.Is(v.Problem, volume.ErrDamaged)) }),
	}
)

// Describe sends nothing, which tells the registry not to expect a fixed set.
func (*Node) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (n *Node) Collect(out chan<- prometheus.Metric) {
	n.calls.Collect(out)
	for _, pool := range n.store.Pools() {
		collect(out, poolGauges, pool, pool.Name)
	}
	for _, info := range n.store.List(false) {
		collect(out, volumeGauges, info, string(info.ID), info.Pool, info.Claim.Namespace, info.Claim.Name)
	}
}

func collect[T any](out chan<- prometheus.Metric, gauges []gauge[T], subject T, labels ...string) {
	for _, g := range gauges {
		// A label that is not UTF-8, from a stray file's name, must not fail the whole scrape.
		if metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, float64(g.value(subject)), labels...); err == nil {
			out <- metric
		}
	}
}

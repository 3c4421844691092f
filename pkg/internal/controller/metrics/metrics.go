// Package metrics exports what only the controller knows. It reads the cache at each scrape.
package metrics

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

var (
	leading  = prometheus.NewDesc("localpath_controller_leading", "1 on the controller that is at work.", nil, nil)
	nodeDown = prometheus.NewDesc("localpath_volume_node_down", "1 while the node of the claim's volume is NotReady or gone.",
		[]string{"claim_namespace", "claim", "volume_node"}, nil)
	standbyLag = prometheus.NewDesc("localpath_standby_lag_seconds", "How far the claim's standby is behind.",
		[]string{"claim_namespace", "claim"}, nil)
	standbyMissing = prometheus.NewDesc("localpath_standby_missing", "1 while a claim that is to have a standby has none that could take over.",
		[]string{"claim_namespace", "claim"}, nil)
	requestProgress = prometheus.NewDesc("localpath_request_progress",
		"How far a running move has come in bytes, or a rollback in percent. It stays the same while the request is stuck.",
		[]string{"kind", "name", "phase"}, nil)
	scheduleReady = prometheus.NewDesc("localpath_schedule_ready", "1 if the schedule's condition Ready is true.",
		[]string{"schedule"}, nil)
	scheduleMissed = prometheus.NewDesc("localpath_schedule_missed_claims", "The number of claims that lack the schedule's latest copy.",
		[]string{"schedule"}, nil)
	scheduleNextRun = prometheus.NewDesc("localpath_schedule_next_run_timestamp_seconds", "When the schedule is due next.",
		[]string{"schedule"}, nil)
)

// Add has the leader export the metrics, so that each series comes once.
func Add(mgr manager.Manager, view *cluster.View) error {
	return mgr.Add(manager.RunnableFunc(func(context.Context) error { return ctrlmetrics.Registry.Register(collector{view}) }))
}

type collector struct{ *cluster.View }

// Describe sends nothing, which tells the registry not to expect a fixed set.
func (collector) Describe(chan<- *prometheus.Desc) {}

// scrape takes the values of one.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(desc *prometheus.Desc, value int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()

	scrape(out).gauge(leading, 1)
	// A list fails only while its cache is being filled. The scrape then lacks its series, and says nothing untrue.
	var pvs corev1.PersistentVolumeList
	_ = c.List(ctx, &pvs, client.UnsafeDisableDeepCopy)
	bound := boundClaims(pvs.Items)
	c.collectNodes(ctx, out, bound)
	c.collectStandbys(ctx, out, bound)
	c.collectBackups(ctx, out, bound)
	c.collectSchedules(ctx, out)
	c.collectRequests(ctx, out)
}

// boundClaims has only claims that exist, so that one that is deleted raises no alert for ever.
// For a moment two PVs may name one claim, and a series must not come twice.
func boundClaims(pvs []corev1.PersistentVolume) map[client.ObjectKey]*corev1.PersistentVolume {
	bound := map[client.ObjectKey]*corev1.PersistentVolume{}
	for i := range pvs {
		pv := &pvs[i]
		if ref := pv.Spec.ClaimRef; kube.HandleOf(pv) != "" && ref != nil && pv.Status.Phase == corev1.VolumeBound {
			bound[client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}] = pv
		}
	}
	return bound
}

func (c collector) collectNodes(ctx context.Context, out scrape, bound map[client.ObjectKey]*corev1.PersistentVolume) {
	ready := sets.New[string]()
	for _, node := range c.AllDisks(ctx) {
		if c.NodeState(ctx, node.Name) == replicas.Ready {
			ready.Insert(node.Name)
		}
	}
	for claim, pv := range bound {
		if id := topology.IDOf(pv); id != "" && !ready.Has(id) {
			out.gauge(nodeDown, 1, claim.Namespace, claim.Name, cmp.Or(c.NodeNameOf(ctx, id), id))
		}
	}
}

func (c collector) collectStandbys(ctx context.Context, out scrape, bound map[client.ObjectKey]*corev1.PersistentVolume) {
	for claim, pv := range bound {
		f := replicas.Facts{Now: time.Now(), Replicas: c.Replicas(ctx, kube.HandleOf(pv), false)}
		f.Node = func(id string) replicas.NodeState { return c.NodeState(ctx, id) }
		policy, _ := volume.PolicyOf(pv.Annotations)
		if own := f.Standby(); own != nil && replicas.CanBePromoted(own) {
			lag, _ := f.LagOf(own)
			out.gauge(standbyLag, int64(lag.Seconds()), claim.Namespace, claim.Name)
		} else if own != nil || policy.WantsStandby() {
			out.gauge(standbyMissing, 1, claim.Namespace, claim.Name)
		}
	}
}

func (c collector) collectSchedules(ctx context.Context, out scrape) {
	var schedules api.LocalPathScheduleList
	_ = c.List(ctx, &schedules, client.UnsafeDisableDeepCopy)
	for _, s := range schedules.Items {
		var ready int64
		if meta.IsStatusConditionTrue(s.Status.Conditions, "Ready") {
			ready = 1
		}
		out.gauge(scheduleReady, ready, s.Name)
		out.gauge(scheduleMissed, int64(s.Status.MissedCount), s.Name)
		if !s.Status.NextRun.IsZero() {
			out.gauge(scheduleNextRun, s.Status.NextRun.Unix(), s.Name)
		}
	}
}

func (c collector) collectRequests(ctx context.Context, out scrape) {
	var moves api.LocalPathMoveList
	var rollbacks api.LocalPathRollbackList
	_ = errors.Join(c.List(ctx, &moves, client.UnsafeDisableDeepCopy), c.List(ctx, &rollbacks, client.UnsafeDisableDeepCopy))

	for _, move := range moves.Items {
		if move.Status.Ended == nil {
			out.gauge(requestProgress, move.Status.Bytes, "localpathmove", move.Name, string(move.Status.Phase))
		}
	}
	for _, rollback := range rollbacks.Items {
		if rollback.Status.Ended != nil {
			continue
		}
		var percent int64
		if first := cluster.Peek[api.LocalPathVolume](ctx, c.View, rollback.Status.Volume); first != nil && first.Status.Rollback != nil {
			percent = int64(first.Status.Rollback.Progress)
		}
		out.gauge(requestProgress, percent, "localpathrollback", rollback.Name, string(rollback.Status.Phase))
	}
}

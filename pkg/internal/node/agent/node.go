package agent

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
)

const (
	// The disks are looked at this often for what else fills them. That writes to the API only past a threshold.
	roomInterval = 10 * time.Second
	// A node that is not bound asks again this often, in case a namesake asked later or by a faster clock.
	applyInterval = 30 * time.Second
	// Each report of room costs a write for every class, so in a burst of claims the later ones are merged.
	reportBurst    = 5
	reportInterval = time.Second
	// reportDelay lets the writes that bind a new volume's claim go first.
	reportDelay = 100 * time.Millisecond
	// A report looks at every volume and snapshot, so each of those puts the next one off, up to reportInterval.
	restForEachItem = 100 * time.Microsecond
)

// nodeKeeper keeps the node's LocalPathNode true. It has one worker.
type nodeKeeper struct {
	*Agent

	applied time.Time
	reports *rate.Limiter
	// restsUntil is when the next report may be worked out.
	restsUntil time.Time
	// configured is what the pools were last worked out from.
	configured    string
	configError   string
	configErrorIn string
	// listed is when found was worked out. That takes time in proportion to the node's volumes.
	listed time.Time
	found  []api.Stray
	inline int32
}

func (a *Agent) watchNode(mgr manager.Manager) error {
	own := kube.Name(func(client.Object) string { return a.State.ID() })
	keeper := &nodeKeeper{Agent: a, reports: rate.NewLimiter(rate.Every(reportInterval), reportBurst)}
	return kube.NewController(mgr, "node", 1).
		Watches(&api.LocalPathNode{}, own).Watches(&corev1.Node{}, own).Watches(&corev1.ConfigMap{}, own).
		WatchesRawSource(&a.node).
		Complete(kube.Step(keeper.step))
}

func (k *nodeKeeper) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	node, nodeErr := kube.Find[corev1.Node](ctx, k.cached, "", k.NodeName)
	own, err := kube.Find[api.LocalPathNode](ctx, k.cached, "", key.Name)
	if err := errors.Join(nodeErr, err); err != nil {
		return 0, err
	}

	k.labelLost.Store(node != nil && node.Labels[api.NodeIDLabel] != key.Name)
	if node != nil {
		if err := k.configure(ctx, node); err != nil {
			return 0, err
		}
	}
	if own == nil {
		return roomInterval, k.cached.Create(ctx, &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: key.Name}})
	}

	formerName := k.State.BoundTo()
	if err := k.follow(ctx, own); err != nil {
		return 0, err
	}

	asking, again := k.mustApply(own), roomInterval
	err = kube.ChangeStatus(ctx, k.cached, own, func() {
		if asking {
			applicant := api.Applicant{NodeName: k.NodeName, Since: metav1.NowMicro()}
			own.Status.Applicants = append(withoutApplicant(own, k.NodeName), applicant)
		}
		if own.Spec.NodeName != k.NodeName {
			return
		}
		if formerName != k.NodeName {
			own.Status.Applicants = withoutApplicant(own, formerName)
		}
		again = k.report(ctx, &own.Status)
	})
	if err != nil {
		return 0, err
	}

	if asking {
		k.applied = time.Now()
	}
	if own.Spec.NodeName == "" {
		return again, nil
	}
	return again, k.rememberBinding(own.Spec.NodeName)
}

// report fills in what the node that serves the id says of itself, and returns when to look again.
func (k *nodeKeeper) report(ctx context.Context, status *api.NodeStatus) time.Duration {
	if rest := time.Until(k.restsUntil); rest > 0 {
		return rest
	}
	k.restsUntil = time.Now().Add(min(time.Duration(k.store.Count())*restForEachItem, reportInterval))

	status.OS, status.Protocol, status.HasRestic = runtime.GOOS, api.Protocol, k.hasRestic
	status.Transfers, status.Replicas = k.Transfers, k.replicas()
	status.ConfigError, status.ConfigErrorIn = k.configError, k.configErrorIn
	status.Strays = k.strays(ctx)
	status.InlineVolumes = k.inline
	if k.reports.Tokens() < 1 {
		return reportInterval
	}

	// A pool that is being read is neither online nor offline. It soon will be, or else it will count as stalled.
	infos := k.store.Pools()
	if slices.ContainsFunc(infos, func(info store.PoolInfo) bool { return info.Unread }) {
		return reportInterval
	}

	if reportPools(status, infos) {
		k.reports.Allow()
	}
	setNodeReady(status)
	status.Failures, status.FilesystemChanges = failuresOf(infos), changesOf(infos)
	if slices.ContainsFunc(status.Pools, func(pool api.Pool) bool { return pool.Condition == api.PoolUnusable }) {
		k.stopForLateID()
	}
	return roomInterval
}

// rememberBinding keeps a former name of this very node until the id is bound to the present one.
func (k *nodeKeeper) rememberBinding(boundTo string) error {
	if boundTo == k.NodeName || k.State.BoundTo() == k.NodeName {
		return k.State.Bind(boundTo)
	}
	return nil
}

// follow obeys the object's spec.
func (k *nodeKeeper) follow(ctx context.Context, own *api.LocalPathNode) error {
	k.store.Obey(store.PoolOrders{
		AcceptedOutages: own.Spec.AcceptedOutages, AcceptedFilesystems: own.Spec.AcceptedFilesystems,
		Forgotten: own.Spec.ForgottenPools, Closed: own.Spec.ClosedPools, AllClosed: own.Spec.IsClosed(),
	})
	if err := k.store.Purge(ctx, own.Spec.Purged); err != nil {
		k.Log.Warn("Cannot purge a deleted volume; will try again", "err", err)
	}

	// An object that was just made anew says nothing against the last binding.
	if own.Spec.NodeName == "" || !k.setStanding(own.Spec.NodeName) {
		return nil
	}
	var volumes api.LocalPathVolumeList
	var snapshots api.LocalPathSnapshotList
	err := errors.Join(k.cached.List(ctx, &volumes), k.cached.List(ctx, &snapshots))
	for _, object := range volumes.Items {
		k.volumes.Pull(object.Spec.Handle)
	}
	for _, object := range snapshots.Items {
		k.snapshots.Pull(object.Spec.Handle)
	}
	return err
}

func (k *nodeKeeper) mustApply(own *api.LocalPathNode) bool {
	listed := len(withoutApplicant(own, k.NodeName)) < len(own.Status.Applicants)
	// An id that counts as gone under this very name has been outbid by a namesake.
	outbid := own.Spec.NodeName != k.NodeName || own.Spec.GoneSince != nil
	return !listed || (outbid && time.Since(k.applied) > applyInterval)
}

func withoutApplicant(own *api.LocalPathNode, nodeName string) []api.Applicant {
	return slices.DeleteFunc(slices.Clone(own.Status.Applicants), func(a api.Applicant) bool { return a.NodeName == nodeName })
}

// configure gives the store its pools. A bad edit keeps the last good ones.
func (k *nodeKeeper) configure(ctx context.Context, node *corev1.Node) error {
	var configMaps corev1.ConfigMapList
	if err := k.cached.List(ctx, &configMaps, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	versions := []string{node.ResourceVersion}
	for _, configMap := range configMaps.Items {
		versions = append(versions, configMap.ResourceVersion)
	}
	slices.Sort(versions)
	if strings.Join(versions, " ") == k.configured {
		return nil
	}

	pools, err := k.configuredPools(ctx, k.cached, node)
	k.noteConfigError(err)
	if err == nil && !reflect.DeepEqual(pools, k.State.Config()) {
		if err := k.store.Configure(pools); err != nil {
			return err
		}
	}
	k.configured = strings.Join(versions, " ")
	return nil
}

func (k *nodeKeeper) noteConfigError(err error) {
	if err == nil {
		k.configError, k.configErrorIn = "", ""
		return
	}

	if err.Error() != k.configError {
		k.Log.Warn("Keeping the last good configuration", "err", err)
	}
	k.configError, k.configErrorIn = err.Error(), configMapOf(err)
}

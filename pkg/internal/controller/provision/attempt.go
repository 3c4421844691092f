package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// cacheLag is how long a new object may take to reach the cache before it is created again.
const cacheLag = time.Second

// attempt is a claim's try at its selected node.
type attempt struct {
	*reconciler
	*request

	object *api.LocalPathVolume
	pod    *corev1.Pod
	group  []*request
	// pinned means that no other node would do.
	pinned bool
}

func (a attempt) run(ctx context.Context, selected string) (time.Duration, error) {
	host, err := a.HostNamed(ctx, selected)
	switch {
	case err != nil:
		a.Events.Warn(a.claim, reasonFailed, "The selected %v", err)
		// A new node's driver is a moment away. A claim that no pod waits for has no scheduler to choose again.
		isNew := host.Node != nil && time.Since(host.Node.CreationTimestamp.Time) < patience
		hasNoScheduler := host.Node != nil && a.pod == nil && a.class.WaitsForPod()
		if isNew || hasNoScheduler {
			return patience, nil
		}
		return patience, a.giveUp(ctx, "no driver serves the selected node")
	case a.object != nil && (lifecycle.IsLeaving(a.object) || kube.NodeIDOf(a.object) != host.ID()):
		return 0, a.withdraw(ctx, a.object, "its claim has another node selected")
	case !a.class.Admits(host.Node):
		a.Events.Warn(a.claim, reasonFailed, "%s", explainHost(host, a.request))
		return cluster.RemindInterval, a.giveUp(ctx, "its class does not admit the selected node")
	case (a.object == nil || a.object.Status.Phase == "") && a.warnIfSourcesPart(ctx, host):
		return cluster.RemindInterval, nil
	case a.object == nil:
		return a.ask(ctx, host)
	}
	return a.follow(ctx, host)
}

// giveUp hands the whole group back to the scheduler, unless it has nowhere else to go.
func (a attempt) giveUp(ctx context.Context, why string) (err error) {
	if a.pinned {
		return nil
	}

	for _, req := range a.group {
		object := a.objectOf(ctx, req)
		isUncommitted := object == nil || !lifecycle.IsCommitted(object)
		isOnSameNode := kube.SelectedNode(req.claim) == kube.SelectedNode(a.claim)
		if req != a.request && isUncommitted && isOnSameNode {
			err = errors.Join(err, a.selectNode(ctx, req.claim, "", "it goes with claim "+a.claim.Name))
		}
	}
	// This claim goes last, so that a failure above brings it back here.
	if err != nil {
		return err
	}
	return a.selectNode(ctx, a.claim, "", why)
}

func (a attempt) companions() (handles []string) {
	for _, req := range a.group[1:] {
		handles = append(handles, req.spec.Name)
	}
	return handles
}

func (a attempt) ask(ctx context.Context, host topology.Host) (time.Duration, error) {
	if slices.ContainsFunc(a.group, func(req *request) bool { return kube.SelectedNode(req.claim) != host.Node.Name }) {
		return 0, nil // the scheduler writes a pod's claims one by one
	}
	if err := protocol.Check(host.Disks); err != nil {
		a.Events.Warn(a.claim, "NodeTooOld", "The claim waits, since %v", err)
		return cluster.RemindInterval, nil
	}
	// An order that this claim left on the node must not hit the new volume.
	if slices.ContainsFunc(a.Volumes(ctx, a.spec.Name), func(v api.LocalPathVolume) bool { return kube.NodeIDOf(&v) == host.ID() }) {
		return 0, nil
	}
	// A volume that was made now would only be withdrawn again, and a copy made over and over.
	if a.hasRefusedSibling(ctx) {
		return 0, nil
	}
	fresh := !slices.ContainsFunc(a.group, func(req *request) bool { return a.objectOf(ctx, req) != nil })
	if a.pinned && fresh && !fits(host, a.group...) {
		a.Events.Warn(a.claim, reasonFailed, "The claim can only lie on node %s. %s", host.Node.Name, explainHost(host, a.request))
		return cluster.RemindInterval, nil
	}
	spec, offers := a.class.On(host, a.spec)
	if a.class.IsRanchers() && len(offers) == 0 {
		a.Events.Warn(a.claim, reasonFailed, "Rancher's config.json gives node %s no usable path for class %s. %s",
			host.Node.Name, a.class.Name, explainHost(host, a.request))
		return cluster.RemindInterval, a.giveUp(ctx, "rancher's configuration has no path for the selected node")
	}
	if err := a.checkStrangers(ctx, host, spec); err != nil {
		a.Events.Warn(a.claim, reasonFailed, "%v", err)
		return patience, nil
	}
	if err := protocol.CheckBackups(host.Disks); a.backup != nil && err != nil {
		a.Events.Warn(a.claim, reasonFailed, "The backup cannot be restored, since %v", err)
		return patience, a.giveUp(ctx, "the selected node cannot read backups")
	}
	spec.Recipe.KeepOwnership = a.class.KeepsOwnership(a.claim)
	spec.SourceAfar = a.sourceNodeID != "" && a.sourceNodeID != host.ID()
	return a.create(ctx, host, spec)
}

func (a attempt) create(ctx context.Context, host topology.Host, spec volume.Spec) (time.Duration, error) {
	// In a burst the cache lags, and the server would do all the work of a second create only to refuse it.
	key := spec.Name + " " + host.ID()
	if _, justAsked := a.written.Get(key); justAsked {
		return cacheLag, nil
	}
	if isEarly, err := a.mayLackCompanions(ctx); isEarly || err != nil {
		return cacheLag, err
	}

	object := convert.NewVolume(spec.Name, host.Disks, api.StageRequested)
	object.Spec.Claim = api.ObjectReference{Namespace: a.claim.Namespace, Name: a.claim.Name, UID: a.claim.UID}
	object.Spec.Size, object.Spec.Request = kube.Quantity(spec.Size), convert.RequestOf(spec)
	object.Spec.Request.Companions = a.companions()
	object.Spec.Request.SourceBackup = a.backup

	err := a.Logging("Asked for a volume", "its claim has this node selected", "node", host.Node.Name).Create(ctx, object)
	a.written.Set(key, true, cacheLag)
	return 0, err
}

// checkStrangers keeps a pathPattern from the directory of another provisioner's PV, which the node knows nothing of.
func (a attempt) checkStrangers(ctx context.Context, host topology.Host, spec volume.Spec) error {
	for _, pool := range host.Disks.Status.Pools {
		if spec.Path == "" || !spec.Allows(pool.Name) {
			continue
		}
		path := pool.Path + "/" + spec.Path
		if pv := rancher.Overlapping(a.HostPathPVs(ctx), host.Node, path, ""); pv != nil {
			return fmt.Errorf("directory %s overlaps that of PV %s: delete that PV if it is Released, or change the pathPattern", path, pv.Name)
		}
	}
	return nil
}

// follow acts on the node's answer.
func (a attempt) follow(ctx context.Context, host topology.Host) (time.Duration, error) {
	status := a.object.Status
	switch status.Phase {
	case api.PhaseRefused:
		return a.refused(ctx, host)
	case api.PhaseReady:
		if a.groupIsReady(ctx, a.group, host.ID()) {
			a.library.claims.wake(a.claim)
			return pvPatience, nil
		}
		// A sibling's backup may turn out to be damaged, and then this one must go back in time too.
		if request := a.object.Spec.Request; request != nil && request.SourceBackup != nil && !a.pinned {
			return recheckInterval, nil
		}
		// Room is not kept for a pod that cannot start.
		if a.pinned && a.hasRefusedSibling(ctx) {
			return 0, a.withdraw(ctx, a.object, "another volume of its pod was refused")
		}
	case api.PhaseUnavailable:
		a.Events.Warn(a.claim, reasonFailed, "Node %s: %s", host.Node.Name, status.Message)
	case api.PhaseCopying:
		a.Events.Note(a.claim, "Copying", "Node %s is copying the data source. "+
			"See how far it is with: kubectl get localpathvolume %s -o yaml", host.Node.Name, a.object.Name)
	default:
		return a.await(ctx, host)
	}
	return cluster.RemindInterval, nil
}

func (a attempt) hasRefusedSibling(ctx context.Context) bool {
	return slices.ContainsFunc(a.group[1:], func(req *request) bool {
		object := a.objectOf(ctx, req)
		return object != nil && object.Status.Phase == api.PhaseRefused
	})
}

func (r *reconciler) groupIsReady(ctx context.Context, group []*request, id string) bool {
	return !slices.ContainsFunc(group, func(req *request) bool {
		object := r.objectOf(ctx, req)
		if object == nil || kube.NodeIDOf(object) != id {
			return object == nil || !lifecycle.IsCommitted(object)
		}
		return !lifecycle.MayCommit(object) || r.isSuperseded(ctx, req, object)
	})
}

func (a attempt) await(ctx context.Context, host topology.Host) (time.Duration, error) {
	if !kube.IsReady(host.Node) {
		a.Events.Warn(a.claim, reasonFailed, "The selected node %s is NotReady", host.Node.Name)
		if a.pod != nil || !a.class.WaitsForPod() {
			return cluster.RemindInterval, a.giveUp(ctx, "the selected node is NotReady")
		}
	} else if time.Since(a.object.CreationTimestamp.Time) > patience {
		a.Events.Warn(a.claim, reasonFailed, "The driver on node %[1]s has not answered: "+
			"see its pod with kubectl -n %[2]s get pods --field-selector spec.nodeName=%[1]s", host.Node.Name, a.Namespace)
	}
	// The pod, and with it the group, may have changed.
	return patience, kube.Change(ctx, a, a.object, func() {
		if request := a.object.Spec.Request; request != nil {
			request.Companions = a.companions()
		}
	})
}

// withdraw ends an attempt. The lifecycle removes what it has made, and frees its name for the next one.
func (r *reconciler) withdraw(ctx context.Context, object *api.LocalPathVolume, why string) error {
	if lifecycle.IsLeaving(object) {
		return nil
	}
	return lifecycle.Ask(ctx, r.Logging("Withdrew the request for a volume", why), object, lifecycle.Withdraw)
}

package moving

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Planner plans moves in one cluster. It lists each kind once, so it is for one moment.
type Planner struct {
	// Cache may be a moment behind. Server must not be.
	Cache, Server client.Reader
	// Namespace is the one that localpath is installed in.
	Namespace string
	// MayLag reads claims, PVs and volumes from the cache too. It is for plans that stop no pod.
	MayLag bool
	// PVs looks a handle up in the cache. If it is nil, all PVs are listed.
	PVs func(ctx context.Context, handle string) []corev1.PersistentVolume

	// request is the move that is being planned again.
	request  types.UID
	nodes    map[string]*corev1.Node
	hosts    []topology.Host
	pvs      map[string][]*corev1.PersistentVolume
	journals []replacement.Journal
	moves    api.LocalPathMoveList
	// standbys are by handle.
	standbys map[string]*api.LocalPathReplica

	workloads map[string]*workloads
	// bypasses are by node.
	bypasses map[string]rancher.Bypasses
	// taken is the room that earlier plans need, and assumed the pods that they put on their destinations.
	taken   map[diskKey]int64
	assumed map[client.ObjectKey]*corev1.Pod
}

type diskKey struct{ nodeID, disk string }

func (p *Planner) load(ctx context.Context) (err error) {
	if p.nodes != nil {
		return nil
	}
	var (
		nodes corev1.NodeList
		ours  api.LocalPathNodeList
		all   api.LocalPathReplicaList
	)
	for _, list := range []client.ObjectList{&nodes, &ours, &all} {
		if err := p.Cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
	}
	p.journals, err = replacement.Unfinished(ctx, p.latest(), p.Namespace)
	if err := errors.Join(err, p.latest().List(ctx, &p.moves), p.loadPVs(ctx)); err != nil {
		return err
	}

	p.nodes = map[string]*corev1.Node{}
	p.bypasses = map[string]rancher.Bypasses{}
	p.workloads, p.taken, p.assumed = map[string]*workloads{}, map[diskKey]int64{}, map[client.ObjectKey]*corev1.Pod{}
	for i := range nodes.Items {
		p.nodes[nodes.Items[i].Name] = &nodes.Items[i]
	}
	for i := range ours.Items {
		disks := &ours.Items[i]
		if node := p.nodes[disks.Spec.NodeName]; node != nil && kube.NodeIDOf(node) == disks.Name {
			p.hosts = append(p.hosts, topology.Host{Node: node, Disks: disks})
		}
	}
	p.standbys = map[string]*api.LocalPathReplica{}
	for i, r := range all.Items {
		if r.Spec.IsStandby() && r.Spec.RetiredAt == nil {
			p.standbys[r.Spec.Handle] = &all.Items[i]
		}
	}
	return nil
}

func (p *Planner) loadPVs(ctx context.Context) error {
	p.pvs = map[string][]*corev1.PersistentVolume{}
	if p.PVs != nil {
		return nil
	}
	var all corev1.PersistentVolumeList
	err := p.Cache.List(ctx, &all)
	p.notePVs(all.Items)
	return err
}

func (p *Planner) notePVs(pvs []corev1.PersistentVolume) {
	for i := range pvs {
		handle := kube.HandleOf(&pvs[i])
		p.pvs[handle] = append(p.pvs[handle], &pvs[i])
	}
}

// pvsOf takes "" for the PVs that are not ours.
func (p *Planner) pvsOf(ctx context.Context, handle string) []*corev1.PersistentVolume {
	if p.PVs != nil && p.pvs[handle] == nil {
		p.notePVs(p.PVs(ctx, handle))
	}
	return p.pvs[handle]
}

func (p *Planner) latest() client.Reader {
	if p.MayLag {
		return p.Cache
	}
	return p.Server
}

// readVolume waits for a new volume to be marked Bound, which the controller puts off for up to half a minute.
func (p *Planner) readVolume(ctx context.Context, handle string) (object *api.LocalPathVolume, err error) {
	const interval, patience = 100 * time.Millisecond, 40 * time.Second
	for began := time.Now(); ; time.Sleep(interval) {
		object, err = kube.Find[api.LocalPathVolume](ctx, p.latest(), "", topology.ObjectName(handle))
		isUnmarked := object != nil && object.Spec.Stage != api.StageBound && len(p.pvsOf(ctx, handle)) > 0
		if !isUnmarked || p.MayLag || time.Since(began) > patience {
			return object, err
		}
	}
}

func (p *Planner) hostOf(id string) (topology.Host, error) {
	for _, host := range p.hosts {
		if host.ID() == id {
			return host, nil
		}
	}
	return topology.Host{}, kube.Refuse("no node serves id %s now: bring that node back first", id)
}

func (p *Planner) hostNamed(name string) (topology.Host, error) {
	node := p.nodes[name]
	if node == nil {
		return topology.Host{}, kube.Refuse("there is no node %q: see the names in kubectl get nodes", name)
	}
	host, err := p.hostOf(kube.NodeIDOf(node))
	if err != nil {
		return host, kube.Refuse("node %s does not run localpath: see localpath doctor node/%[1]s", name)
	}
	return host, nil
}

func (p *Planner) workloadsIn(ctx context.Context, namespace string) (*workloads, error) {
	if known := p.workloads[namespace]; known != nil {
		return known, nil
	}
	var (
		pods        corev1.PodList
		claims      corev1.PersistentVolumeClaimList
		sets        appsv1.StatefulSetList
		deployments appsv1.DeploymentList
	)
	in := client.InNamespace(namespace)
	err := errors.Join(p.Server.List(ctx, &pods, in), p.latest().List(ctx, &claims, in, client.UnsafeDisableDeepCopy),
		p.Server.List(ctx, &sets, in), p.Server.List(ctx, &deployments, in))
	if err != nil {
		return nil, err
	}
	p.workloads[namespace] = &workloads{pods: pods.Items, claims: claims.Items, sets: sets.Items, deployments: deployments.Items}
	return p.workloads[namespace], nil
}

package moving

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// choose takes the first host that will do: that which suits a standby, has the fewest replicas of the same pods, and then the most room.
func (p *Planner) choose(ctx context.Context, spec api.MoveSpec, g group, hosts []topology.Host) (Plan, error) {
	replicas := p.replicasByNode(g)
	slices.SortFunc(hosts, func(a, b topology.Host) int {
		return cmp.Or(cmp.Compare(g.drawbackOf(a), g.drawbackOf(b)), cmp.Compare(replicas[a.Node.Name], replicas[b.Node.Name]),
			cmp.Compare(p.roomOn(b), p.roomOn(a)), cmp.Compare(a.ID(), b.ID()))
	})

	var reasons []string
	for _, host := range hosts {
		taken := maps.Clone(p.taken)
		pools, err := poolsOn(host, spec, g, taken)
		if err == nil {
			err = p.checkPodsCanRun(ctx, g, host)
		}
		if err == nil && spec.Node == "" && len(g.users) == 0 {
			err = checkPlainPodCanFollow(g.source.Node, host.Node)
		}
		switch {
		case err == nil:
			p.assume(g, host, taken)
			return g.plan(host, pools), nil
		case !kube.IsRefusal(err) || len(hosts) == 1:
			return Plan{}, err
		}
		reasons = append(reasons, err.Error())
	}

	const few = 5
	if len(reasons) > few {
		reasons = append(reasons[:few], fmt.Sprintf("and so on for %d more nodes", len(reasons)-few))
	}
	return Plan{}, kube.Refuse("no node can take it: %s", strings.Join(reasons, "; "))
}

func (p *Planner) assume(g group, host topology.Host, taken map[diskKey]int64) {
	p.taken = taken
	for _, u := range g.users {
		if u.isIdle || g.isForStandby {
			continue
		}
		pod := u.successor()
		pod.Spec.NodeName = host.Node.Name
		p.assumed[client.ObjectKeyFromObject(pod)] = pod
	}
}

func (p *Planner) roomOn(host topology.Host) (most int64) {
	for _, pool := range host.Disks.Status.Pools {
		if pool.Schedulable {
			most = max(most, pool.Reservable-p.taken[diskKey{host.ID(), pool.Disk}])
		}
	}
	return most
}

func (p *Planner) replicasByNode(g group) map[string]int {
	counts := map[string]int{}
	for _, u := range g.users {
		owner := metav1.GetControllerOf(u.pod)
		if owner == nil {
			continue
		}
		for _, other := range p.placedPods(g, nil) {
			if theirs := metav1.GetControllerOf(other); theirs != nil && theirs.UID == owner.UID {
				counts[other.Spec.NodeName]++
				counts[p.standbyNodeOf(other)]++
			}
		}
	}
	return counts
}

// placedPods returns those of the group's namespace, and some more, as they will stand when the group's own are down.
func (p *Planner) placedPods(g group, more []corev1.Pod) []*corev1.Pod {
	byName := map[client.ObjectKey]*corev1.Pod{}
	for _, pods := range [][]corev1.Pod{p.workloads[g.users[0].pod.Namespace].pods, more} {
		for i := range pods {
			if pods[i].Spec.NodeName != "" && !kube.HasPodEnded(&pods[i]) {
				byName[client.ObjectKeyFromObject(&pods[i])] = &pods[i]
			}
		}
	}
	maps.Copy(byName, p.assumed)
	for _, u := range g.users {
		delete(byName, client.ObjectKeyFromObject(u.pod))
	}
	// The order keeps a refusal the same from one look to the next.
	return slices.SortedFunc(maps.Values(byName), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// poolsOn returns a pool for each item, and adds the room to what is taken.
func poolsOn(host topology.Host, spec api.MoveSpec, g group, taken map[diskKey]int64) ([]api.MovePool, error) {
	if err := checkHost(host); err != nil {
		return nil, kube.Refuse("%w", err)
	}
	if host.Disks.Spec.Draining {
		return nil, kube.Refuse("node %s is being drained: to use it again, run kubectl uncordon %[1]s", host.Node.Name)
	}
	if host.Disks.Spec.Closed {
		return nil, kube.Refuse("node %s is being evacuated: to use it again, run localpath evacuate %[1]s --undo", host.Node.Name)
	}

	if err := g.checkSwitchover(host, spec); err != nil {
		return nil, err
	}

	var chosen []api.MovePool
	for _, i := range g.items {
		if pool := i.standbyPoolOn(host); pool != nil {
			chosen = append(chosen, api.MovePool{Name: pool.Name, UUID: pool.UUID})
			continue
		}
		if i.class != nil && !i.class.Admits(host.Node) {
			return nil, kube.Refuse("node %s is outside the allowedTopologies of class %s", host.Node.Name, i.class.Name)
		}
		// A snapshot would like to lie beside its volume, and a volume in a pool of the same name as before.
		favourite := i.From.Name
		if at := slices.IndexFunc(g.items[:len(chosen)], func(v item) bool { return v.Handle == i.of }); at >= 0 {
			favourite = chosen[at].Name
		}
		pool, err := i.choosePool(host, i.poolsAllowed(host, spec, g), favourite, taken)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, api.MovePool{Name: pool.Name, UUID: pool.UUID})
	}
	return chosen, nil
}

// poolsAllowed lets a pool that the user names override the class's.
func (i item) poolsAllowed(host topology.Host, spec api.MoveSpec, g group) []string {
	if i.isNamed && spec.Pool != "" {
		return []string{spec.Pool}
	}
	var names []string
	for _, pool := range host.Disks.Status.Pools {
		names = append(names, pool.Name)
	}
	if i.class != nil && len(i.class.Settings.Pools) > 0 {
		names = slices.Clone(i.class.Settings.Pools)
	}
	return slices.DeleteFunc(names, func(name string) bool { return g.withinNode && name == i.From.Name })
}

func (i item) choosePool(host topology.Host, allowed []string, favourite string, taken map[diskKey]int64) (api.Pool, error) {
	var fitting []api.Pool
	var reasons []string
	for _, name := range allowed {
		at := slices.IndexFunc(host.Disks.Status.Pools, func(pool api.Pool) bool { return pool.Name == name })
		if at < 0 {
			reasons = append(reasons, fmt.Sprintf("it has no pool %s: see localpath df", name))
			continue
		}
		pool := host.Disks.Status.Pools[at]
		if why := i.whyNotIn(pool, taken[diskKey{host.ID(), pool.Disk}]); why != "" {
			reasons = append(reasons, why)
			continue
		}
		fitting = append(fitting, pool)
	}
	if len(fitting) == 0 {
		why := cmp.Or(strings.Join(reasons, ", and "), "it has no other pool that the class allows")
		return api.Pool{}, kube.Refuse("node %s cannot take %s: %s", host.Node.Name, i, why)
	}

	best := slices.MaxFunc(fitting, func(a, b api.Pool) int { return cmp.Compare(a.Reservable, b.Reservable) })
	if at := slices.IndexFunc(fitting, func(pool api.Pool) bool { return pool.Name == favourite }); at >= 0 {
		best = fitting[at]
	}
	taken[diskKey{host.ID(), best.Disk}] += max(i.footprint, i.holds)
	return best, nil
}

func (i item) whyNotIn(pool api.Pool, taken int64) string {
	noRoom := func(needed, room int64) string {
		why := fmt.Sprintf("there is no room in pool %s, which has %s free for its %s",
			pool.Name, volume.FormatSize(max(room, 0)), volume.FormatSize(needed))
		if i.Snapshot && !i.isNamed {
			why += " (localpath move --leave-snapshots moves the volume alone)"
		}
		return why
	}
	switch {
	case pool.Offline != "":
		return pool.Offline
	case !pool.Schedulable:
		return fmt.Sprintf("pool %s has schedulable: false, or is being evacuated", pool.Name)
	case i.needsQuota && !pool.Quota:
		return fmt.Sprintf("a project quota holds it to its size, and pool %s is not mounted with prjquota", pool.Name)
	case i.footprint > pool.Reservable-taken:
		return noRoom(i.footprint, pool.Reservable-taken)
	case i.holds >= pool.Free-taken:
		return noRoom(i.holds, pool.Free-taken)
	}
	return ""
}

// checkPlainPodCanFollow is for data whose pod is not known. All that is known of that pod is that it could run at the source.
func checkPlainPodCanFollow(source, destination *corev1.Node) error {
	var plain corev1.Pod
	for _, taint := range source.Spec.Taints {
		plain.Spec.Tolerations = append(plain.Spec.Tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	if why := placement.Bars(destination, &plain); why != "" {
		return kube.Refuse("it has no pod now, and a plain one could not run on node %s: %s", destination.Name, why)
	}
	return nil
}

func (p *Planner) checkPodsCanRun(ctx context.Context, g group, host topology.Host) error {
	name := host.Node.Name
	if host.Node.Spec.Unschedulable && (!g.withinNode || len(g.evicted()) > 0) {
		return kube.Refuse("node %s is cordoned, so no pod could start there: run kubectl uncordon %[1]s", name)
	}
	// Such a move changes nothing for a pod that is not running.
	if len(g.users) == 0 || (g.withinNode && len(g.evicted()) == 0) {
		return nil
	}

	barred := func(pod *corev1.Pod, why string) error {
		return kube.Refuse("pod %s cannot run on node %s: %s", pod.Name, name, why)
	}
	for _, pv := range g.staying {
		if volumehelpers.CheckNodeAffinity(pv, host.Node.Labels) != nil {
			return kube.Refuse("its pods also use PV %s, which cannot be reached from node %s: "+
				"if that is a directory on a node, see localpath adopt", pv.Name, name)
		}
	}
	for _, u := range g.users {
		if why := placement.Bars(host.Node, u.successor()); why != "" {
			return barred(u.pod, why)
		}
	}

	// The cache keeps neither a Node's resources nor running pods.
	node, err := kube.Find[corev1.Node](ctx, p.Server, "", name)
	if node == nil {
		return cmp.Or(err, kube.Refuse("node %s has been deleted", name))
	}
	var present corev1.PodList
	if err := p.Server.List(ctx, &present, client.MatchingFields{"spec.nodeName": name}); err != nil {
		return err
	}
	neighbours := placement.Neighbours{Pods: p.placedPods(g, present.Items), Nodes: p.nodes}
	for _, u := range g.users {
		// A pod that does not exist is not crowded out: a claim that a scaling down has left must be able to go somewhere.
		if u.isIdle || u.pod.DeletionTimestamp != nil {
			continue
		}
		pod := u.successor()
		if why := neighbours.Crowd(node, pod); why != "" {
			return barred(pod, why)
		}
		pod.Spec.NodeName = name
		neighbours.Pods = append(neighbours.Pods, pod)
	}
	return nil
}

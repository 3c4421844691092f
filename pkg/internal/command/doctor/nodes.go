package doctor

import (
	"cmp"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// examineNodeWithData examines every machine that has or had a name, and the data on it.
func (e *exam) examineNodeWithData(name string) {
	var hosts []inventory.Host
	if e.Node(name) != nil {
		hosts = append(hosts, e.HostOn(e.Node(name)))
	}
	for i := range e.LocalNodes {
		if isNamed(&e.LocalNodes[i], name) {
			hosts = append(hosts, e.Host(e.LocalNodes[i].Name, ""))
		}
	}

	for _, host := range hosts {
		e.examineHost(host)
		if host.State == inventory.Serving {
			e.say("node/"+host.Name, noteChangeSources(host.Local.Status.Pools)...)
		}
	}

	isHere := func(id string) bool {
		return slices.ContainsFunc(hosts, func(host inventory.Host) bool { return id != "" && host.ID == id })
	}
	for i := range e.PVs {
		pv := &e.PVs[i]
		if !isHere(topology.IDOf(pv)) {
			continue
		}
		e.examineClaimWithPods(e.claimBoundTo(pv))
		e.examineReclaimed(pv)
	}
	e.examineUnowned(isHere)
}

// examineHost examines a machine and its pools.
func (e *exam) examineHost(host inventory.Host) {
	subject := "node/" + cmp.Or(host.Name, host.ID)
	e.count(Node, subject)
	if host.State != inventory.Serving {
		// What it last reported of its pools is no longer known to be true.
		e.say(subject, e.judgeHost(host, "")...)
		return
	}

	if err := protocol.Check(host.Local); err != nil {
		e.say(subject, harms("new volumes, snapshots and moves wait, since %v", err).
			fixedBy("finish the upgrade; see how far it is with: kubectl -n %s get pods -o wide", e.Namespace))
	}
	e.say(subject, e.judgeDrain(host)...)
	e.say("configuration", e.judgeConfigError(host.Local)...)
	if len(host.Local.Status.Pools) == 0 {
		e.say(subject, open("it reports no pool, so it can hold no volume"))
	}
	for i := range host.Local.Status.Pools {
		pool := &host.Local.Status.Pools[i]
		e.say(subject, e.judgePool(host, pool)...)
		e.say(subject, judgeTrash(host, pool)...)
	}
	if missed := slices.IndexFunc(host.Local.Status.Pools, func(p api.Pool) bool { return p.MissedWrite }); missed >= 0 {
		e.say(subject, harms("%s; earlier copies that were made on this node may be wrong", host.Local.Status.Pools[missed].WhyScanned).
			fixedBy("take new snapshots and backups of the volumes that this lists: localpath ls --node %s", host.Name))
	}
	for _, failure := range host.Local.Status.Failures {
		e.say(subject, e.judgeFailure(host, failure))
	}
}

// noteChangeSources says how copies find what has been written, which decides how long they pause a pod.
func noteChangeSources(pools []api.Pool) (notes []verdict) {
	for _, pool := range pools {
		note := verdict{weight: noteworthy}
		switch pool.Changes {
		case api.ChangesTracked:
			note.problem = "copies in pool " + pool.Name + " use the tracker, and read only what was written"
		case api.ChangesScanned:
			note.problem = "copies in pool " + pool.Name + " use the scan, which reads each changed file whole, since " + pool.WhyScanned
		default:
			continue
		}
		notes = append(notes, note)
	}
	return notes
}

// judgeHost says why a machine does not serve. Role is put after its name, as in ", which holds its data,".
func (e *exam) judgeHost(host inventory.Host, role string) []verdict {
	node := "node " + host.Name + role
	switch {
	case host.State == inventory.Serving:
		return nil
	case host.State == inventory.NodeNotReady:
		return blocks("%s is NotReady", node).
			fixedBy("bring the node back; see what ails it with: kubectl describe node %s", host.Name).alone()
	case !e.Installed() && host.State == inventory.NodeGone:
		return blocks("localpath is not installed, and no Node shows the id %q", host.ID).fixedBy(fixInstall).alone()
	case !e.Installed():
		return blocks("%s is there, but localpath is not installed", node).fixedBy(fixInstall).alone()
	case host.State == inventory.NodeRenamed:
		return e.underWay("the id %s has turned up on node %s, and the controller has not bound it there yet",
			host.ID, host.Name)
	case host.State == inventory.NoDriver:
		return e.judgeDriver(host.Name).alone()
	}

	gone := blocks("%s is gone", node).fixedBy("bring the node back, under any name")
	if host.Local != nil && e.holdsClaims(host.ID) {
		gone = gone.orGiveUp("it will never return", "localpath release "+host.ID, e.lossOfRelease(host.ID))
	}
	return gone.alone()
}

func (e *exam) lossOfRelease(id string) string {
	ready := backup.Ready(e.Contents)
	for i := range e.PVs {
		pv := &e.PVs[i]
		if topology.IDOf(pv) == id && slices.ContainsFunc(ready, func(held backup.Held) bool { return backup.IsOf(held.Backup, pv) }) {
			return "all that was written since each claim's newest backup; a claim with none starts empty"
		}
	}
	return "the data of every claim that has a volume there: each starts empty"
}

func (e *exam) holdsClaims(id string) bool {
	for i := range e.PVs {
		if topology.IDOf(&e.PVs[i]) == id && e.claimBoundTo(&e.PVs[i]) != nil {
			return true
		}
	}
	return false
}

func (e *exam) judgeDriver(nodeName string) verdict {
	down := blocks("the driver is not running on node %s", nodeName)
	pod := e.DriverPod(nodeName)
	if pod == nil {
		return down.fixedBy("let the DaemonSet run on that node; see why it does not with: "+
			"kubectl -n %s describe daemonsets", e.Namespace)
	}
	return down.fixedBy("get its pod to be ready; see why it is not with: kubectl -n %s describe pod %s",
		pod.Namespace, pod.Name)
}

// judgePool says why a pool does not serve its volumes.
func (e *exam) judgePool(host inventory.Host, pool *api.Pool) []verdict {
	if pool.Offline == "" {
		return judgeFullness(host, pool)
	}

	offline := blocks("on node %s, %s", host.Name, pool.Offline)
	names := host.Name + " " + pool.Name
	switch {
	case pool.Condition == api.PoolStalled:
		return offline.fixedBy("on that node, thaw the filesystem of %s with fsfreeze --unfreeze; "+
			"if it is not frozen, dmesg shows why its disk does not answer", pool.Path).alone()
	case pool.Condition == api.PoolFilesystemChanged:
		return offline.fixedBy("make sure that the copy at %s is complete, since whatever it lacks is lost to the pods, "+
			"and then run: localpath accept-disk %s --keep-volumes", pool.Path, names).alone()
	case pool.Removed && !e.poolHoldsData(host, pool):
		return offline.fixedBy("it is no longer configured, and no data is known in it: localpath forget-pool %s", names).alone()
	case pool.Condition == api.PoolDiskMissing:
		return offline.fixedBy("mount the pool's own disk at %s", pool.Path).
			orGiveUp("that disk is gone for good", "localpath accept-disk "+names, "all of the pool's volumes").alone()
	}
	return offline.fixedBy("correct that on the node, at %s; the pool then comes back by itself", pool.Path).alone()
}

func (e *exam) poolHoldsData(host inventory.Host, pool *api.Pool) bool {
	return slices.ContainsFunc(slices.Concat(e.volumes, e.Cluster.Snapshots()), func(v inventory.Volume) bool {
		// Data whose pool has not been reported may be in this one.
		return v.NodeID == host.ID && (v.Pool == pool.Name || v.Pool == "")
	})
}

// judgeTrash speaks up once a pool has more in its trash than it has free.
func judgeTrash(host inventory.Host, pool *api.Pool) []verdict {
	var taken int64
	var largest api.Stray
	for _, stray := range host.Local.Status.Strays {
		if stray.KeptUntil != nil && stray.Pool == pool.Name {
			taken += stray.Used
			if stray.Used > largest.Used {
				largest = stray
			}
		}
	}
	if taken <= pool.Free || pool.Offline != "" {
		return nil
	}
	return harms("pool %s has %s free, and %s in its trash, of which the deleted claim %s/%s takes %s until %s",
		pool.Name, volume.FormatSize(pool.Free), volume.FormatSize(taken),
		largest.Claim.Namespace, largest.Claim.Name, volume.FormatSize(largest.Used), largest.KeptUntil.UTC().Format(time.RFC3339)).
		fixedBy("wait for that").
		orGiveUp("the room is needed now", "localpath purge "+largest.Handle, "that claim's data for good").alone()
}

func judgeFullness(host inventory.Host, pool *api.Pool) []verdict {
	// A pool that has not been measured has neither figure.
	if pool.Used == 0 || pool.Available > 0 {
		return nil
	}
	return harms("the filesystem of pool %s on node %s is full, so writes to it may fail", pool.Name, host.Name).
		fixedBy("free some room there; see what fills it with: localpath ls --node %[1]s --sort-by used; "+
			"move a claim away with localpath move CLAIM --keep-for 0, or all with: localpath evacuate %[1]s --pool %[2]s", host.Name, pool.Name).alone()
}

func (e *exam) judgeFailure(host inventory.Host, failure api.Failure) verdict {
	taken := ""
	if failure.Bytes > 0 {
		taken = ", and keeps " + volume.FormatSize(failure.Bytes) + " taken"
	}

	fix := cmp.Or(failure.Fix, "correct that on node "+host.Name+"; the work is then done by itself")
	return harms("in pool %s, it has been failing to %s since %s%s: %s",
		failure.Pool, failure.Work, failure.Since.UTC().Format(time.RFC3339), taken, failure.Message).fixedBy("%s", fix)
}

// examineUnowned finds data that no PV owns. That on a node that is gone cannot be imported, so it is left to ls.
func (e *exam) examineUnowned(wantsNode func(id string) bool) {
	for _, v := range slices.Concat(e.volumes, e.Cluster.Snapshots()) {
		if v.IsSpare() && wantsNode(v.NodeID) && v.NodeState != inventory.NodeGone {
			e.say(string(v.Type)+"/"+v.Name, e.judgeSpare(v)...)
		}
		importable := v.State == inventory.Unowned && v.NodeState != inventory.NodeGone
		if !importable || !wantsNode(v.NodeID) || e.isReplacing(v.Name) {
			continue
		}

		unowned := harms("no PV owns %s on node %s, which was of claim %s/%s", v.Path, v.Node, v.Namespace, v.Claim)
		e.say("volume/"+v.Name, unowned.fixedBy("localpath import %s", v.Name))
	}
}

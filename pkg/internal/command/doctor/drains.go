package doctor

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// assumedRate is in bytes a second, about what a gigabit link carries.
const assumedRate = 100 * volume.MiB

// judgeDrain says what holds a node's drain, or that its data could not leave in the time that its platform allows.
func (e *exam) judgeDrain(host inventory.Host) []verdict {
	if host.Node == nil {
		return nil
	}
	platform, _ := drain.PlatformOf(host.Node)
	if platform.Limit == 0 && !host.Local.Spec.Draining {
		return nil
	}
	var bytes int64
	var count int
	for _, v := range e.dataOn(host.ID) {
		isNeedless := v.IsSpare() && e.IsServedElsewhere(*v) && !v.Diverged
		if isNeedless || v.State == inventory.Trashed || v.State == inventory.Deleting || drain.CanBeRebuilt(e.PVsOf(v.Name)...) {
			continue
		}
		count++
		if e.ReplicasOf(v.Name, false).Standby() == nil {
			bytes += ptr.Deref(v.Used, v.Size)
		}
	}

	if host.Local.Spec.Draining && count > 0 {
		var own *api.LocalPathEvacuation
		if at := slices.IndexFunc(e.Evacuations, func(o api.LocalPathEvacuation) bool { return o.Name == drain.EvacuationName(host.ID) }); at >= 0 {
			own = &e.Evacuations[at]
		}
		progress, isStuck := drain.Progress(own, e.Moves.Items)
		if isStuck {
			return harms("its drain is held, since %s", progress).fixedBy("mend that, and the drain goes on by itself; or, %s", drain.Release(host.Name)).alone()
		}
		return open("its drain waits for its data to leave: %s", progress).alone()
	}

	needed := time.Duration(bytes/assumedRate) * time.Second
	if platform.Limit == 0 || needed <= platform.Limit || !drain.FateOf(host.Node, drain.Auto, false).Goes {
		return nil
	}
	return harms("its %s of data need %s to leave at %s a second, and %s %s after %s of a drain", volume.FormatSize(bytes),
		needed.Round(time.Minute), volume.FormatSize(assumedRate), platform.Name, platform.AfterLimit, platform.Limit).
		fixedBy("give its large volumes a standby with localpath standby; or, before each upgrade, run: localpath evacuate %s", host.Name).alone()
}

// dataOn sorts all data by node once, since a cluster may have a thousand nodes to judge.
func (e *exam) dataOn(id string) []*inventory.Volume {
	if e.dataByNode == nil {
		e.dataByNode = inventory.GroupBy(slices.Concat(e.volumes, e.Cluster.Snapshots()), func(v *inventory.Volume) string { return v.NodeID })
	}
	return e.dataByNode[id]
}

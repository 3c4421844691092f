package agent

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// reportPools reports whether it has written news: a changed reservation or setting, or room that has drifted by a hundredth.
func reportPools(status *api.NodeStatus, infos []store.PoolInfo) (news bool) {
	pools := make([]api.Pool, len(infos))
	for i, info := range infos {
		pools[i] = poolOf(info)
	}

	if slices.EqualFunc(status.Pools, pools, nearlyEqual) {
		return false
	}
	status.Pools, status.Summary = pools, summarize(pools)
	return true
}

func poolOf(info store.PoolInfo) api.Pool {
	pool := api.Pool{
		Name: info.Name, Path: info.Path, UUID: info.UUID, Held: info.Held, Disk: info.Disk,
		Condition: conditionOf(info), Outage: info.Outage, Filesystem: info.Filesystem,
		Removed: info.Removal != "", Removal: info.Removal,
		Contents: api.PoolContents{
			Volumes: int32(info.Contents.Volumes), Snapshots: int32(info.Contents.Snapshots), Trash: int32(info.Contents.Trash),
		},
		Schedulable: info.Schedulable, Quota: info.Quota, Reflinks: info.Reflinks, Encrypted: info.Encrypted,
		Total: info.Total, Used: info.Used, Available: info.Available,
		Capacity: info.Capacity, Promised: info.Promised, Reservable: info.Reservable, Free: info.Free,
	}
	if info.Offline != nil {
		pool.Offline = info.Offline.Error()
	}
	switch tracking := info.Tracking; {
	case tracking.IsTracked:
		pool.Changes = api.ChangesTracked
	case tracking.WhyNot != "":
		pool.Changes, pool.WhyScanned, pool.MissedWrite = api.ChangesScanned, asStored(tracking.WhyNot), tracking.HasMissed
	}
	return pool
}

func conditionOf(info store.PoolInfo) api.PoolCondition {
	switch {
	case info.Offline == nil:
		return api.PoolOnline
	case errors.Is(info.Offline, volume.ErrStalled):
		return api.PoolStalled
	case errors.Is(info.Offline, volume.ErrFilesystemChanged):
		return api.PoolFilesystemChanged
	case info.Outage != "":
		return api.PoolDiskMissing
	}
	return api.PoolUnusable
}

func summarize(pools []api.Pool) string {
	parts := make([]string, len(pools))
	for i, pool := range pools {
		parts[i] = fmt.Sprintf("%s: %s free", pool.Name, volume.FormatSize(pool.Reservable))
		if pool.Offline != "" {
			parts[i] = pool.Name + ": offline"
		}
	}
	return strings.Join(parts, ", ")
}

func nearlyEqual(reported, now api.Pool) bool {
	drifted := !near(reported.Reservable, now.Reservable) || !near(reported.Free, now.Free) ||
		!near(reported.Total, now.Total) || !near(reported.Available, now.Available)
	if drifted {
		return false
	}

	reported.Reservable, reported.Free, reported.Capacity = now.Reservable, now.Free, now.Capacity
	reported.Total, reported.Used, reported.Available = now.Total, now.Used, now.Available
	return reported == now
}

func near(x, y int64) bool { return (x == 0) == (y == 0) && max(x-y, y-x) <= max(x/100, volume.MiB) }

func failuresOf(infos []store.PoolInfo) (failures []api.Failure) {
	for _, info := range infos {
		for _, f := range info.Failures {
			failures = append(failures, api.Failure{
				Pool: info.Name, Work: asStored(f.Work), Since: metav1.NewTime(f.Since.Truncate(time.Second)),
				Message: asStored(f.Err.Error()), Fix: asStored(f.Fix), Bytes: f.Bytes,
			})
		}
	}
	return failures
}

// The list must fit in one object.
const maxDoubts = 50

func changesOf(infos []store.PoolInfo) (changes []api.FilesystemChange) {
	for _, info := range infos {
		if info.Change == nil {
			continue
		}

		survey := info.Change.Survey
		change := api.FilesystemChange{
			Pool: info.Name, Name: info.Change.Name, Accepted: info.Change.Accepted,
			Found: int32(survey.Found), Compared: int32(survey.Compared), MoreDoubts: int32(max(len(survey.Doubts)-maxDoubts, 0)),
		}
		for _, doubt := range survey.Doubts[:min(len(survey.Doubts), maxDoubts)] {
			change.Doubts = append(change.Doubts, asStored(doubt))
		}
		changes = append(changes, change)
	}
	return changes
}

// asStored returns text that may hold a file's name as the API server will store it, or it would always seem changed.
func asStored(text string) string { return strings.ToValidUTF8(text, "?") }

func reportReady(status *api.DataStatus, info store.Info) {
	*status = api.DataStatus{
		Phase: api.PhaseReady, Incarnation: info.Incarnation, Epoch: info.Epoch, Pool: info.Pool, PoolUUID: info.PoolUUID,
		Path: info.Path, Form: string(info.Kind), Size: kube.Quantity(info.Size),
	}
	if info.Atomic || info.Torn != "" {
		status.Atomic, status.Torn = &info.Atomic, asStored(info.Torn)
		status.Paused.Duration = info.Paused.Round(time.Millisecond)
	}
}

// reportProblem keeps what was known of the data.
func reportProblem(status *api.DataStatus, phase api.Phase, err error) {
	status.Phase, status.Reason, status.Message, status.Progress = phase, reasonOf(err), asStored(err.Error()), 0
}

func reasonOf(err error) api.Reason {
	if earlier, ok := errors.AsType[refusal](err); ok {
		return earlier.reason
	}
	return convert.ReasonOf(err)
}

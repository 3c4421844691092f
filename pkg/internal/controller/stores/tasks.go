package stores

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	recheck = 5 * time.Second
	// answerPatience is for a node whose driver may be down.
	answerPatience = 15 * time.Second
	// retryPatience is for a node that may be the only one that cannot reach the store.
	retryPatience = 10 * time.Minute
	// initPatience is longer than a node works on an init.
	initPatience = 2 * time.Minute
	// keepEnded is for whoever asked to read the answer. Asking again then brings a new one.
	keepEnded = 30 * time.Second
	// keepFailedDeletion lets doctor tell of it.
	keepFailedDeletion = 24 * time.Hour
)

// facts are all that a task's next step depends on.
type facts struct {
	now  time.Time
	task *api.LocalPathStoreTask
	// able are the ids of the Ready nodes that can do tasks, sorted.
	able []string
	// home is the id of the node that holds the task's volume, or "". Only that node can clear its own dead locks at once.
	home string
	// uploading means that a node may still be writing the task's backup.
	uploading bool
	// checking means that a schedule is having that backup read, which would take its deletion for damage.
	checking bool
}

// decision is to wait, if it is the zero value.
type decision struct {
	remove bool
	// giveTo is a node's id.
	giveTo string
	why    string
}

func decide(f facts) decision {
	spec, status := f.task.Spec, f.task.Status
	current, held := kube.NodeIDOf(f.task), f.now.Sub(spec.Assigned.Time)
	switch {
	case status.Ended != nil:
		// Nobody waits for the answer to a deletion that the controller has asked for. A command's has a generated name.
		keep := keepEnded
		if spec.Action == api.StoreForget && f.task.GenerateName == "" {
			keep = keepFailedDeletion
			if status.Phase == api.TaskDone {
				return decision{remove: true, why: "the backup is deleted"}
			}
		}
		return decision{remove: f.now.Sub(status.Ended.Time) > keep, why: "it has shown its outcome for long enough"}
	case spec.Action == api.StoreInit && current != "":
		return decision{remove: held > initPatience, why: "its node has not ended it in time"}
	case f.uploading || f.checking || len(f.able) == 0:
		return decision{}
	}

	at := slices.Index(f.able, current)
	isSilent := status.NodeName != spec.NodeName && held > answerPatience
	isStuck := status.Phase == api.TaskRetrying && held > retryPatience
	switch {
	case at < 0 && slices.Contains(f.able, f.home):
		return decision{giveTo: f.home, why: "this node holds its volume"}
	case at < 0:
		return decision{giveTo: f.able[0], why: "it has no node that can do it"}
	case (isSilent || isStuck) && len(f.able) > 1:
		return decision{giveTo: f.able[(at+1)%len(f.able)], why: "its node is silent, or keeps failing"}
	}
	return decision{}
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	task, err := kube.Find[api.LocalPathStoreTask](ctx, r, "", key.Name)
	if task == nil {
		return 0, err
	}
	f, err := r.gather(ctx, task)
	if err != nil {
		return 0, err
	}

	if task.Spec.Action == api.StoreForget && task.Status.Phase == api.TaskFailed {
		secret, _ := kube.Find[corev1.Secret](ctx, r.Server, r.Namespace, task.Spec.Store)
		if secret != nil {
			r.Events.Warn(secret, "DeletionFailed", "Backup %s still takes room. Node %s: %s", task.Spec.Snapshot, task.Status.NodeName, task.Status.Message)
		}
		if !decide(f).remove {
			return time.Hour, nil
		}
	}
	d := decide(f)
	switch {
	case d.remove:
		return 0, kube.Remove(ctx, r.Logging("Removed a task", d.why), task)
	case d.giveTo != "":
		nodeName := r.NodeNameOf(ctx, d.giveTo)
		writer := r.Logging("Gave a task to a node", d.why, "node", nodeName)
		return recheck, kube.Change(ctx, writer, task, func() { assign(task, d.giveTo, nodeName) })
	case f.uploading:
		return time.Second, nil
	}
	return recheck, nil
}

func (r reconciler) gather(ctx context.Context, task *api.LocalPathStoreTask) (facts, error) {
	f := facts{now: time.Now(), task: task}
	for host := range r.Hosts(ctx) {
		if kube.IsReady(host.Node) && protocol.CheckBackups(host.Disks) == nil {
			f.able = append(f.able, host.ID())
		}
	}
	slices.Sort(f.able)
	if home := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(task.Spec.Volume)); home != nil {
		f.home = kube.NodeIDOf(home)
	}
	if task.Spec.Action != api.StoreForget || kube.NodeIDOf(task) != "" {
		return f, nil
	}

	handle := backup.Handle{Store: task.Spec.Store, Volume: task.Spec.Volume, Snapshot: task.Spec.Snapshot}
	check := cluster.Peek[api.LocalPathStoreTask](ctx, r.View, taskOn(handle, "check", api.StoreCheck).Name)
	f.checking = check != nil && check.Status.Ended == nil

	local, err := kube.Find[api.LocalPathSnapshot](ctx, r, "", topology.ObjectName(task.Spec.Snapshot))
	if local != nil {
		hasEnded := local.Status.Backup != nil || local.Status.Phase == api.PhaseDeleted || local.Status.Phase == api.PhaseRefused
		f.uploading = !hasEnded && r.GoneSince(ctx, kube.NodeIDOf(local)).IsZero()
		if f.home == "" {
			f.home = kube.NodeIDOf(local)
		}
	}
	return f, err
}

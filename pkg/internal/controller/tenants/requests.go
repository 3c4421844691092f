package tenants

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	interval = 250 * time.Millisecond
	// perNamespace keeps one tenant from taking all of the nodes' turns at the stores.
	perNamespace = 3
	// The status must fit in one object.
	maxLines, longestLine = 500, 2000
)

// requests has one worker, which alone uses the map.
type requests struct {
	*cluster.View

	jobs    Jobs
	running map[client.ObjectKey]*job
}

// job is one request's work, in the background.
type job struct {
	uid  types.UID
	stop context.CancelFunc

	mu       sync.Mutex
	output   []string
	hasEnded bool
	err      error
}

func (r *requests) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	// Acting on a stale phase could do a job twice.
	request, err := kube.Find[api.LocalPathRequest](ctx, r.Server, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	isOpen := request != nil && request.DeletionTimestamp == nil && !request.Status.Phase.HasEnded()
	if j := r.running[key]; j != nil && (!isOpen || j.uid != request.UID) {
		j.stop()
		delete(r.running, key)
	}

	switch {
	case isOpen && r.running[key] == nil:
		return time.Second, r.begin(ctx, request)
	case isOpen:
		return interval, r.report(ctx, request, r.running[key])
	case request != nil && request.DeletionTimestamp == nil:
		return kube.RemoveEnded(ctx, r, request, request.Status.Since.Time)
	}
	return 0, nil
}

func (r *requests) begin(ctx context.Context, request *api.LocalPathRequest) error {
	others := 0
	for key := range r.running {
		if key.Namespace == request.Namespace {
			others++
		}
	}
	if others >= perNamespace {
		// One that was running stays so, since its job must know that.
		phase := cmp.Or(request.Status.Phase, api.WorkWaiting)
		return r.Report(ctx, request, phase, "waiting for other requests of the namespace to end", nil)
	}

	asFound := request.DeepCopy()
	if err := r.Report(ctx, request, api.WorkRunning, "waiting for the controller to do the job", nil); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	j := &job{uid: request.UID, stop: stop, output: asFound.Status.Output}
	r.running[client.ObjectKeyFromObject(request)] = j
	go func() {
		err := r.jobs.Do(ctx, asFound, j.say)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.hasEnded, j.err = true, err
	}()
	return nil
}

func (j *job) say(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.output) < maxLines {
		j.output = append(j.output, volume.Shorten(line, longestLine))
	}
}

func (r *requests) report(ctx context.Context, request *api.LocalPathRequest, j *job) error {
	j.mu.Lock()
	output, hasEnded, failure := slices.Clone(j.output), j.hasEnded, j.err
	j.mu.Unlock()

	phase, message := request.Status.Phase, request.Status.Message
	switch {
	case failure != nil:
		phase, message = api.WorkFailed, volume.Shorten(failure.Error(), 10*longestLine)
	case hasEnded:
		phase, message = api.WorkDone, ""
	}
	return r.Report(ctx, request, phase, message, func() { request.Status.Output = output })
}

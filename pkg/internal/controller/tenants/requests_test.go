package tenants

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
)

// endlessJobs run until they are stopped, and then give their request's name.
type endlessJobs struct {
	Jobs

	stopped chan string
}

func (j endlessJobs) Do(ctx context.Context, request *api.LocalPathRequest, _ func(string)) error {
	<-ctx.Done()
	j.stopped <- request.Name
	return ctx.Err()
}

func TestOneTenantCannotTakeAllTurns(t *testing.T) {
	jobs := endlessJobs{stopped: make(chan string, 2*perNamespace)}
	r := &requests{View: clustertest.View(), jobs: jobs, running: map[client.ObjectKey]*job{}}
	phaseAfterStep := func(request *api.LocalPathRequest) api.WorkPhase {
		key := client.ObjectKeyFromObject(request)
		_, err := r.step(t.Context(), key)
		require.NoError(t, err)
		require.NoError(t, client.IgnoreNotFound(r.Get(t.Context(), key, request)))
		return request.Status.Phase
	}
	ask := func(namespace, name string) *api.LocalPathRequest {
		request := &api.LocalPathRequest{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		require.NoError(t, r.Create(t.Context(), request))
		return request
	}

	var last *api.LocalPathRequest
	for i := range perNamespace {
		last = ask("shop", strconv.Itoa(i))
		require.Equal(t, api.WorkRunning, phaseAfterStep(last))
	}
	extra := ask("shop", "extra")
	require.Equal(t, api.WorkWaiting, phaseAfterStep(extra))
	require.Equal(t, api.WorkRunning, phaseAfterStep(ask("blog", "other")))

	t.Log("Deleting a request stops its job, and frees its turn.")
	require.NoError(t, r.Delete(t.Context(), last))
	phaseAfterStep(last)
	require.Equal(t, last.Name, <-jobs.stopped)
	require.Equal(t, api.WorkRunning, phaseAfterStep(extra))
}

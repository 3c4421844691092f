package bench_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// cost is what some runs of a schedule have taken.
type cost struct{ seconds, apiCalls, storeRequests float64 }

// countRequests puts a proxy before a REST store.
func countRequests(b *testing.B, store *h.Store) *atomic.Int64 {
	b.Helper()
	server, err := url.Parse(strings.TrimPrefix(store.Settings["RESTIC_REPOSITORY"], "rest:"))
	require.NoError(b, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(store.Settings["ca.crt"]))
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}

	count := new(atomic.Int64)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		forward.ServeHTTP(w, r)
	}))
	b.Cleanup(proxy.Close)
	store.Settings["RESTIC_REPOSITORY"] = "rest:" + proxy.URL
	return count
}

// scheduleCost takes two runs, of which the second also prunes the first.
func scheduleCost(b *testing.B, class string, claims int) (spent cost) {
	b.Helper()
	cluster := h.UpFor(b, h.Latest, 0)
	require.NoError(b, cluster.Install())
	cluster.StartSnapshotController(b, "--kube-api-qps=200", "--kube-api-burst=200")
	s, store := cluster.NewSpace(b), h.StartRESTStore(b, h.TempDir(b))
	storeRequests, controller := countRequests(b, store), s.StartController()
	s.AddStore("rest", store.Settings)
	schedule := s.Schedule(class)

	const nodes = 4
	proxies := []*h.Proxy{controller.Proxy}
	for n := range nodes {
		proxy := s.NewProxy(s.AdminToken())
		proxies = append(proxies, proxy)
		s.NewMachine(h.MiB).Join(fmt.Sprint("node-", n), nil, "--pool", "default="+h.NewTmpfs(b, 4*h.GiB), "--kubeconfig", proxy.Kubeconfig)
	}
	for i := range claims {
		s.Claim(fmt.Sprint("data-", i), "localpath", "1Mi", h.On(fmt.Sprint("node-", i%nodes)))
	}
	for i := range claims {
		require.NoError(b, os.WriteFile(filepath.Join(s.Volume(s.Bound(fmt.Sprint("data-", i))).Status.Path, "file"), []byte("data"), 0o600))
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))

	apiCalls := func() (count float64) {
		for _, proxy := range proxies {
			count += float64(len(proxy.Requests("")))
		}
		return count
	}
	before := apiCalls()
	for range 2 {
		due := s.RunOnce(schedule)
		began := time.Now()
		for !hasSettled(s, schedule, due, claims) {
			time.Sleep(time.Second)
		}
		spent.seconds += time.Since(began).Seconds()
	}
	spent.apiCalls, spent.storeRequests = apiCalls()-before, float64(storeRequests.Load())
	return spent
}

// hasSettled reads little, so that it costs the same for any number of claims.
func hasSettled(s *h.Space, schedule *api.LocalPathSchedule, due time.Time, claims int) bool {
	s.Read(s.T, schedule.Name, schedule)
	if !schedule.Status.LastRun.Time.Equal(due) {
		return false
	}
	require.Empty(s.T, schedule.Status.Missed)

	var contents snapshotv1.VolumeSnapshotContentList
	var tasks api.LocalPathStoreTaskList
	require.NoError(s.T, errors.Join(s.List(s.T.Context(), &contents, client.Limit(1)), s.List(s.T.Context(), &tasks, client.Limit(2))))
	isDeleting := slices.ContainsFunc(tasks.Items, func(task api.LocalPathStoreTask) bool { return task.Spec.Action == api.StoreForget })
	return contents.RemainingItemCount != nil && *contents.RemainingItemCount == int64(claims-1) && !isDeleting
}

// compareSchedules takes LOCALPATH_CLAIMS for the larger number of claims.
func compareSchedules(b *testing.B, class string) {
	b.Helper()
	claims := h.Setting("CLAIMS", 1000)
	var few, many cost
	b.Run(fmt.Sprint(claims/10), func(b *testing.B) { few = scheduleCost(b, class, claims/10) })
	b.Run(fmt.Sprint(claims), func(b *testing.B) {
		many = scheduleCost(b, class, claims)
		b.Logf("few: %+v, many: %+v", few, many)
		atMost(b, many.seconds/few.seconds, 12, "time-ratio")
		atMost(b, many.apiCalls/few.apiCalls, 12, "API-call-ratio")
		if few.storeRequests > 0 {
			atMost(b, many.storeRequests/few.storeRequests, 12, "store-request-ratio")
		}
	})
}

func BenchmarkScheduledSnapshots(b *testing.B) { compareSchedules(b, "localpath-atomic") }
func BenchmarkScheduledBackups(b *testing.B)   { compareSchedules(b, "rest") }

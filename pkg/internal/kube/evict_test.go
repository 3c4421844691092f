package kube_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func TestATrialEvictionIsADryRunInTheRequestToo(t *testing.T) {
	queries := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		queries <- request.URL.Query().Get("dryRun")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	c, err := kube.NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0"}}

	require.Error(t, kube.TryEviction(t.Context(), c, pod))
	require.Equal(t, metav1.DryRunAll, <-queries)
	require.Error(t, kube.Evict(t.Context(), c, pod))
	require.Empty(t, <-queries)
}

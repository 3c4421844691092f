package e2e_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// as returns a client with a service account's token, whose writes are checked and not stored.
func as(s *h.Space, tokenArgs ...string) client.Client {
	s.T.Helper()
	config := rest.AnonymousClientConfig(s.REST)
	config.BearerToken = s.Kubectl(s.T, append([]string{"-n", h.System, "create", "token"}, tokenArgs...)...)
	limited, err := client.New(config, client.Options{Scheme: s.Scheme(), DryRun: new(true)})
	require.NoError(s.T, err)
	return limited
}

func merge(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

func TestANodeCanChangeOnlyItsOwnObjects(t *testing.T) {
	s, ctx := parallel(t), t.Context()
	s.Claim("own", "localpath", "1Mi", h.On(n1))
	s.Claim("other", "localpath", "1Mi", h.On(n2))
	own, other := s.Volume(s.Bound("own")), s.Volume(s.Bound("other"))
	otherNode := &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: other.Labels[api.NodeIDLabel]}}
	node := as(s, "localpath-node", "--bound-object-kind=Pod", "--bound-object-name", driverPod(t, n1).Name)
	lie, refused := merge(`{"status":{"phase":"Deleted"}}`), "node "+n1+" may change only its own objects"

	require.NoError(t, node.Status().Patch(ctx, own, lie))
	require.ErrorContains(t, node.Status().Patch(ctx, other, lie), refused)
	require.ErrorContains(t, node.Status().Patch(ctx, otherNode, merge(`{"status":{"pools":null}}`)), refused)
	require.ErrorContains(t, node.Status().Patch(ctx, otherNode, merge(`{"status":{"applicants":[]}}`)), refused)
	require.ErrorContains(t, node.Create(ctx, &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: "new"}, Spec: api.NodeSpec{NodeName: n2}}), refused)
	require.ErrorContains(t, as(s, "localpath-node").Status().Patch(ctx, own, lie), "not that of a pod on a node")
	for _, err := range []error{
		node.Patch(ctx, own, merge(`{"spec":{"order":{"action":"Delete"}}}`)), node.Delete(ctx, own),
		node.List(ctx, &corev1.SecretList{}, client.InNamespace(h.System)), node.Patch(ctx, s.Bound("own"), merge(`{}`)),
		node.Create(ctx, &api.LocalPathReplica{ObjectMeta: metav1.ObjectMeta{Name: "new"}}),
		node.Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "new"}}),
	} {
		require.ErrorContains(t, err, "forbidden")
	}
}

func TestTheControllerCanChangeOnlyItsMarksOnANode(t *testing.T) {
	controller := as(parallel(t), "localpath-controller")
	patch := func(text string) error {
		return controller.Patch(context.Background(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n1}}, merge(text))
	}
	require.NoError(t, patch(`{"metadata":{"labels":{"`+api.NodeIDLabel+`":null},"annotations":{"karpenter.sh/do-not-disrupt":"x"}}}`))
	require.NoError(t, patch(`{"spec":{"unschedulable":true},"metadata":{"annotations":{"localpath.io/cordoned":"true"}}}`))
	for _, text := range []string{
		`{"spec":{"taints":[{"key":"x","effect":"NoExecute"}]}}`, `{"metadata":{"annotations":{"localpath.io/cordoned":"true"}}}`,
		`{"spec":{"unschedulable":true}}`, `{"metadata":{"labels":{"role":"x"}}}`, `{"metadata":{"labels":{"kubernetes.io/os":null}}}`,
		`{"metadata":{"annotations":{"note":"x"}}}`, `{"metadata":{"finalizers":["example.test/x"]}}`,
		`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"x","uid":"x"}]}}`,
	} {
		assert.ErrorContains(t, patch(text), "the controller may change only", text)
	}
}

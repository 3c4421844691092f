package cluster

import (
	"context"
	"errors"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// answering gives every write the same answer.
type answering struct {
	client.Client

	err error
}

func (a *answering) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return a.err
}

func (a *answering) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	return a.err
}

func TestADecisionIsLoggedOnlyWhenItChangesSomething(t *testing.T) {
	var lines []string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	server := &answering{}
	writer := (&View{Client: server}).Logging("Chose", "it has room", "node", "n1")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data"}}
	choose := func() { claim.Spec.VolumeName = "chosen" }

	require.NoError(t, kube.Change(ctx, writer, claim, choose))
	require.Len(t, lines, 1)
	require.Contains(t, lines[0], `"msg"="Chose" "kind"="PersistentVolumeClaim" "object"="shop/data" "reason"="it has room" "node"="n1"`)

	require.NoError(t, kube.Change(ctx, writer, claim, choose))
	require.Len(t, lines, 1, "nothing has changed")

	server.err = errors.New("refused")
	require.Error(t, kube.Remove(ctx, writer, claim))
	require.Len(t, lines, 1, "the write has failed")

	server.err = nil
	require.NoError(t, kube.Remove(ctx, writer, claim))
	require.Len(t, lines, 2)

	claim.DeletionTimestamp = new(metav1.Now())
	require.NoError(t, kube.Remove(ctx, writer, claim))
	require.Len(t, lines, 2, "it was being deleted already")
}

package replication

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func TestOnlyThePeerThatATransferNamesIsLetThrough(t *testing.T) {
	newTestKey := func() key {
		k, err := newKey()
		require.NoError(t, err)
		return k
	}
	first, second, stranger := newTestKey(), newTestKey(), newTestKey()
	idOf := func(letter string) string { return strings.Repeat(letter, idLength) }

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Port{key: newTestKey(), listener: listener, ends: map[string]*end{}, options: Options{Log: slog.New(slog.DiscardHandler)}}
	for letter, spec := range map[string]api.TransferSpec{
		"a": {End: api.TransferReceiver, Step: api.StepCopy, Peer: api.TransferPeer{Endpoint: api.Endpoint{Fingerprint: first.fingerprint}}},
		"b": {End: api.TransferReceiver, Step: api.StepCopy, Peer: api.TransferPeer{Endpoint: api.Endpoint{Fingerprint: second.fingerprint}}},
		"c": {End: api.TransferReceiver, Step: api.StepServe, Peer: api.TransferPeer{Endpoint: api.Endpoint{Fingerprint: first.fingerprint}}},
	} {
		p.ends[kube.TransferName(idOf(letter), api.TransferReceiver)] = &end{port: p, spec: spec}
	}
	ctx, stop := context.WithCancel(t.Context())
	p.work.Go(func() { p.accept(ctx) })
	defer p.work.Wait()
	defer p.Close()
	defer stop()

	call := func(caller key, expected key, id string) error {
		_, err := caller.dial(ctx, api.Endpoint{Address: listener.Addr().String(), Fingerprint: expected.fingerprint}, id)
		return err
	}
	require.ErrorContains(t, call(stranger, p.key, idOf("a")), "bad certificate")
	require.ErrorContains(t, call(second, p.key, idOf("a")), "has not taken up the transfer (EOF)", "its key is that of another transfer")
	require.ErrorContains(t, call(first, p.key, idOf("c")), "has not taken up the transfer (EOF)", "that copy is past being written")
	require.ErrorContains(t, call(first, p.key, idOf("d")), "has not taken up the transfer (EOF)")
	require.ErrorIs(t, call(first, stranger, idOf("a")), errStranger, "no data goes to whoever has taken the peer's address")
}

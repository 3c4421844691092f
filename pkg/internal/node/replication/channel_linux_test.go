package replication

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestOnlyThePeerThatAReplicaNamesIsLetThrough(t *testing.T) {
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
	for letter, c := range map[string]struct {
		role api.Role
		peer key
	}{"a": {api.RoleFollowing, first}, "b": {api.RoleFollowing, second}, "c": {api.RoleServing, first}} {
		spec := api.ReplicaSpec{Replica: api.Replica{ID: idOf(letter), Role: c.role}, Peer: &api.Peer{Endpoint: api.Endpoint{Fingerprint: c.peer.fingerprint}}}
		p.ends[letter] = &end{port: p, spec: spec, work: Decide(spec, api.RoleFollowing, 0)}
	}
	ctx, stop := context.WithCancel(t.Context())
	p.work.Go(func() { p.accept(ctx) })
	defer p.work.Wait()
	defer p.Close()
	defer stop()

	call := func(caller key, expected key, id string) error {
		_, err := caller.dial(ctx, api.Endpoint{Address: listener.Addr().String(), Fingerprint: expected.fingerprint}, greeting{id: id, purpose: forData})
		return err
	}
	require.ErrorContains(t, call(stranger, p.key, idOf("a")), "bad certificate")
	require.ErrorContains(t, call(second, p.key, idOf("a")), "has not taken up the transfer (EOF)", "its key is that of another transfer")
	require.ErrorContains(t, call(first, p.key, idOf("c")), "has not taken up the transfer (EOF)", "that copy is past being written")
	require.ErrorContains(t, call(first, p.key, idOf("d")), "has not taken up the transfer (EOF)")
	require.ErrorIs(t, call(first, stranger, idOf("a")), errStranger, "no data goes to whoever has taken the peer's address")
}

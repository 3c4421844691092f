package store

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// comeFromElsewhere restarts the node as if its first pool had last been served from another filesystem.
func (n *node) comeFromElsewhere() {
	n.t.Helper()
	n.Close()
	former := state.Filesystem{PoolUUID: n.Pools()[0].UUID, Identity: "elsewhere"}
	require.NoError(n.t, n.options.State.RememberFilesystem(former))
	n.restart()
}

func (n *node) awaitChange(accepted bool) (change *index.FilesystemChange) {
	n.t.Helper()
	require.Eventually(n.t, func() bool {
		n.index.AllPools()[0].CheckDue.Send()
		change = n.Pools()[0].Change
		return change != nil && change.Accepted == accepted
	}, time.Minute, 10*time.Millisecond)
	return change
}

func (n *node) expect(known map[Ref]int64) {
	n.Watch(Watcher{Item: func(Ref) {}, Room: func() {}, Expected: func(context.Context, string) (map[Ref]int64, error) {
		return known, nil
	}})
}

func TestAPoolOnAnotherFilesystemWaitsForTheOrderThatNamesIt(t *testing.T) {
	n := newNode(t, "a")
	whole, gone, shrunk := n.fill(spec("whole")), n.fill(spec("gone")), n.fill(spec("shrunk"))
	n.comeFromElsewhere()
	n.expect(nil)
	lapsed := n.awaitChange(false).Name
	require.Empty(t, n.Pools()[0].Outage, "accept-disk without --keep-volumes must find nothing to accept")

	n.remove(gone.Path)
	n.restart()
	n.expect(map[Ref]int64{shrunk.Ref: volume.GiB, {ID: "unrecorded"}: 0})
	n.Obey(PoolOrders{AcceptedFilesystems: []string{"", lapsed}})
	change := n.awaitChange(false)
	require.ErrorIs(t, n.Delete(t.Context(), whole.Ref, Order{}), volume.ErrFilesystemChanged)

	n.Obey(PoolOrders{AcceptedFilesystems: []string{change.Name}})
	survey := n.awaitChange(true).Survey
	require.Equal(t, []int{2, 1}, []int{survey.Found, survey.Compared})
	require.Regexp(t, "^the data of volume gone is missing.*;volume shrunk holds .* but held 1Gi.*;volume unrecorded has no record here$",
		strings.Join(survey.Doubts, ";"))
	n.requireServed(1, whole)
}

func TestAPoolThatHasHeldNothingMayChangeItsFilesystem(t *testing.T) {
	n := newNode(t, "a")
	n.comeFromElsewhere()
	n.requireServed(1)
}

func TestAPoolOfTheFirstReleaseIsRememberedWhereItIsFirstSeen(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	identity := n.Pools()[0].Filesystem
	n.Close()
	n.remove(n.path("state"))
	marker, err := record.LoadMarker(n.path("a"))
	require.NoError(t, err)
	marker.Filesystem = ""
	require.NoError(t, durable.Save(record.MarkerPath(n.path("a")), marker))

	n.restart()
	n.requireIntact(info)
	marker, err = record.LoadMarker(n.path("a"))
	require.NoError(t, err)
	require.NotEmpty(t, identity)
	require.Equal(t, []string{identity, identity}, []string{marker.Filesystem, n.Pools()[0].Filesystem})
}

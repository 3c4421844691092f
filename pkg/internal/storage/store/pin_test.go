package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// pin does all of a publication but the mount, and returns the directory that the pod would get.
func (n *node) pin(podUID, value string) (string, error) {
	n.t.Helper()
	request := PublishRequest{Target: n.podTarget(podUID), PodUID: podUID, Variables: func() (subpath.LookUp, error) {
		return func(string) (string, error) { return value, nil }, nil
	}}
	request.SubPath = volume.SubPath{Expr: "$(DIR)", Rules: volume.RulesWindows}
	require.NoError(n.t, os.MkdirAll(n.path("pods", podUID), 0o700))
	unlock, err := n.keeper.Lock(n.t.Context(), Ref{ID: "v"})
	require.NoError(n.t, err)
	defer unlock()
	i, _ := n.index.LookUp(Ref{ID: "v"})
	dir, err := openPinned(i, i.Dir(), request, mount.Create)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	return strings.Join(dir.Names, "/"), n.recordPublication(&i, request, dir.Names)
}

func (n *node) podTarget(podUID string) string {
	return n.path("pods", podUID, "volumes", "v", "mount")
}

func (n *node) requirePin(podUID, value, want string) {
	n.t.Helper()
	got, err := n.pin(podUID, value)
	require.NoError(n.t, err)
	require.Equal(n.t, want, got)
}

func TestAPinLastsUntilItsPodIsUnpublished(t *testing.T) {
	n := newNode(t, "a")
	n.fill(spec("v"))
	n.requirePin("pod1", `Tenants\Blue`, "Tenants/Blue")
	n.requirePin("pod1", "green", "Tenants/Blue")
	n.Close()
	n.remove(n.path("state"))
	n.restart()
	n.requirePin("pod1", "green", "Tenants/Blue")
	n.requirePin("pod2", "green", "green")
	n.requirePin("pod3", "TENANTS/blue", "Tenants/Blue")

	require.NoError(t, n.Unpublish(t.Context(), "v", n.podTarget("pod1")))
	n.requirePin("pod1", "red", "red")
}

func TestAPinnedDirectoryIsNeverMadeAgain(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	n.requirePin("pod1", "blue", "blue")
	n.remove(filepath.Join(info.Path, "blue"))
	_, err := n.pin("pod1", "blue")
	require.ErrorIs(t, err, volume.ErrDataLost)
	require.NoDirExists(t, filepath.Join(info.Path, "blue"))
}

func TestARefusedSubPathLeavesNothing(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	for _, value := range []string{"", `new\..\..`, "new/con", `C:\x`, "DATA/below-a-file"} {
		_, err := n.pin("pod1", value)
		require.ErrorIs(t, err, volume.ErrInvalid, value)
	}
	entries, err := os.ReadDir(info.Path)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	i, _ := n.index.LookUp(info.Ref)
	require.Empty(t, i.Publications)
}

func TestThePinOfAPodThatEndedUnseenIsDropped(t *testing.T) {
	n := newNode(t, "a")
	n.fill(spec("v"))
	n.Close()
	n.requirePin("pod1", "blue", "blue")
	n.requirePin("pod2", "green", "green")
	n.remove(n.path("pods", "pod1"))
	require.NoError(t, n.forgetEndedPods(Ref{ID: "v"}))
	i, _ := n.index.LookUp(Ref{ID: "v"})
	require.Len(t, i.Publications, 1)
	require.Equal(t, "pod2", i.Publications[0].PodUID)
}

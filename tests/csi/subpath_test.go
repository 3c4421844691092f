package csi_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestASubPathIsMadeWithTheRootsOwnerAndWorksLikeAnyMount(t *testing.T) {
	for _, limit := range []string{"preferred", "required"} {
		d, _ := start(t, "ext4")
		v := d.Create("v", h.Kind{Parameters: map[string]string{
			"sizeLimit": limit, "uid": "999", "gid": "70", "mode": "2770", "subPathExpr": "$(NODE_NAME)/$(POD_NAMESPACE)/$$(x)",
		}}, 16*h.MiB)
		target := d.Publish(v)
		stamp(t, v.Kind, target, 1)
		whole := d.Publish(v, attribute("subPathExpr", ""))
		requireStamp(t, v.Kind, whole+"/n1/shop/$(x)", 1)
		require.Equal(t, "999:70 2770\n999:70 2770", h.Run(t, "stat", "-c", "%u:%g %a", whole+"/n1", target))
		d.Unpublish(v, whole)

		_, err := d.NodeGetVolumeStats(t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: "v", VolumePath: target})
		require.NoError(t, err)
		grown, err := d.Grow(v, 32*h.MiB)
		require.NoError(t, err)
		require.Equal(t, 32*h.MiB, grown.GetCapacityBytes())
		d.Unpublish(v, target)
		requireHolds(t, d, v, 1)
	}
}

func TestARefusedSubPathLeavesNothing(t *testing.T) {
	d, disk := start(t, "ext4")
	v := d.Create("v", h.Kind{}, h.MiB)
	root := filepath.Join(disk.Path, "v")
	require.NoError(t, errors.Join(os.Symlink("/etc", root+"/out"), os.Symlink(".", root+"/in")))
	for expr, cause := range map[string]string{
		"new/../..": "parent step", "/etc": "absolute", "out/new": "is a link", "in": "is a link",
		"new/$(NOPE)": `"NOPE" is missing`, "new/$(SERVICE_ACCOUNT)": `"SERVICE_ACCOUNT" is empty`,
	} {
		request := d.PublishRequest(v)
		request.VolumeContext["subPathExpr"] = expr
		_, err := d.NodePublishVolume(t.Context(), request)
		h.RequireCode(t, err, codes.InvalidArgument, cause)
		require.NoDirExists(t, request.GetTargetPath())
	}
	require.Equal(t, []string{"in", "out"}, names(t, root))
	require.Empty(t, d.Mounts())
}

func TestWindowsRulesOnLinux(t *testing.T) {
	d, disk := start(t, "ext4")
	v := d.Create("v", h.Kind{Parameters: map[string]string{"pathRules": "windows"}}, h.MiB)
	stamp(t, v.Kind, d.Publish(v, attribute("subPath", `Logs\Été`)), 1)
	requireStamp(t, v.Kind, d.Publish(v, attribute("subPath", "LOGS/étÉ")), 1)
	require.Equal(t, []string{"Logs"}, names(t, disk.Path, "v"))
	request := d.PublishRequest(v)
	request.VolumeContext["subPath"] = "logs/nul.txt"
	_, err := d.NodePublishVolume(t.Context(), request)
	h.RequireCode(t, err, codes.InvalidArgument, "device name")
}

func TestNoSymlinkSwapLeadsOutOfTheVolume(t *testing.T) {
	d, disk := start(t, "ext4")
	v := d.Create("v", h.Kind{}, h.MiB)
	root, outside := filepath.Join(disk.Path, "v"), filepath.Join(disk.Path, "outside")
	require.NoError(t, errors.Join(os.MkdirAll(root+"/a/b/inside", 0o755), os.MkdirAll(outside+"/b/escaped", 0o755), os.Symlink(outside, root+"/link")))
	var done atomic.Bool
	var pod sync.WaitGroup
	defer pod.Wait()
	defer done.Store(true)
	pod.Go(func() {
		for !done.Load() {
			_ = unix.Renameat2(unix.AT_FDCWD, root+"/a", unix.AT_FDCWD, root+"/link", unix.RENAME_EXCHANGE)
		}
	})
	outcomes := map[codes.Code]int{}
	for range 1000 {
		request := d.PublishRequest(v)
		request.VolumeContext["subPath"] = "a/b"
		_, err := d.NodePublishVolume(t.Context(), request)
		if outcomes[status.Code(err)]++; err == nil {
			require.Equal(t, []string{"inside"}, names(t, request.GetTargetPath()))
			d.Unpublish(v, request.GetTargetPath())
		}
	}
	require.Equal(t, 1000, outcomes[codes.OK]+outcomes[codes.InvalidArgument])
	require.Len(t, outcomes, 2, "the race was run from both sides")
}

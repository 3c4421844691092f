package volume_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestParameters(t *testing.T) {
	p, err := volume.ParseParameters(map[string]string{
		"pool": "fast, bulk", "sizeLimit": " Required", "csi.storage.k8s.io/fstype": "xfs", "uid": "999", "gid": "70", "mode": "2770",
		"subPathExpr": "$(POD_NAME)", "pathRules": "windows", "keepDeleted": "7d", "nodeLoss": "recreate", "nodeLossGrace": "90s",
		"csi.storage.k8s.io/pvc/name": "data", "csi.storage.k8s.io/pvc/namespace": "shop",
	})
	require.NoError(t, err)
	require.Equal(t, volume.Layout{
		Pools: []string{"fast", "bulk"}, SizeLimit: volume.LimitRequired, FSType: volume.XFS, Owner: volume.Owner{UID: 999, GID: 70, Mode: 0o2770},
	}, p.Layout)
	require.Equal(t, volume.SubPath{Expr: "$(POD_NAME)", Rules: volume.RulesWindows}, p.SubPath)
	require.Equal(t, volume.Claim{Namespace: "shop", Name: "data"}, p.Claim)
	want := volume.Policy{NodeLoss: volume.NodeLossRecreate, NodeLossGrace: 90 * time.Second, KeepDeleted: 7 * 24 * time.Hour, FailoverLag: 5 * time.Minute}
	require.Equal(t, want, p.Policy)
	again, err := volume.PolicyOf(p.Policy.Annotations())
	require.NoError(t, err)
	require.Equal(t, want, again)
}

func TestBadParametersNameTheCauseAndTheCure(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"sizelimit", "none", `did you mean "sizeLimit"`},
		{"pools", "a", `did you mean "pool"`},
		{"sizeLimit", "hard", "use preferred or required or none"},
		{"mode", "0999", "octal"},
		{"mode", "17777", "octal"},
		{"uid", "postgres", "numeric user id"},
		{"gid", "-1", "numeric group id"},
		{"fsType", "btrfs", "use ext4 or xfs"},
		{"pool", "../x", "no pool name"},
		{"subPath", "a/../b", "parent step"},
		{"subPathExpr", "/$(A)", "absolute"},
		{"keepDeleted", "7", "with a unit"},
		{"nodeLossGrace", "-1s", "with a unit"},
		{"subPath", strings.Repeat("a", 5000), "the limit is 4096"},
	} {
		_, err := volume.ParseParameters(map[string]string{c.key: c.value})
		require.ErrorIs(t, err, volume.ErrInvalid)
		require.ErrorContains(t, err, c.want)
		require.ErrorContains(t, err, c.key)
	}
	_, err := volume.ParseParameters(map[string]string{"subPath": "a", "subPathExpr": "b"})
	require.ErrorContains(t, err, "keep one")
}

func TestAttributes(t *testing.T) {
	want := volume.Attributes{SubPath: volume.SubPath{Path: "a"}, PoolUUID: "u", Incarnation: "i"}
	values := want.Map()
	values["localpath.io/from-a-later-release"] = "x"
	got, err := volume.ParseAttributes(values)
	require.NoError(t, err)
	require.Equal(t, want, got)

	_, err = volume.ParseAttributes(map[string]string{"subpath": "a"})
	require.ErrorContains(t, err, `did you mean "subPath"`)
	for _, key := range []string{"path", "pool", "hostPath", "localpath.io/pool-uuid"} {
		_, err = volume.ParseInlineAttributes(map[string]string{"size": "1Mi", key: "/etc"})
		require.ErrorContains(t, err, "unknown inline volume attribute")
	}
}

func TestMountOptions(t *testing.T) {
	got, err := volume.ParseMountOptions([]string{"noexec,ro", "noatime", "noexec"})
	require.NoError(t, err)
	require.Equal(t, volume.MountOptions{ReadOnly: true, Flags: []string{"noatime", "noexec"}}, got)
	for _, option := range []string{"remount", "rbind", "noexec,suid", "--bind", "discard", "X-mount.mkdir"} {
		_, err := volume.ParseMountOptions([]string{option})
		require.ErrorIs(t, err, volume.ErrInvalid, option)
	}
}

func checkNames(t *testing.T, name, namespace, claim string) {
	t.Helper()
	id := volume.IDFor(name)
	require.Equal(t, id, volume.IDFor(string(id)))
	for _, file := range []string{string(id) + ".json", volume.DirectoryName(id, volume.Claim{Namespace: namespace, Name: claim})} {
		parsed, err := subpath.Parse(file, subpath.Windows)
		require.NoError(t, err)
		require.Equal(t, []string{file}, parsed.Names)
		require.False(t, strings.HasPrefix(file, "."))
	}
}

func TestNamesAreValidOnWindowsToo(t *testing.T) {
	require.Equal(t, volume.ID("pvc-1"), volume.IDFor("pvc-1"))
	require.Equal(t, "pvc-1_con_nul.x", volume.DirectoryName("pvc-1", volume.Claim{Namespace: "con", Name: "nul.x"}))
	for _, name := range []string{"con", "aux.x", "a/b", "..", ".localpath", "x.", "", strings.Repeat("n", 129)} {
		checkNames(t, name, "con", "")
		checkNames(t, name, "../..", strings.Repeat("c.", 200))
	}
}

func FuzzNames(f *testing.F) {
	f.Add("pvc-1", "con", "data")
	f.Fuzz(checkNames)
}

func FuzzParameters(f *testing.F) {
	for _, key := range []string{"pool", "mode", "subPathExpr", "keepDeleted", "size", "pathPattern", "localpath.io/node-loss-grace"} {
		f.Add(key, "1e999999999")
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		values := map[string]string{key: value}
		p, parametersErr := volume.ParseParameters(values)
		_, attributesErr := volume.ParseAttributes(values)
		inline, inlineErr := volume.ParseInlineAttributes(values)
		policy, policyErr := volume.PolicyOf(values)
		_, snapshotErr := volume.ParseSnapshotParameters(values)
		_, optionsErr := volume.ParseMountOptions([]string{value})
		for _, err := range []error{parametersErr, attributesErr, inlineErr, policyErr, snapshotErr, optionsErr} {
			if err != nil {
				require.ErrorIs(t, err, volume.ErrInvalid)
			}
		}
		require.LessOrEqual(t, p.Owner.Mode, uint32(0o7777))
		require.LessOrEqual(t, inline.Size, volume.MaxSize)
		require.GreaterOrEqual(t, policy.KeepDeleted, time.Duration(0))
	})
}

func TestCapacityCountsADiskOnce(t *testing.T) {
	offer := func(pool, disk string, room int64) volume.Offer {
		return volume.Offer{Pool: pool, Disk: disk, Room: volume.Room{Reservable: room, Free: room / 2}}
	}
	offers := []volume.Offer{offer("a", "one", 4*volume.GiB), offer("b", "one", 3*volume.GiB), offer("c", "two", 2*volume.GiB)}
	spec := volume.Spec{Layout: volume.DefaultLayout()}
	total, largest := volume.Capacity(spec, offers)
	require.Equal(t, []int64{6 * volume.GiB, 4 * volume.GiB}, []int64{total, largest})

	// Images are allocated, so they get no overcommit, and they have an overhead.
	spec.SizeLimit, spec.Pools = volume.LimitRequired, []string{"c"}
	_, largest = volume.Capacity(spec, offers)
	require.LessOrEqual(t, spec.Footprint(largest), volume.GiB)
	require.Greater(t, spec.Footprint(largest+volume.MiB*2), volume.GiB)

	spec.SizeLimit = volume.LimitNone
	_, largest = volume.Capacity(spec, offers)
	require.Equal(t, volume.MaxSize, largest)
}

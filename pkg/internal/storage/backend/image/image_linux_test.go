package image

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// sparse returns an image as ZFS leaves one: at its length, with nothing allocated.
func sparse(t *testing.T, fsType volume.FSType) Image {
	t.Helper()
	img := Image{Path: filepath.Join(t.TempDir(), FileName), FSType: fsType, Length: 400 * volume.MiB}
	require.NoError(t, os.WriteFile(img.Path, nil, 0o600))
	require.NoError(t, os.Truncate(img.Path, img.Length))
	return img
}

// wrapTool puts a script in front of a real tool, which the script calls $tool.
func wrapTool(t *testing.T, name, script string) {
	t.Helper()
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	tool, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not installed", name)
	}

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\ntool="+tool+"\n"+script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestXFSFeaturesDoNotFollowTheToolsDefaults(t *testing.T) {
	// This is a newer mkfs.xfs, which turns nrext64 on unless it is told otherwise.
	wrapTool(t, "mkfs.xfs", `case "$*" in *nrext64=*) exec $tool "$@" ;; esac; exec $tool -i nrext64=1 "$@"`)

	require.NoError(t, sparse(t, volume.XFS).mkfs(t.Context(), 64*volume.MiB))
}

func TestExt4FeaturesDoNotFollowTheToolsDefaults(t *testing.T) {
	settings := filepath.Join(t.TempDir(), "mke2fs.conf")
	text := "[fs_types]\next4 = {\nfeatures = has_journal,extent,metadata_csum,metadata_csum_seed,inline_data\n}\nsmall = {\n}\n"
	require.NoError(t, os.WriteFile(settings, []byte(text), 0o600))
	wrapTool(t, "mkfs.ext4", "MKE2FS_CONFIG="+settings+` exec $tool "$@"`)

	require.NoError(t, sparse(t, volume.Ext4).mkfs(t.Context(), 8*volume.MiB))
}

func TestAFeatureThatWasNotAskedForIsRefused(t *testing.T) {
	wrapTool(t, "mkfs.xfs", `exec $tool $(echo "$@" | sed s/rmapbt=0/rmapbt=1/)`)
	wrapTool(t, "mkfs.ext4", `exec $tool $(echo "$@" | sed s/metadata_csum/metadata_csum,metadata_csum_seed/)`)

	require.ErrorContains(t, sparse(t, volume.XFS).mkfs(t.Context(), 64*volume.MiB), "older kernel cannot mount (ro_compat 0x2)")
	require.ErrorContains(t, sparse(t, volume.Ext4).mkfs(t.Context(), 8*volume.MiB), "(incompat 0x2000)")
}

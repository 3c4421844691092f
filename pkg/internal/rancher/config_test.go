package rancher_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const rancherJSON = `{
	"nodePathMap": [
		{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/opt/local-path-provisioner"]},
		{"node": "n1", "paths": ["/mnt/fast/", "/mnt/bulk"]},
		{"node": "n3", "paths": []}
	],
	"cmdTimeoutSeconds": 60
}`

func rancherClass(files, parameters map[string]string) (*rancher.Class, error) {
	parsed, err := rancher.ParseConfig(files)
	if err != nil {
		return nil, err
	}
	return parsed.Class("local-path", parameters, map[string]string{"permPattern": " 0750 "})
}

func TestRanchersConfig(t *testing.T) {
	for _, text := range []string{
		rancherJSON, "\ufeff" + strings.ReplaceAll(rancherJSON, "\n", "\r\n"),
		strings.NewReplacer("nodePathMap", "NODEPATHMAP", "paths", "Paths").Replace(rancherJSON),
		`{"nodePathMap": [{"node": "n2", "paths": ["/ignored"]}], "storageClassConfigs": {"local-path": ` + rancherJSON + "}}",
	} {
		class, err := rancherClass(map[string]string{"config.json": text}, map[string]string{"unknown": "ignored"})
		require.NoError(t, err)
		require.Equal(t, []string{"/mnt/fast", "/mnt/bulk"}, class.Paths("n1"))
		require.Equal(t, []string{"/opt/local-path-provisioner"}, class.Paths("n2"))
		require.Empty(t, class.Paths("n3"))
		require.Equal(t, volume.LimitNone, class.Settings.SizeLimit)
	}

	files := map[string]string{
		"config.json": rancherJSON, "teardown": "#!/bin/sh\nset -eu\nrm -rf \"$VOL_DIR\"\n",
		"setup": "#!/bin/sh\r\nset -eu\r\nmkdir -m 0777 -p \"${VOL_DIR}\"\r\nchmod 700 \"${VOL_DIR}/..\"\r\n",
	}
	class, err := rancherClass(files, map[string]string{"nodePath": "/mnt/bulk/", "userPattern": "{{ .PVC.Labels.uid }}", "groupPattern": "70"})
	require.NoError(t, err)
	require.Equal(t, []string{"/mnt/bulk"}, class.Paths("n1"))
	var owner volume.Owner
	require.NoError(t, class.SetOwner(&owner, volume.TemplateData{PVC: volume.ClaimMeta{Labels: map[string]string{"uid": "999"}}}))
	require.Equal(t, volume.Owner{UID: 999, GID: 70, Mode: 0o750}, owner)
	require.ErrorContains(t, class.SetOwner(&owner, volume.TemplateData{}), "userPattern")
}

func TestWhatIsNotTakenOverIsNamed(t *testing.T) {
	for want, c := range map[string]struct{ file, text, pattern string }{
		`custom script setup, at "xfs_quota -x"`: {file: "setup", text: "set -eu\nxfs_quota -x"},
		"custom script teardown":                 {file: "teardown", text: `rm -rf "$VOL_DIR"; reboot`},
		"sharedFileSystemPath":                   {file: "config.json", text: `{"sharedFilesystemPath": "/nfs"}`},
		"setupCommand":                           {file: "config.json", text: `{"setupCommand": "/manager"}`},
		"does not list it":                       {file: "config.json", text: `{"storageClassConfigs": {"other": {}}}`},
		`line 2: "opt": use an absolute path`:    {file: "config.json", text: "{\"nodePathMap\": [\n{\"node\": \"a\", \"paths\": [\"opt\"]}]}"},
		"pathPattern that leaves the pool":       {pattern: "../{{ .PVName }}"},
	} {
		files := map[string]string{"config.json": rancherJSON}
		files[c.file] = c.text
		_, err := rancherClass(files, map[string]string{"pathPattern": c.pattern})
		require.ErrorContains(t, err, want)
	}
	for pod, custom := range map[string]bool{
		"{kind: Pod, spec: {tolerations: [{key: a}], containers: [{name: h, image: b}]}}": false,
		"{kind: Pod, spec: {containers: [{name: h, env: []}]}}":                           true,
	} {
		parsed, err := rancher.ParseConfig(map[string]string{"config.json": rancherJSON, "helperPod.yaml": pod})
		require.NoError(t, err)
		require.Equal(t, custom, len(parsed.Notes) == 1)
	}
}

func FuzzParseRancher(f *testing.F) {
	f.Add(rancherJSON, "set -eu")
	f.Fuzz(func(t *testing.T, text, script string) {
		if parsed, err := rancher.ParseConfig(map[string]string{"config.json": text, "setup": script, "helperPod.yaml": script}); err == nil {
			pools, _ := parsed.AddPools(nil, "n1")
			for _, pool := range pools {
				require.NoError(t, volume.CheckPoolName(pool.Name))
				require.NotContains(t, pool.Path+"/", "/../")
			}
		}
	})
}

func TestWhatCouldBeMisreadInRanchersConfigIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"{\n// disks\n\"nodePathMap\": []}":                                   "// comment",
		"{\u00a0\"nodePathMap\": []}":                                         "non-breaking space",
		`{"nodePathMap": [{"node": "n1", "paths": ["/a, /b"]}]}`:              "several paths in one",
		`{"nodePathMap": [{"node": "n1", "paths": ["/a"], "Paths": ["/b"]}]}`: `line 1: mapping key "paths" already defined`,
		"{\"nodePathMap\": [{\"node\": \"a\"},\n{\"node\": \"a\"}]}":          `line 2: node "a" has no name, or is listed twice`,
		`{"nodePathMap": [{"node": "a", "paths": "/a"}]}`:                     "line 1: a list is expected",
	} {
		_, err := rancher.ParseConfig(map[string]string{"config.json": text})
		require.ErrorContains(t, err, want)
	}
}

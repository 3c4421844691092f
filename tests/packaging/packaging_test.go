// Package packaging_test checks the ways in which localpath reaches its users. It needs no root.
package packaging_test

import (
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	const module = "github.com/localpath-csi/localpath"
	commit, bin := h.Run(t, "git", "-C", h.Project(), "rev-parse", "HEAD"), t.TempDir()
	t.Chdir(bin)
	for name, value := range map[string]string{
		"GOBIN": bin, "GOPRIVATE": module, "GOFLAGS": "", "GIT_ALLOW_PROTOCOL": "file",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + h.Project() + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(name, value)
	}
	h.Run(t, "go", "install", module+"/cmd/localpath@"+commit)
	require.Regexp(t, `^localpath version v\d.*(`+commit[:12]+`|\.\d+)$`, h.Run(t, bin+"/localpath", "--version"))
}

func TestRelease(t *testing.T) {
	out := t.TempDir()
	t.Setenv("OUT", out)
	t.Setenv("PLATFORMS", "linux/"+runtime.GOARCH)
	h.Run(t, "make", "-C", h.Project(), "release", "VERSION=v9.8.7", "IMAGE=images.example.test/localpath:9.8.7")
	h.Run(t, "tar", "-C", out, "-xf", filepath.Join(out, "localpath-v9.8.7-linux-"+runtime.GOARCH+".tar.gz"))
	require.Equal(t, "localpath version v9.8.7", h.Run(t, out+"/localpath", "--version"))
	require.Contains(t, h.Run(t, out+"/kubectl-localpath", "adopt", "--help"), "kubectl localpath adopt PV...")
	require.Contains(t, read(t, out+"/install.yaml"), "image: images.example.test/localpath:9.8.7")
}

func TestTheChartChecksItsValues(t *testing.T) {
	render := func(values string) (string, error) {
		return h.Output(h.Command("helm", "template", h.Project("deploy", "chart"), "--set", values))
	}
	for _, values := range []string{"kubeletdir=/x", "poolRoots={/}", "pools.a.pth=/x", "controller.hostnameAffinity=both"} {
		_, err := render(values)
		require.ErrorContains(t, err, "schema", values)
	}
	manifests, err := render("kubeletDir=/var/lib/k0s/kubelet/,pools.fast.path=/mnt/fast,classes.localpath-strict.enabled=false")
	require.NoError(t, err)
	require.Contains(t, manifests, "--kubelet-dir=/var/lib/k0s/kubelet\n")
	require.Contains(t, manifests, "path: /mnt/fast")
	require.NotContains(t, manifests, "/var/lib/kubelet")
	require.NotContains(t, manifests, "localpath-strict")
}

func TestTheInstallIsOneImageWithNoSidecars(t *testing.T) {
	images := regexp.MustCompile(`(?m)^ +(?:- )?image: .*`).FindAllString(read(t, h.Project("deploy", "base", "localpath.yaml")), -1)
	require.Len(t, images, 2, "the node's container and the controller's")
	require.Equal(t, images[0], images[1])
}

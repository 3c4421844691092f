// Package packaging_test checks the ways in which localpath reaches its users. It needs no root.
package packaging_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	commit := h.Run(t, "git", "-C", h.Project(), "rev-parse", "HEAD")
	require.Regexp(t, `^localpath version v\d.*(`+commit[:12]+`|\.\d+)$`, h.Run(t, h.GoInstall(t), "--version"))
}

func TestRelease(t *testing.T) {
	out := h.MakeRelease(t, "v9.8.7", "images.example.test/localpath:9.8.7")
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

func TestASetupThatFailsStopsItsCaller(t *testing.T) {
	output, err := h.Command("bash", "-c", `eval "$(LOCALPATH_CACHE=$1 "$0" nonsense)"`, h.Project("tests", "setup.sh"), t.TempDir()).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "unknown need nonsense")
}

package harness

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// GoInstall installs the checkout's last commit from a git URL, outside the checkout, and returns the program.
func GoInstall(t testing.TB) string {
	t.Helper()
	const module = "github.com/localpath-csi/localpath"
	commit, bin := Run(t, "git", "-C", Project(), "rev-parse", "HEAD"), t.TempDir()
	install := Command("go", "install", module+"/cmd/localpath@"+commit)
	install.Dir = bin
	install.Env = append(os.Environ(), "GOBIN="+bin, "GOPRIVATE="+module, "GOFLAGS=", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+Project()+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	_, err := Output(install)
	require.NoError(t, err)
	return filepath.Join(bin, "localpath")
}

// MakeRelease runs make release for this machine. It returns the directory, in which the archive is also unpacked.
func MakeRelease(t testing.TB, version, image string) string {
	t.Helper()
	out := t.TempDir()
	Run(t, "env", "OUT="+out, "PLATFORMS=linux/"+runtime.GOARCH, "make", "-C", Project(), "release", "VERSION="+version, "IMAGE="+image)
	Run(t, "tar", "-C", out, "-xf", filepath.Join(out, "localpath-"+version+"-linux-"+runtime.GOARCH+".tar.gz"))
	return out
}

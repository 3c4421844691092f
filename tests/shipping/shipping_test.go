// Package shipping_test runs what a user gets, and nothing of the checkout's: the Dockerfile's image, the release's chart
// and archive, and the program of go install.
package shipping_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

// The base images are made here, under the names that the Dockerfile asks for.
const (
	debianImage = "FROM scratch\nCOPY . /\nENV PATH=/usr/sbin:/usr/bin\n"
	goImage     = "FROM debian:bookworm-slim\nCOPY . /usr/local/go\nENV GOPATH=/go PATH=/usr/local/go/bin:/usr/bin\n"
)

// buildDockerfile returns the image as an archive.
func buildDockerfile(t *testing.T, name, version string) string {
	t.Helper()
	work := h.TempDir(t)
	buildah := func(args ...string) {
		h.Run(t, "buildah", append([]string{"--root", work + "/storage", "--runroot", work + "/run", "--storage-driver", "overlay"}, args...)...)
	}
	build := func(tag, file, context string, flags ...string) {
		buildah(append(append([]string{"build", "--isolation", "chroot", "--pull-never", "--tag", tag, "--file", file}, flags...), context)...)
	}
	buildBase := func(tag, text, context string) {
		require.NoError(t, os.WriteFile(work+"/Containerfile", []byte(text), 0o600))
		build(tag, work+"/Containerfile", context)
	}
	goEnv := func(name string) string { return h.Run(t, "go", "env", name) }

	dockerfile, err := os.ReadFile(h.Project("Dockerfile"))
	require.NoError(t, err)
	buildBase("debian:bookworm-slim", debianImage, filepath.Join(os.Getenv("LOCALPATH_CACHE"), "debian"))
	buildBase(regexp.MustCompile(`golang:\S+`).FindString(string(dockerfile)), goImage+"ENV GOPROXY="+goEnv("GOPROXY")+" SSL_CERT_DIR=/certs\n", goEnv("GOROOT"))
	require.NoError(t, os.Mkdir(work+"/certs", 0o700))
	h.Run(t, "cp", "/etc/ssl/certs/ca-certificates.crt", work+"/certs/")

	// With Go's caches of this machine, little is fetched or compiled again.
	build(name, h.Project("Dockerfile"), h.Project(), "--build-arg", "VERSION="+version, "--volume", work+"/certs:/certs:ro",
		"--volume", goEnv("GOMODCACHE")+":/go/pkg/mod", "--volume", goEnv("GOCACHE")+":/root/.cache/go-build")
	archive := filepath.Join(work, "image.tar")
	buildah("push", name, "docker-archive:"+archive+":"+name)
	return archive
}

func TestWhatIsShippedSnapshotsMovesAndRestoresAStatefulSet(t *testing.T) {
	const version, image = "v9.8.7", "localhost/localpath:9.8.7"
	archive, release, installed := buildDockerfile(t, image, version), h.MakeRelease(t, version, image), h.GoInstall(t)
	charts, err := filepath.Glob(release + "/localpath-*.tgz")
	require.NoError(t, err)
	require.Len(t, charts, 1)

	s := h.UpFor(t, h.Latest, 2).NewSpace(t)
	s.Do(t, "load-image", archive)
	s.Helm("install", "localpath", charts[0], "-n", "kube-system")
	s.Kubectl(t, "-n", h.System, "rollout", "status", "daemonset/localpath-node", "--timeout", h.Patience.String())
	require.Contains(t, s.Kubectl(t, "-n", h.System, "exec", "daemonset/localpath-node", "--", "localpath", "--version"), version)
	s.StartSnapshotController(t)
	s.AddStore("offsite", s.StartS3Store(t).Settings)
	h.Eventually(t, func(c *assert.CollectT) { s.Kubectl(c, "get", "volumesnapshotclass", "localpath-atomic") })

	// Each filesystem needs other programs of the image's.
	xfs := s.Class(map[string]string{"sizeLimit": "required", "csi.storage.k8s.io/fstype": "xfs"})
	s.Claim("ext4", "localpath-strict", "32Mi")
	s.Claim("xfs", xfs, "256Mi")
	s.Pod("images", h.Using("ext4"), h.Using("xfs"))
	s.Running("images")

	s.Apply("statefulset.yaml")
	from := s.Running("db-0").Spec.NodeName
	s.In("db-0", "echo kept >/data/proof")

	t.Chdir(t.TempDir())
	run := func(program string, args ...string) string {
		return h.Run(t, program, append(args, "-n", s.Name, "--kubeconfig", s.Kubeconfig())...)
	}
	require.Regexp(t, `snapshot \S+ is ready`, run(installed, "snapshot", "pod/db-0"))
	run(release+"/localpath", "move", "pod/db-0")
	require.NotEqual(t, from, s.Running("db-0").Spec.NodeName)
	require.Equal(t, "kept", s.In("db-0", "cat /data/proof"))

	backup := regexp.MustCompile(`backup (\S+) is ready`).FindStringSubmatch(run(release+"/kubectl-localpath", "backup", "pod/db-0"))
	require.NotNil(t, backup)
	s.Claim("restored", "localpath", "1Gi", h.From("VolumeSnapshot", backup[1]))
	s.Pod("reader", h.Using("restored"))
	s.Running("reader")
	require.Equal(t, "kept", s.In("reader", "cat /restored/proof"))
}

package harness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Fixed names.
const (
	DriverName = "csi.localpath.io"
	System     = "localpath-system"
	// Latest is the Kubernetes release that most tests run on.
	Latest = "1.34.3"
)

// Cluster is a throwaway cluster.
type Cluster struct {
	client.WithWatch

	Version, State string
	REST           *rest.Config
}

// Up starts a cluster, which ends with this process if Down is never called. With no nodes it has no kubelets.
func Up(version string, nodes int) (*Cluster, error) {
	ctrllog.SetLogger(logr.Discard())
	// The state lies outside this process's temporary directory, which goes before the cluster does.
	c := &Cluster{Version: version, State: filepath.Join(os.Getenv(isolatedVariable), "lp-cluster-"+strings.ToLower(rand.Text()[:6]))}
	if _, err := c.Try("up", version, strconv.Itoa(nodes)); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	err := errors.Join(clientscheme.AddToScheme(scheme), api.AddToScheme(scheme), snapshotv1.AddToScheme(scheme), groupv1.AddToScheme(scheme))
	if err == nil {
		c.REST, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	}
	if err == nil {
		c.REST.QPS, c.REST.WarningHandler, c.REST.Dial = -1, rest.NoWarnings{}, c.dialServer
		c.WithWatch, err = client.NewWithWatch(c.REST, client.Options{Scheme: scheme})
	}
	return c, err
}

// UpFor starts a cluster for the length of a test.
func UpFor(t testing.TB, version string, nodes int) *Cluster {
	t.Helper()
	c, err := Up(version, nodes)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Down()) })
	return c
}

// Share runs a package's tests with one cluster, on which localpath is installed.
func Share(m *testing.M, shared **Cluster, nodes int, prepare func(*Cluster) error) int {
	c, err := Up(Latest, nodes)
	if err == nil {
		err = prepare(c)
	}
	code := 1
	if *shared = c; err == nil {
		code = m.Run()
	}
	if c != nil {
		err = errors.Join(err, c.Down())
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return code
}

// Down removes the cluster.
func (c *Cluster) Down() error {
	_, err := c.Try("down")
	return err
}

// Kubeconfig returns the path of the admin's kubeconfig.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.State, "kubeconfig") }

func (c *Cluster) command(args ...string) *exec.Cmd {
	cmd := Command(Project("tests", "cluster", "cluster"), args...)
	cmd.Env = append(os.Environ(), "CLUSTER_STATE="+c.State, "CLUSTER_OWNER="+strconv.Itoa(os.Getpid()))
	return cmd
}

// Try runs a command of the cluster script.
func (c *Cluster) Try(args ...string) (string, error) { return Output(c.command(args...)) }

// Do runs a command of the cluster script that must succeed.
func (c *Cluster) Do(t require.TestingT, args ...string) string {
	output, err := c.Try(args...)
	require.NoError(t, err)
	return output
}

// Kubectl runs kubectl.
func (c *Cluster) Kubectl(t require.TestingT, args ...string) string {
	return c.Do(t, append([]string{"kubectl"}, args...)...)
}

// Shell runs a script inside a node.
func (c *Cluster) Shell(t require.TestingT, node, script string) string {
	return c.Do(t, "node", node, "sh", "-ec", script)
}

// Leader returns the name of the controller's pod that holds the lease.
func (c *Cluster) Leader(t require.TestingT) string {
	holder := c.Kubectl(t, "-n", System, "get", "lease", "localpath-controller", "-o", "jsonpath={.spec.holderIdentity}")
	pod, _, _ := strings.Cut(holder, "_")
	return pod
}

// Install applies deploy as a user would, and waits for the node pods if there are kubelets.
func (c *Cluster) Install() error {
	manifests := Project("deploy")
	if c.Version < "1.30" {
		manifests = Project("deploy", "base")
	}
	steps := [][]string{
		{"load-image", Project("dist", "localpath.tar")},
		{"kubectl", "apply", "-k", manifests},
		{"kubectl", "wait", "--for=condition=Established", "crd", "--all", "--timeout=3m"},
	}
	if _, err := os.Stat(filepath.Join(c.State, "n1")); err == nil {
		steps = append(steps, []string{"kubectl", "-n", System, "rollout", "status", "daemonset/localpath-node", "--timeout=3m"})
	} else {
		steps = steps[1:]
	}
	for _, step := range steps {
		if _, err := c.Try(step...); err != nil {
			return err
		}
	}
	return nil
}

// CLI runs the command line against the cluster.
func (c *Cluster) CLI(args ...string) (string, error) {
	return Output(Command(Binary(), append(args, "--kubeconfig", c.Kubeconfig())...))
}

// StartSnapshotController installs the VolumeSnapshot CRDs, and runs the stock controller.
func (c *Cluster) StartSnapshotController(t testing.TB, flags ...string) *Process {
	t.Helper()
	module := Run(t, "go", "-C", Project("tests"), "list", "-m", "-f", "{{.Dir}}", "github.com/kubernetes-csi/external-snapshotter/client/v8")
	c.Kubectl(t, "apply", "-k", filepath.Join(module, "config", "crd"))
	c.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all", "--timeout=3m")
	return StartProcess(t, filepath.Join(c.State, "tools", "bin", "snapshot-controller"), append(flags, "--kubeconfig", c.Kubeconfig())...)
}

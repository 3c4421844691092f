package control_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// nodeRoots returns the roots that the node pods are told of, having checked that each is mounted and no other.
func nodeRoots(s *h.Space) []string {
	s.T.Helper()
	var nodes appsv1.DaemonSet
	require.NoError(s.T, s.Get(s.T.Context(), client.ObjectKey{Namespace: h.System, Name: "localpath-node"}, &nodes))
	container := nodes.Spec.Template.Spec.Containers[0]

	var told, mounted []string
	for _, arg := range container.Args {
		if strings.HasPrefix(arg, "--pool-root=") {
			told = append(told, strings.TrimPrefix(arg, "--pool-root="))
		}
	}
	for _, variable := range container.Env {
		if strings.HasPrefix(variable.Name, "LOCALPATH_POOL_ROOT_") {
			told = append(told, variable.Value)
		}
	}
	for _, mount := range container.VolumeMounts {
		if strings.HasPrefix(mount.Name, "root-") {
			mounted = append(mounted, mount.MountPath)
		}
	}

	slices.Sort(told)
	told = slices.Compact(told)
	require.ElementsMatch(s.T, told, mounted)
	require.Len(s.T, nodes.Spec.Template.Spec.Volumes, len(container.VolumeMounts))
	return told
}

var advisedPatch = regexp.MustCompile(`kubectl -n localpath-system patch daemonset localpath-node -p '([^']*)'`)

// follow runs the patch that a message advises.
func follow(s *h.Space, message string) {
	s.T.Helper()
	match := advisedPatch.FindStringSubmatch(message)
	require.NotNil(s.T, match, message)
	s.Kubectl(s.T, "-n", h.System, "patch", "daemonset", "localpath-node", "-p", match[1])
}

// patchInRoot asks a real driver what to do about a pool that is beneath no root, and does it.
func patchInRoot(s *h.Space) (root string) {
	s.T.Helper()
	root = filepath.Join(h.NewDisk(s.T, "ext4", 256*h.MiB).Path, "pool")
	d := h.StartDriver(s.T, "--pool-root", h.TempDir(s.T), "--pool", "a="+root)
	_, err := d.CreateVolume(s.T.Context(), h.Kind{}.Request("v", h.MiB))
	require.Error(s.T, err)
	follow(s, err.Error())

	s.T.Log("The variable that the patch adds makes that pool usable.")
	variable := regexp.MustCompile(`LOCALPATH_POOL_ROOT_\w+`).FindString(err.Error())
	d.Under("env", variable+"="+root)
	d.Restart()
	d.Create("v", h.Kind{}, h.MiB)
	return root
}

// The steps share one cluster of their own, since the usual one has localpath installed without Helm.
func TestUpgradesKeepWhatVolumesNeed(t *testing.T) {
	h.Long(t)
	own := h.UpFor(t, h.Latest, 0)
	const builtIn, mnt = "/var/lib/localpath", "/mnt"

	for _, serverSide := range []string{"true", "false"} {
		t.Run("with Helm, server-side "+serverSide, func(t *testing.T) {
			s := own.NewSpace(t)
			try := func(values string) (string, error) {
				cmd := h.Command(filepath.Join(s.State, "tools", "bin", "helm"), "upgrade", "--install", "localpath",
					h.Project("deploy", "chart"), "-n", "kube-system", "--kubeconfig", s.Kubeconfig(),
					"--server-side="+serverSide, "--set", values)
				cmd.Env = []string{"HOME=" + h.TempDir(t)}
				return h.Output(cmd)
			}
			upgrade := func(values string) string {
				t.Helper()
				notes, err := try(values)
				require.NoError(t, err)
				return notes
			}
			args := func(workload string) string {
				return s.Kubectl(t, "-n", h.System, "get", workload, "-o", "jsonpath={..args}")
			}

			upgrade("poolRoots={/var/lib/localpath,/mnt,/opt/old},kubeletDir=/k0s/kubelet,rancher.enabled=true")
			s.Kubectl(t, "get", "validatingadmissionpolicy", "localpath-node")
			patched := patchInRoot(s)
			addConfigMap(s, "localpath-switch", map[string]string{"poolRoots": "/mnt/covered\n/opt/switched\n"})
			s.Kubectl(t, "annotate", "storageclass", "localpath", "storageclass.kubernetes.io/is-default-class=true")

			t.Log("An upgrade forgets the earlier values, changes a class and names a node.")
			notes := upgrade("classes.localpath.parameters.keepDeleted=7d,nodes[0].name=n1,nodes[0].pools.old.path=/opt/old/a")
			require.ElementsMatch(t, []string{builtIn, mnt, "/opt/old", "/opt/switched", patched}, nodeRoots(s))
			require.Contains(t, args("daemonset/localpath-node"), "--kubelet-dir=/k0s/kubelet")
			require.Contains(t, args("deployment/localpath-controller"), "--rancher-provisioner=rancher.io/local-path")
			require.Contains(t, notes, "are kept since volumes may lie there: /opt/old")
			require.Contains(t, notes, "Class localpath was made anew")
			require.Contains(t, notes, "the rule for n1 leaves out pool default")

			var class storagev1.StorageClass
			s.Read(t, "localpath", &class)
			require.Equal(t, map[string]string{"keepDeleted": "7d"}, class.Parameters)

			t.Log("Roots are dropped on purpose, and a class that does not change stays the same object.")
			drop := "classes.localpath.parameters.keepDeleted=7d,rancher.enabled=false,dropPoolRoots={/opt/old," + patched + "}"
			_, err := try(drop)
			require.ErrorContains(t, err, "only a patch can drop it")
			follow(s, err.Error())
			upgrade(drop)
			require.ElementsMatch(t, []string{builtIn, mnt, "/opt/switched"}, nodeRoots(s))
			require.NotContains(t, args("deployment/localpath-controller"), "rancher")
			require.Contains(t, s.Kubectl(t, "-n", h.System, "get", "configmap", "localpath-config", "-o", "yaml"), "/opt/old/a", "forgotten pools stay")

			var same storagev1.StorageClass
			s.Read(t, "localpath", &same)
			require.Equal(t, class.UID, same.UID)
			require.Equal(t, "true", same.Annotations["storageclass.kubernetes.io/is-default-class"])

			s.Helm("uninstall", "localpath", "-n", "kube-system", "--wait")
			require.Empty(t, s.Kubectl(t, "get", "storageclasses", "-o", "name"))
		})
	}

	t.Run("with kubectl apply", func(t *testing.T) {
		s := own.NewSpace(t)
		require.NoError(t, own.Install())
		patched := patchInRoot(s)

		require.NoError(t, own.Install())
		s.Kubectl(t, "apply", "--server-side", "--force-conflicts", "-k", h.Project("deploy"))
		require.ElementsMatch(t, []string{builtIn, mnt, patched}, nodeRoots(s))
	})
}

func TestTheChartShipsAScheduleFromItsFirstInstallOn(t *testing.T) {
	s := h.UpFor(t, h.Latest, 0).NewSpace(t)
	// install also runs the controller as its Deployment would, since there are no kubelets.
	install := func(flags ...string) h.Controller {
		s.Helm(append([]string{"upgrade", "--install", "localpath", h.Project("deploy", "chart")}, flags...)...)
		s.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all", "--timeout=3m")
		var deployment appsv1.Deployment
		require.NoError(t, s.Get(t.Context(), client.ObjectKey{Namespace: h.System, Name: "localpath-controller"}, &deployment))
		isOther := func(arg string) bool { return !strings.HasPrefix(arg, "--schedules") }
		return s.StartController(slices.DeleteFunc(deployment.Spec.Template.Spec.Containers[0].Args, isOther)...)
	}

	var nightly api.LocalPathSchedule
	for _, days := range []int32{7, 14} {
		controller := install("--set-json", fmt.Sprintf(`schedules={"nightly": {"schedule": "0 3 * * *", "class": "offsite", "keep": {"daily": %d}}}`, days))
		h.Eventually(t, func(c *assert.CollectT) {
			s.Read(c, "nightly", &nightly)
			assert.Equal(c, days, nightly.Spec.Keep.Daily)
		})
		controller.Kill()
	}

	own := s.Schedule("offsite")
	install("--reset-values")
	s.AwaitGone(&nightly)
	s.AwaitCondition(own, "False Invalid the cluster has no VolumeSnapshot API")
}

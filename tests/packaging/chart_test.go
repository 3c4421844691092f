package packaging_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func template(flags ...string) (string, error) {
	return h.Output(h.Command("helm", append([]string{"template", h.Project("deploy", "chart")}, flags...)...))
}

func mustTemplate(t *testing.T, flags ...string) string {
	t.Helper()
	manifests, err := template(flags...)
	require.NoError(t, err)
	return manifests
}

func TestTheChartRefusesWhatTheDriverWould(t *testing.T) {
	for values, want := range map[string]string{
		"classes.localpath.parameters.sizeLimt=required":                                `unknown key "sizeLimt": use .*sizeLimit`,
		"classes.localpath.parameters.sizeLimit=strict":                                 "use preferred, required or none",
		"classes.localpath.parameters.keepDeleted=1w":                                   "use a duration",
		"classes.localpath.mountOptions={discard}":                                      `has "discard"`,
		"node.freezeLimit=5min":                                                         "freezeLimit",
		"node.inlineLimit=1.2.3Gi":                                                      "inlineLimit",
		"pools.a.path=/mnt/a,pools.a.reserved=10GB":                                     "reserved",
		"pools.a.path=/mnt2":                                                            "pool a at /mnt2 is not beneath .* add its directory to poolRoots",
		"nodes[0].name=n,nodes[0].pools.a.path=/mnt/../a":                               "pool a at /a is not beneath",
		"nodes[0].selector=,nodes[0].pools.a.path=/mnt/a":                               "selector",
		"schedules.a.schedule=0 0 3 * * *,schedules.a.class=c,schedules.a.keep.daily=1": "/schedules/a/schedule",
		"schedules.a.schedule=@daily,schedules.a.class=c,schedules.a.keep.daily=0":      "/schedules/a/keep/daily",
		"schedules.a.schedule=@daily,schedules.a.class=c,schedules.a.keep.dayly=1":      "dayly",
		"dropPoolRoots={/mnt/}":                                                         "in both poolRoots and dropPoolRoots",
	} {
		_, err := template("--set", values)
		require.Error(t, err, values)
		_, message, _ := strings.Cut(err.Error(), "\n")
		require.Regexp(t, want, message)
	}

	mustTemplate(t, "--set", `pools.a.path=D:\\data,pools.b.path=/mnt,pools.b.reserved=7.5%,node.freezeLimit=1m30s`,
		"--set", `classes.localpath.parameters.csi\.storage\.k8s\.io/fstype=XFS,classes.localpath.mountOptions={ro\,exec}`)
}

func TestTheAdmissionPolicyNeedsAVersionThatIsKnownToHaveIt(t *testing.T) {
	const policy = "kind: ValidatingAdmissionPolicy\n"

	unknown := mustTemplate(t)
	require.NotContains(t, unknown, policy)
	require.Contains(t, unknown, "# The admission policy is left out")

	require.NotContains(t, mustTemplate(t, "--kube-version", "1.29.4"), policy)
	require.Contains(t, mustTemplate(t, "--kube-version", "v1.30.2-eks-3af4770"), policy)
	require.Contains(t, mustTemplate(t, "--api-versions", "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"), policy)
}

func TestARuleCanKeepTheDefaultPools(t *testing.T) {
	rule := []string{"-s", "templates/config.yaml", "--set", "nodes[0].name=n1,nodes[0].pools.fast.path=/mnt/fast"}
	require.NotContains(t, mustTemplate(t, rule...), "default")

	kept := mustTemplate(t, append(rule, "--set", "nodes[0].keepDefaultPools=true")...)
	require.Regexp(t, `default:\s+path: /var/lib/localpath\s+requireMount: false\s+fast:\s+path: /mnt/fast`, kept)
	require.NotContains(t, kept, "keepDefaultPools")
}

func TestTheManifestsSuitAutoscalersAndGKE(t *testing.T) {
	manifests := mustTemplate(t, "--set", "windows.enabled=true")
	require.Equal(t, 2, strings.Count(manifests, `cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"`))
	require.Regexp(t, `(?s)kind: ResourceQuota.*values: \[system-node-critical, system-cluster-critical\]`, manifests)

	manifests = mustTemplate(t, "--set", "node.priorityClassName=storage,controller.priorityClassName=")
	require.Contains(t, manifests, "priorityClassName: storage\n")
	require.NotContains(t, manifests, "priorityClassName: system-")
}

func TestTenantsRightsCanBeLeftOut(t *testing.T) {
	const aggregated = "rbac.authorization.k8s.io/aggregate-to-"
	require.Contains(t, mustTemplate(t), aggregated)
	require.NotContains(t, mustTemplate(t, "--set", "tenantRoles=false"), aggregated)
}

package conformance_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// An exception is a set of tests that is not run. docs/contributing.md lists the same ones.
type exception struct {
	tests  *regexp.Regexp
	reason string
}

func exceptionsFor(t *testing.T, class string) []exception {
	t.Helper()
	exceptions := []exception{{
		regexp.MustCompile(`\[Disruptive\]`),
		"they restart kubelet through SSH, which the throwaway cluster lacks",
	}, {
		regexp.MustCompile(`\(default fs\)\] provisioning should provision storage with any volume data source`),
		"it deploys a volume populator from an image, and the throwaway cluster can pull none",
	}}

	if class != "localpath-strict" {
		exceptions = append(exceptions, exception{
			regexp.MustCompile(`\(default fs\)\] provisioning should provision correct filesystem size when restoring`),
			"df in a directory shows the whole disk, unless the pool has project quotas",
		}, exception{
			regexp.MustCompile(`Dynamic PV \(xfs\)\].* volumes should store data`),
			"it checks that the volume is XFS, but a directory has its pool's filesystem, which here is ext4",
		})
	}

	if class == "localpath-strict" && !mayGrowMountedExt4(t) {
		exceptions = append(exceptions, exception{
			regexp.MustCompile(`\(default fs\)(.*while pod is using it| \(late-binding\).*expansion of pvcs)`),
			"the kernel grows a mounted ext4 only for a process with CAP_SYS_RESOURCE, which this machine withholds",
		})
	}
	return exceptions
}

func mayGrowMountedExt4(t *testing.T) bool {
	t.Helper()
	allowed, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0)
	require.NoError(t, err)
	return allowed == 1
}

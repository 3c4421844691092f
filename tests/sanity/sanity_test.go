// Package sanity_test runs csi-sanity against the real binary, with real mounts.
package sanity_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m.Run) }

func TestSanity(t *testing.T) {
	fsType := cmp.Or(os.Getenv("LOCALPATH_POOL_FS"), "xfs")
	for name, kind := range harness.Kinds() {
		driver := harness.StartDriver(t, "--pool", "default="+harness.NewDisk(t, fsType, 20*harness.GiB).Path)
		config := sanity.NewTestConfig()
		config.Address, config.TestVolumeParameters = driver.Endpoint, kind.Parameters
		config.TargetPath, config.StagingPath = filepath.Join(driver.Dir, "target"), filepath.Join(driver.Dir, "staging")
		config.TestVolumeSize, config.TestVolumeExpandSize, config.IdempotentCount = 256*harness.MiB, 512*harness.MiB, 3
		if kind.Block {
			config.TestVolumeAccessType = "block"
		}
		ginkgo.Describe(name, func() { t.Cleanup(sanity.GinkgoTest(&config).Finalize) })
	}
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "csi-sanity")
}

package harness

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Localpath runs the command line, which must succeed.
func (s *Space) Localpath(args ...string) string {
	s.T.Helper()
	output, err := s.CLI(args...)
	require.NoError(s.T, err)
	return output
}

// Diagnosis waits until doctor fails with a finding that matches the pattern.
func (s *Space) Diagnosis(pattern string, args ...string) {
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		output, err := s.CLI(append([]string{"doctor"}, args...)...)
		require.Error(c, err)
		assert.Regexp(c, "(?s)"+pattern, output)
	})
}

// AwaitFailoverAdvice waits until doctor advises a failover with no --force. The claim's node is NotReady by then, and its standby hears no more of it.
func (s *Space) AwaitFailoverAdvice(claim string) {
	s.T.Helper()
	s.Diagnosis("localpath failover -n "+s.Name+" "+claim+", which loses all that was written after", "-n", s.Name, "pvc/"+claim)
}

// Listed waits until ls shows a line of this namespace that matches the pattern.
func (s *Space) Listed(pattern string) {
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		output, _ := s.CLI("ls", "-n", s.Name)
		assert.Regexp(c, pattern, output)
	})
}

// ApplyChart applies the chart with other values, over an install from deploy.
func (s *Space) ApplyChart(flags ...string) {
	s.T.Helper()
	file := filepath.Join(TempDir(s.T), "install.yaml")
	manifests := s.Helm(append([]string{"template", "localpath", Project("deploy", "chart"), "--kube-version", s.Version}, flags...)...)
	require.NoError(s.T, os.WriteFile(file, []byte(manifests), 0o600))
	s.Kubectl(s.T, "apply", "-f", file)
}

// Helm runs helm.
func (s *Space) Helm(args ...string) string {
	s.T.Helper()
	cmd := Command(filepath.Join(s.State, "tools", "bin", "helm"), append(args, "--kubeconfig", s.Kubeconfig())...)
	cmd.Env = []string{"HOME=" + TempDir(s.T)}
	output, err := Output(cmd)
	require.NoError(s.T, err)
	return output
}

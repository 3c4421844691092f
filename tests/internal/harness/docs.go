package harness

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")

// ShellBlocks returns the commands that a page shows, block by block.
func ShellBlocks(t testing.TB, page string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(Project(page))
	require.NoError(t, err)
	for _, match := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// Documented returns the block of a page that begins with a text.
func Documented(t testing.TB, page, beginning string) string {
	t.Helper()
	for _, block := range ShellBlocks(t, page) {
		if strings.HasPrefix(block, beginning) {
			return block
		}
	}
	require.Failf(t, "no such block", "%s has no commands that begin with %q", page, beginning)
	return ""
}

// Follow runs a block of a page in the project's directory, as a reader would. The pairs replace its sample names.
func (s *Space) Follow(page, beginning string, pairs ...string) string {
	s.T.Helper()
	script := strings.NewReplacer(append(pairs, "shop", s.Name)...).Replace(Documented(s.T, page, beginning))
	cmd := Command("bash", "-ec", script)
	cmd.Dir = Project()
	path := strings.Join([]string{filepath.Dir(Binary()), filepath.Join(s.State, "bin"), os.Getenv("PATH")}, ":")
	cmd.Env = append(os.Environ(), "PATH="+path, "KUBECACHEDIR="+filepath.Join(s.State, "cache"), "KUBECONFIG="+s.Kubeconfig())
	output, err := Output(cmd)
	require.NoError(s.T, err)
	return output
}

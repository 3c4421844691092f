package packaging_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

var (
	// A link's title names the test that backs its claim: [yes](tests/e2e/sizes_test.go "TestName").
	localLink = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([\w-]+))?(?: "(\w+)")?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob(h.Project("docs", "*.md"))
	require.NoError(t, err)
	for _, page := range append(pages, h.Project("README.md")) {
		for _, link := range localLink.FindAllStringSubmatch(read(t, page), -1) {
			target, anchor, test := page, link[2], link[3]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			text := read(t, target)
			if anchor != "" {
				assert.Contains(t, anchorsOf(text), anchor, "%s links to %s", page, target)
			}
			if test != "" {
				assert.Regexp(t, `(?m)^func `+test+`\(`, text, "%s links to %s", page, target)
			}
		}
	}
}

func TestEveryCellOfOursInTheComparisonNamesATest(t *testing.T) {
	_, table, found := strings.Cut(read(t, h.Project("README.md")), "| | localpath |")
	require.True(t, found)
	table, _, _ = strings.Cut(table, "\n\n")
	rows := strings.Split(table, "\n")[2:]
	require.NotEmpty(t, rows)
	for _, row := range rows {
		assert.Regexp(t, `_test\.go "Test\w+"\)`, strings.Split(row, "|")[2])
	}
}

var followed = regexp.MustCompile(`(?:Follow\(|Documented\(t, )"([\w/.]+)", "([^"]+)"`)

// No test can run these: make is what runs the tests, and the others need a registry or a container engine.
var notFollowed = regexp.MustCompile(`^(make|docker) `)

func TestEveryBlockOfCommandsInTheDocsIsRunByATest(t *testing.T) {
	beginnings := map[string][]string{}
	sources, err := filepath.Glob(h.Project("tests", "*", "*_test.go"))
	require.NoError(t, err)
	for _, source := range sources {
		for _, match := range followed.FindAllStringSubmatch(read(t, source), -1) {
			beginnings[match[1]] = append(beginnings[match[1]], match[2])
		}
	}

	pages, err := fs.Glob(os.DirFS(h.Project()), "docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "README.md") {
		var run []string
		for _, beginning := range beginnings[page] {
			run = append(run, h.Documented(t, page, beginning))
		}
		for _, block := range h.ShellBlocks(t, page) {
			assert.True(t, slices.Contains(run, block) || notFollowed.MatchString(block), "no test runs this block of %s:\n%s", page, block)
		}
		for _, target := range makeTarget.FindAllStringSubmatch(read(t, h.Project(page)), -1) {
			assert.Regexp(t, `(?m)^`+target[1]+`:`, read(t, h.Project("Makefile")), page)
		}
	}
}

var makeTarget = regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)")

func TestTheArchitectureNamesTheOwnerOfEveryPackage(t *testing.T) {
	page := read(t, h.Project("docs", "architecture.md"))
	for _, pattern := range []string{"*/*.go", "*/*/*.go"} {
		files, err := fs.Glob(os.DirFS(h.Project("pkg", "internal")), pattern)
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			assert.Contains(t, page, "`"+filepath.Dir(file)+"`")
		}
	}
}

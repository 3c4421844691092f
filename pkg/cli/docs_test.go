package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the generated part of docs/reference.md")

func readProject(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	require.NoError(t, err)
	return string(text)
}

const commandsHeading = `
## Commands

All but ` + "`node` and `controller`" + ` take kubectl's connection flags and ` + "`--install-namespace`" + `, and run with your own rights.
`

func describeCommands(parent *cobra.Command) string {
	var page strings.Builder
	for _, cmd := range parent.Commands() {
		if cmd.Hidden {
			continue
		}
		fmt.Fprintf(&page, "\n### %s\n\n`%s`\n\n%s.", strings.TrimPrefix(cmd.CommandPath(), "localpath "), cmd.UseLine(), cmd.Short)
		fmt.Fprintln(&page, strings.TrimRight(" "+strings.ReplaceAll(cmd.Long, "\n", " "), " "))
		if flags := cmd.LocalNonPersistentFlags().FlagUsages(); flags != "" {
			fmt.Fprintf(&page, "\n```\n%s```\n", flags)
		}
		page.WriteString(describeCommands(cmd))
	}
	return page.String()
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const path, marker = "docs/reference.md", "<!-- make generate writes all that follows. -->\n"
	page := readProject(t, path)
	byHand, _, found := strings.Cut(page, marker)
	require.True(t, found)
	want := byHand + marker + "\n```yaml\n" + readProject(t, "deploy/chart/values.yaml") + "```\n" + commandsHeading + describeCommands(rootCommand())

	if *update {
		require.NoError(t, os.WriteFile(filepath.Join("..", "..", path), []byte(want), 0o600))
		return
	}
	require.Equal(t, want, page, "run make generate")

	parameters := regexp.MustCompile(`(?m)^  ([a-zA-Z]+):`).FindAllStringSubmatch(readProject(t, "deploy/chart/files/class-rules.yaml"), -1)
	require.NotEmpty(t, parameters)
	for _, parameter := range parameters {
		assert.Contains(t, byHand, "`"+parameter[1]+"`")
	}
}

func TestEveryCommandThatTheDocsNameExists(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join("..", "..", "docs", "*.md"))
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md") {
		text, _, _ := strings.Cut(readProject(t, strings.TrimPrefix(filepath.ToSlash(page), "../../")), "<!-- make generate")
		for _, match := range regexp.MustCompile("`localpath ([a-z][^`]*)`").FindAllStringSubmatch(text, -1) {
			words := strings.Fields(match[1])
			cmd, _, err := rootCommand().Find(words)
			require.NoError(t, err, "%s: %s", page, match[0])

			var known []string
			cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { known = append(known, "--"+f.Name, "-"+f.Shorthand) })
			for _, word := range words {
				name, _, _ := strings.Cut(word, "=")
				assert.True(t, name[0] != '-' || slices.Contains(known, name), "%s: %s has no flag %s", page, match[0], name)
			}
		}
	}
}

package backup

import (
	"cmp"
	"fmt"
	"regexp"
)

// A Secret is mostly made from a file that a shell reads too, on the day that restic is used alone. So a new store takes
// only values that mean the same to both. A store that has backups opens with whatever they were made with.

// CheckNew refuses settings that a store is not to be made with.
func (s *Store) CheckNew() error { return cmp.Or(s.slip, s.ambiguous) }

// Slip returns what looks like a mistake in the store's address, or nil.
func (s *Store) Slip() error { return s.slip }

var comment = regexp.MustCompile(`\s#`)

const commentCure = "a comment, which kubectl makes part of the value and a shell leaves out: put it on a line of its own"

var ambiguities = []struct {
	text *regexp.Regexp
	what string
}{
	{comment, commentCure},
	{regexp.MustCompile(`\s`), "a space or a line break, at which a shell ends the value: leave that out"},
	{regexp.MustCompile("[$`]"), "a $ or a backtick, which a shell expands and kubectl does not: use a value without one"},
	{regexp.MustCompile(`["'\\]`), "a quote or a backslash, which a shell takes off and kubectl keeps: use a value without one"},
	{regexp.MustCompile(`[;&|<>()]`), "one of ;&|<>(), at which a shell ends the value: use a value without one"},
	{regexp.MustCompile(`(^|:)~`), "a ~ that a shell takes for a home directory: use a value without one"},
}

// findAmbiguity shows no value.
func findAmbiguity(key, value string) error {
	for _, ambiguity := range ambiguities {
		if ambiguity.text.MatchString(value) {
			return fmt.Errorf("%s has %s", key, ambiguity.what)
		}
	}
	return nil
}

var slips = []struct {
	text *regexp.Regexp
	what string
}{
	{regexp.MustCompile(`^(s3|rest):(//)?https?(/|:[^/]|:/[^/])`), "lacks a part of the :// after its scheme"},
	{regexp.MustCompile(`^(s3|rest):.*(s3|rest):(http|//)|://.*://`), "has its beginning twice"},
	{regexp.MustCompile(`^s3://[^./:]+(/|$)`), "names a bucket where restic wants a host"},
	{regexp.MustCompile(`^(s3|rest):.*([^:/]//+[^/]|/\.\.?(/|$))`), "has an empty name, a . or a .. in its path"},
}

func findSlip(address string) error {
	for _, slip := range slips {
		if slip.text.MatchString(address) {
			return fmt.Errorf("%s %s: write s3:https://HOST/BUCKET/PREFIX, or rest:https://HOST/PREFIX", repositoryKey, slip.what)
		}
	}
	return nil
}

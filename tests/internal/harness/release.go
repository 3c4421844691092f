package harness

// ReleasedCommit is the last release.
const ReleasedCommit = "aadc3d3"

// HasRelease is false in a shallow clone.
func HasRelease() bool {
	return Command("git", "-C", Project(), "cat-file", "-e", ReleasedCommit+"^{commit}").Run() == nil
}

package harness

// The commits of the releases whose data must open.
const (
	FirstRelease = "aadc3d3"
	LastRelease  = "3ae57a3"
)

// HasReleases is false in a shallow clone.
func HasReleases() bool {
	return Command("git", "-C", Project(), "cat-file", "-e", FirstRelease+"^{commit}").Run() == nil
}

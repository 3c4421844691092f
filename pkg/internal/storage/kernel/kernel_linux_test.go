package kernel

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReleasesAreComparedByNumber(t *testing.T) {
	for release, want := range map[Release]bool{"6.1.0-40-amd64": false, "6.7.0": true, "6.12.43+deb12-amd64": true, "7.0-rc1": true, "5.15.0": false, "": false} {
		assert.Equal(t, want, release.IsAtLeast(6, 7), release)
	}
	assert.True(t, Running().IsAtLeast(3, 0))
}

package pool

import (
	"path"
	"runtime"
	"strings"
)

// Fold returns the form in which this OS compares a path.
func Fold(dir string) string {
	if runtime.GOOS == "windows" {
		return strings.ToLower(dir)
	}
	return dir
}

// ParentsOf returns the directories above a path in a pool, the nearest first.
func ParentsOf(dir string) (parents []string) {
	for dir = path.Dir(dir); dir != "."; dir = path.Dir(dir) {
		parents = append(parents, dir)
	}
	return parents
}

// Nested reports whether one path is, holds or lies in the other.
func Nested(a, b string) bool {
	a, b = Fold(a)+"/", Fold(b)+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

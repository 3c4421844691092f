package harness

import (
	"cmp"
	"os"
	"strconv"
	"testing"
)

// Setting returns the number in the variable LOCALPATH_<name>. make soak uses these to lengthen a test.
func Setting(name string, otherwise int) int {
	value, _ := strconv.Atoi(os.Getenv("LOCALPATH_" + name))
	return cmp.Or(value, otherwise)
}

// Long leaves a test that takes minutes to make soak, which sets LOCALPATH_LONG.
func Long(t testing.TB) {
	t.Helper()
	if Setting("LONG", 0) == 0 {
		t.Skip("It takes minutes: make soak runs it, and so does LOCALPATH_LONG=1.")
	}
}

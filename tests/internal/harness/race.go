package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Daemon returns the program that runs as controller and node on a cluster without kubelets.
// tests/run.sh names one that is built with the race detector.
func Daemon() string { return cmp.Or(os.Getenv("LOCALPATH_DAEMON"), Binary()) }

// checksOf has a daemon with the race detector also crash if it changes an object of its cache, whose maps others share.
func checksOf(program string) (environment []string) {
	if program != os.Getenv("LOCALPATH_DAEMON") {
		return nil
	}
	return []string{"KUBE_CACHE_MUTATION_DETECTOR=true"}
}

// raceOptions has every process write its races to a file in dir. The exit status would not do, since tests kill
// the daemons.
func raceOptions(dir string) string { return "GORACE=log_path=" + filepath.Join(dir, "race") }

func reportedRaces(dir string) error {
	files, err := filepath.Glob(filepath.Join(dir, "race.*"))
	problems := []error{err}

	for _, file := range files {
		report, err := os.ReadFile(file)
		problems = append(problems, err, fmt.Errorf("FAIL: a process under test had a data race:\n%s", report))
	}
	return errors.Join(problems...)
}

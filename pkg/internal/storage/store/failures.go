package store

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

const (
	// Work that has failed once is tried again this soon, and reported if it fails again.
	firstRetry = 2 * time.Second
	// maxFailures keeps a pool's report short. More show as these are mended.
	maxFailures = 10
)

// Failure is background work in a pool that keeps failing.
type Failure struct {
	// Work says what fails, in a few words.
	Work  string
	Since time.Time
	Err   error
	Fix   string
	// Bytes is the room that the failure keeps taken.
	Bytes int64
}

// streak is an unbroken run of failures of the same work. Its zero value is none.
type streak struct {
	Failure

	count int
}

// extended returns the streak with one more failure.
func (s streak) extended(failure Failure) streak {
	failure.Since = s.Since
	if s.count == 0 {
		failure.Since = time.Now()
	}
	return streak{Failure: failure, count: s.count + 1}
}

// failuresLocked returns those that keep the most room first.
func (p *pool) failuresLocked() []Failure {
	var failures []Failure
	for _, s := range slices.AppendSeq(slices.Collect(maps.Values(p.trash.failing)), maps.Values(p.failing)) {
		if s.count > 1 {
			failures = append(failures, s.Failure)
		}
	}

	slices.SortFunc(failures, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Work, b.Work), a.Since.Compare(b.Since))
	})
	return failures[:min(len(failures), maxFailures)]
}

// fixFor says what to do about an error of work on a path.
func fixFor(err error, path string) string {
	switch {
	case errors.Is(err, tree.ErrMountPoint), errors.Is(err, syscall.EBUSY):
		return "on the node, unmount what is mounted below " + path
	case errors.Is(err, os.ErrPermission) && runtime.GOOS == "linux":
		return "on the node, clear the immutable and append-only flags: chattr -R -f -i -a " + path
	case isFull(err):
		return "free some room on the pool's disk"
	case errors.Is(err, syscall.EROFS):
		return "look for disk errors in the node's kernel log, and mount the pool's disk writable again"
	}
	return "on the node, look at " + path + ", and for disk errors in the kernel log"
}

// Package quota holds directories to a size where the filesystem can. On Windows none can.
package quota

import (
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Enforced is false on Windows.
func Enforced(string) bool { return false }

// assign is not supported on Windows.
func assign(_, _ string, _ int64) (uint32, error) { return 0, errors.ErrUnsupported }

// setLimit is not supported on Windows.
func setLimit(string, uint32, int64) error { return errors.ErrUnsupported }

// usageOf is not supported on Windows.
func usageOf(string, uint32) (tree.Usage, error) { return tree.Usage{}, errors.ErrUnsupported }

// holds is false on Windows.
func holds(_, _ string, _ uint32) bool { return false }

// ProjectOf is 0 on Windows.
func ProjectOf(string) uint32 { return 0 }

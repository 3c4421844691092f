//go:build !linux

package restic

import (
	"os"
	"os/exec"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var errNotLinux = volume.Errorf(volume.ErrUnsupported, "only a Linux node reads or writes backups")

func runApart(*exec.Cmd, string, bool) error { return errNotLinux }

func memoryFile([]byte) (*os.File, error) { return nil, errNotLinux }

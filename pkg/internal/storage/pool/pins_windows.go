package pool

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/subpath"
)

// GuardPins holds the published subPaths in place again, since handles end with their process.
func (i Item) GuardPins() error {
	live, err := i.Live()
	if err != nil {
		return err
	}

	for _, p := range live {
		dir, err := mount.OpenDir(i.Dir(), subpath.Path{Names: p.Pinned}, mount.Refuse)
		if err != nil {
			// The path was changed while nothing held it, so the link may lead anywhere.
			err = i.Pool.Mounter.Unpublish(p.Target)
		} else {
			err = i.Pool.Mounter.Guard(dir, p.Target)
			dir.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

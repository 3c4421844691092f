package restic

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Reader reads one snapshot. Restic checks every block against its hash.
//
// A Reader takes no lock, so it works in a store that is full or read-only. A prune may then move blocks under it,
// which looks like damage. So it reports damage only if that shows while the repository stays as it is.
type Reader struct {
	Repository

	ID string
}

// Restore makes, in a parent, all of the snapshot that is not there yet.
func (r Reader) Restore(ctx context.Context, parent string, progress func(bytes int64)) error {
	// Restic works by whole paths, and the kernel limits their length, so it is given a short way to the parent.
	above, err := os.Open(filepath.Dir(parent))
	if err != nil {
		return err
	}
	defer above.Close()

	args := []string{
		"restore", "--no-lock", "--sparse", "--overwrite", "never", "--target", passedPath + "/" + filepath.Base(parent),
		// A label is the node's own, and cannot be removed. XFS shows each ACL a second time, which is its own too.
		"--exclude-xattr", "security.selinux", "--exclude-xattr", "trusted.SGI_ACL_*", "--", r.ID,
	}
	err = r.run(ctx, call{args: args, reads: true, passed: above, onLine: func(l line) { progress(l.BytesRestored) }})
	return r.confirm(ctx, err)
}

// Dump writes a file's contents, or a directory as a tar.
func (r Reader) Dump(ctx context.Context, path string, to io.Writer) error {
	return r.confirm(ctx, r.run(ctx, call{args: []string{"dump", "--no-lock", "--", r.ID, "/" + path}, reads: true, output: to}))
}

func (r Reader) confirm(ctx context.Context, err error) error {
	if !errors.Is(err, volume.ErrBadBackup) {
		return err
	}
	return cmp.Or(r.readSteadily(ctx), errChanging)
}

var errChanging = volume.Errorf(volume.ErrStore, "the repository changed while it was being read, as in a prune: try again")

// ReadBack reads all of the snapshot's data, and keeps none.
func (r Reader) ReadBack(ctx context.Context) error {
	if err := r.readAll(ctx); !errors.Is(err, volume.ErrBadBackup) {
		return err
	}
	return r.readSteadily(ctx)
}

// readSteadily relies on a prune's order: it replaces the index before it deletes a pack.
func (r Reader) readSteadily(ctx context.Context) error {
	const maxRounds = 3
	for range maxRounds {
		before, err := r.indexes(ctx)
		if err != nil {
			return err
		}
		damage := r.readAll(ctx)
		if !errors.Is(damage, volume.ErrBadBackup) {
			return damage
		}
		after, err := r.indexes(ctx)
		if err != nil {
			return err
		}
		if slices.Equal(before, after) {
			return damage
		}
	}
	return errChanging
}

func (r Reader) indexes(ctx context.Context) ([]string, error) {
	var ids bytes.Buffer
	err := r.run(ctx, call{args: []string{"list", "index", "--no-lock"}, output: &ids})
	return slices.Sorted(strings.FieldsSeq(ids.String())), err
}

func (r Reader) readAll(ctx context.Context) error {
	dump := func(format string) error {
		return r.run(ctx, call{args: []string{"dump", "--no-lock", "--archive", format, "--", r.ID, "/"}, reads: true})
	}
	// A tar cannot hold every attribute's name. A zip holds none, and is slower.
	if err := dump("tar"); !errors.Is(err, errNoTar) {
		return err
	}
	return dump("zip")
}

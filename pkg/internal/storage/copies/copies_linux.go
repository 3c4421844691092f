package copies

import (
	"context"
	"errors"
	"os"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Snapshots makes each target a copy of its source, in the same form.
func (c Copy) Snapshots(ctx context.Context) error {
	sources, err := c.copyAsTheyAre(ctx)
	if err != nil {
		return err
	}

	for i, target := range c.Targets {
		source := sources[i].Record
		target.Kind, target.Size = source.Kind, source.Size
		if _, isFile := sources[i].Kind.(backend.File); isFile {
			target.FSType, target.Journal, target.Growing = source.FSType, source.Journal, source.Growing
		}
	}
	return nil
}

// copyAsTheyAre makes each target's directory a copy of its source's.
func (c Copy) copyAsTheyAre(ctx context.Context) ([]Source, error) {
	dirs := make([]string, len(c.Targets))
	for i, target := range c.Targets {
		if err := os.Mkdir(target.Dir, 0o700); err != nil {
			return nil, err
		}
		dirs[i] = target.Dir
	}
	return c.copyInto(ctx, dirs)
}

// copyInto fills an empty directory from each source. It returns the sources as they were when copied.
func (c Copy) copyInto(ctx context.Context, dirs []string) ([]Source, error) {
	if c.Afar != nil {
		source, err := c.Afar.Fill(dirs[0])
		return []Source{{Ref: c.Afar.Ref, Data: backend.Data{Record: source}}}, err
	}

	destinations := make([]mirror.Destination, len(dirs))
	for i, dir := range dirs {
		local, err := mirror.OpenLocal(dir)
		if err != nil {
			return nil, err
		}
		defer local.Close()
		destinations[i] = local
	}
	return c.To(ctx, destinations)
}

// Volume makes the one target a volume of one kind that holds what a source of another, or the same, kind does.
func (c Copy) Volume(ctx context.Context, from, to backend.Backend, owner volume.Owner) error {
	if file, isFile := from.(backend.File); isFile {
		return c.volumeFromFile(ctx, file, to)
	}

	target := c.Targets[0]
	filesystem, ok := to.(backend.Filesystem)
	if !ok {
		return volume.Errorf(volume.ErrInvalid, "the source holds files, which a raw device cannot")
	}
	if err := to.Make(ctx, target, owner); err != nil {
		return err
	}

	return filesystem.WithRoot(target, func(root string) error {
		if err := c.trySpecimens(ctx, root); err != nil {
			return err
		}
		_, err := c.copyInto(ctx, []string{root})
		if limited, ok := to.(backend.Limited); ok && limited.Filled(target, err) {
			return c.explainFilled(ctx)
		}
		return err
	})
}

// trySpecimens refuses a source on this node that the filesystem under root cannot keep.
func (c Copy) trySpecimens(ctx context.Context, root string) error {
	if c.Afar != nil {
		return nil
	}
	destination, err := disk.TypeOf(root)
	if err != nil {
		return err
	}
	sources, unlock, err := c.Lock(ctx)
	if err != nil {
		return err
	}
	unlock()

	specimens, err := mirror.SpecimensFor(sources[0].Dir, destination, ctx.Err)
	if err != nil {
		return err
	}
	return mirror.Try(root, specimens)
}

// explainFilled is for a source that seemed to fit: it has grown, is compressed, or has more files than an image has inodes.
func (c Copy) explainFilled(ctx context.Context) error {
	ref, holds, err := c.measureSource(ctx)
	if err != nil {
		return err
	}
	return volume.Errorf(volume.ErrTooSmall, "the source, %s, holds %s in %d files, and its copy filled the new volume of %s: %s",
		ref, volume.FormatSize(holds.Bytes), holds.Inodes, volume.FormatSize(c.Targets[0].Size), tooSmallAdvice)
}

func (c Copy) measureSource(ctx context.Context) (record.Ref, tree.Usage, error) {
	if c.Afar != nil {
		return c.Afar.Ref, c.Afar.Holds, nil
	}
	sources, unlock, err := c.Lock(ctx)
	if err != nil {
		return record.Ref{}, tree.Usage{}, err
	}
	unlock()
	holds, err := tree.Measure(sources[0].Dir, ctx.Err)
	return sources[0].Ref, holds, err
}

func (c Copy) volumeFromFile(ctx context.Context, file backend.File, to backend.Backend) error {
	sources, err := c.copyAsTheyAre(ctx)
	if err != nil {
		return err
	}

	source, target := sources[0], c.Targets[0]
	if source.Size > target.Size {
		return volume.Errorf(volume.ErrTooSmall, "the source, %s, has grown to %s, but %s is asked: ask for at least as much",
			source.Ref, volume.FormatSize(source.Size), volume.FormatSize(target.Size))
	}
	if err := file.Allocate(target); err != nil {
		return err
	}

	limited, ok := to.(backend.Limited)
	if !ok || (source.Size == target.Size && !source.Growing) {
		return nil
	}
	err = limited.Grow(ctx, target)
	if errors.Is(err, volume.ErrDeferred) {
		// The first mount ends the growth.
		target.Growing = true
		return nil
	}
	return err
}

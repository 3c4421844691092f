package builder

import (
	"context"
	"os"
	"path/filepath"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// Offer describes data to a receiver, and checks that the receiver can keep it.
func Offer(ctx context.Context, i pool.Item, to *wire.Sender, inRounds bool) (wire.Offer, wire.Answer, error) {
	holds, err := i.Backend().Measure(i.Data(), ctx.Err)
	if err != nil {
		return wire.Offer{}, wire.Answer{}, err
	}
	offer := wire.Offer{Record: *i.Record, Holds: holds, Enforced: i.IsEnforced(), InRounds: inRounds}
	offer.Record.Publications = nil
	answer, err := to.Offer(offer)
	if err != nil || i.IsFile() {
		return offer, answer, err
	}

	specimens, err := mirror.SpecimensFor(i.Dir(), answer.Filesystem, ctx.Err)
	if err != nil {
		return offer, answer, err
	}
	return offer, answer, to.Try(specimens)
}

// ScratchFor returns a path to which copies.ScratchSuffix is added for a sender's block sums.
func (b *Builder) ScratchFor(offer wire.Offer, p *pool.Pool) (path string, release func(), err error) {
	const bytesPerSumByte, margin = 1024, 16 * volume.MiB
	space, err := disk.Statfs(p.Path)
	if err == nil && (space.ReadOnly || space.Available < offer.Holds.Bytes/bytesPerSumByte+margin) {
		return filepath.Join(b.SumsDir, record.NewIncarnation()), func() {}, os.MkdirAll(b.SumsDir, 0o700)
	}

	path, release = b.scratchIn(p)
	return path, release, nil
}

// HearOffer trusts the sender's record no more than one on a disk.
func HearOffer(from *wire.Receiver, ref record.Ref) (wire.Offer, error) {
	offer, err := from.Offer()
	if err != nil {
		return offer, err
	}
	if err := kinds.Validate(&offer.Record, ref); err != nil {
		return offer, volume.Errorf(volume.ErrInvalid, "the record that was sent for %s cannot be used: %w", ref, err)
	}
	offer.Holds.Bytes = min(max(offer.Holds.Bytes, 0), volume.MaxSize)
	return offer, nil
}

// MakeEmptyFile gives an image the flag that only an empty file can take. It does nothing for another kind.
func MakeEmptyFile(kind backend.Backend, data backend.Data) error {
	image, isFile := kind.(backend.File)
	if !isFile {
		return nil
	}
	file, err := os.OpenFile(image.File(data), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	disk.AvoidCopyOnWrite(int(file.Fd()))
	return file.Close()
}

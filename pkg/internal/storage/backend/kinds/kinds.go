// Package kinds lists the kinds of storage, and says which one serves a record or a request.
// It is the only place that tells them apart by name.
package kinds

import (
	"fmt"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/directory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/quota"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Of returns the backend of stored data.
func Of(rec *record.Record) backend.Backend {
	if rec.Project != 0 {
		return quota.Backend{}
	}
	if kind, known := byName[rec.Kind]; known {
		return kind
	}
	// Only a record that Validate refuses gets here, and nothing is done to its data.
	return directory.Backend{}
}

// ForNew returns the backend that is to make a volume, in a pool with or without project quotas.
func ForNew(rec *record.Record, quotas bool) backend.Backend {
	if rec.Kind == volume.Directory && quotas && rec.Footprint > 0 {
		return quota.Backend{}
	}
	return Of(rec)
}

// OfLeftover returns a record for staged data that has none, with enough in it for its backend to clear it away.
func OfLeftover(dir string) *record.Record {
	return &record.Record{Kind: volume.Directory, Project: quota.ProjectOf(dir)}
}

// HasQuotas reports whether a pool holds directories to their size.
func HasQuotas(pool string) bool { return quota.Enforced(pool) }

// Validate refuses a record that is damaged, or that no backend of this release can serve.
func Validate(rec *record.Record, ref record.Ref) error {
	if err := rec.Validate(ref); err != nil {
		return err
	}
	if _, known := byName[rec.Kind]; !known {
		return fmt.Errorf("kind %q is unknown", rec.Kind)
	}
	if rec.Kind == volume.Image && rec.FSType != volume.Ext4 && rec.FSType != volume.XFS {
		return fmt.Errorf("filesystem %q is unknown", rec.FSType)
	}
	return nil
}

// Shape gives a new record its kind, size and footprint. The source is nil for an empty volume.
func Shape(rec *record.Record, spec volume.Spec, source *record.Record) error {
	// An image is copied as a file, so its copy is an image of the same make, whatever the class says.
	ofImage := source != nil && source.Kind == volume.Image
	if ofImage {
		spec.SizeLimit, spec.FSType = volume.LimitRequired, source.FSType
	}

	size, err := spec.RoundedSize()
	if err != nil {
		return err
	}
	rec.Kind, rec.Size = spec.Kind(), size

	switch {
	case ofImage:
		rec.FSType, rec.Journal = source.FSType, source.Journal
	case rec.Kind == volume.Image:
		rec.FSType, rec.Journal = spec.FSType, volume.JournalSize(spec.FSType, size)
	}
	if spec.Reserved() {
		rec.Footprint = rec.Length()
	}
	return nil
}

// Matches reports whether Shape could have given a record its kind for this request.
func Matches(rec *record.Record, spec volume.Spec) bool {
	copyOfImage := rec.Kind == volume.Image && !spec.Block && spec.Source != volume.Source{}
	return rec.Kind == spec.Kind() || copyOfImage
}

// IsPlain reports whether the data's directory holds the user's files themselves.
func IsPlain(rec *record.Record) bool { return rec.Kind == volume.Directory }

package backup

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
)

// A backup is described by its restic snapshot's tags, each KEY=VALUE, so that the store alone is enough to restore it.

// A backup has the lowest format whose readers restore it rightly.
const (
	plainFormat = 1
	// extrasFormat has a file of extras beside the data.
	extrasFormat = 2
)

// described is a backup with the fields that have another form in its tags.
type described struct {
	api.Backup
	format, members int
	taken           time.Time
}

// tags binds each key to its field, for writing and for reading.
func (d *described) tags() *flag.FlagSet {
	set := flag.NewFlagSet("tags", flag.ContinueOnError)
	for key, field := range map[string]*string{
		"namespace": &d.Claim.Namespace, "claim": &d.Claim.Name, "class": &d.Claim.Class, "name": &d.Name,
		"volume": &d.Volume, "snapshot": &d.Snapshot, "group": &d.Group, "kind": &d.Form, "fstype": &d.FSType, "torn": &d.Torn,
		"origin": &d.Origin,
	} {
		set.StringVar(field, key, *field, "")
	}
	for key, field := range map[string]*int64{
		"size": &d.Size, "journal": &d.Journal, "used": &d.Used, "files": &d.Files, "bytes": &d.Bytes, "extras": &d.Extras, "request": &d.Claim.Request,
	} {
		set.Int64Var(field, key, *field, "")
	}

	set.IntVar(&d.format, "format", d.format, "")
	set.IntVar(&d.members, "members", d.members, "")
	set.BoolVar(&d.Growing, "growing", d.Growing, "")
	set.TextVar(&d.taken, "taken", d.taken, "")
	set.Var(metadataTag{&d.Claim}, "metadata", "")
	return set
}

// Tags describes a backup. Restic takes a comma to end a tag, so values are escaped.
func Tags(b api.Backup) (tags []string) {
	d := described{Backup: b, format: plainFormat, members: int(b.Members), taken: b.Taken.UTC()}
	if b.Extras > 0 {
		d.format = extrasFormat
	}
	unset := new(described).tags()
	d.tags().VisitAll(func(tag *flag.Flag) {
		if value := tag.Value.String(); value != unset.Lookup(tag.Name).Value.String() {
			tags = append(tags, tag.Name+"="+url.PathEscape(value))
		}
	})
	return tags
}

// SnapshotTag selects the restic snapshots of one backup.
func SnapshotTag(snapshot string) string { return "snapshot=" + url.PathEscape(snapshot) }

// FromTags returns nil for a snapshot that localpath has not made.
func FromTags(snapshot restic.Snapshot) (*api.Backup, error) {
	var d described
	known := d.tags()
	for _, tag := range snapshot.Tags {
		key, escaped, isPair := strings.Cut(tag, "=")
		if !isPair || known.Lookup(key) == nil {
			continue
		}
		value, err := url.PathUnescape(escaped)
		if err == nil {
			err = known.Set(key, value)
		}
		if err != nil {
			return nil, fmt.Errorf("the tag %s of restic's snapshot %.8s cannot be read: %w", key, snapshot.ID, err)
		}
	}

	switch {
	case d.format == 0:
		return nil, nil
	case d.format > extrasFormat:
		return nil, fmt.Errorf("restic's snapshot %.8s has format %d, and this release reads up to %d: upgrade localpath", snapshot.ID, d.format, extrasFormat)
	}
	d.Members, d.Taken.Time, d.ID, d.Uploaded = int32(d.members), d.taken, snapshot.ID, snapshot.Summary.Uploaded
	return &d.Backup, nil
}

// IsWhole reports whether restic has read all that the local copy held. It also saves a snapshot of which it could not.
func IsWhole(b api.Backup, summary restic.Summary) bool {
	files := b.Files
	if b.Extras > 0 {
		files++
	}
	return summary.Files == files && summary.Bytes == b.Bytes+b.Extras
}

// metadata is the part of a claim that goes into one tag.
type metadata struct {
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
	Labels      map[string]string                   `json:"labels,omitempty"`
	Annotations map[string]string                   `json:"annotations,omitempty"`
	Source      *corev1.TypedLocalObjectReference   `json:"source,omitempty"`
}

type metadataTag struct{ claim *api.BackupClaim }

func (t metadataTag) String() string {
	text, _ := json.Marshal(metadata{t.claim.AccessModes, t.claim.Labels, t.claim.Annotations, t.claim.Source}) //nolint:errchkjson // It holds only strings.
	return string(text)
}

func (t metadataTag) Set(text string) error {
	var m metadata
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return fmt.Errorf("read the claim's metadata: %w", err)
	}
	t.claim.AccessModes, t.claim.Labels, t.claim.Annotations, t.claim.Source = m.AccessModes, m.Labels, m.Annotations, m.Source
	return nil
}

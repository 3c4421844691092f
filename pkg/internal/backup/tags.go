package backup

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
)

// A backup is described by its restic snapshot's tags, each KEY=VALUE, so that the store alone is enough to restore it.

// Formats 1 and 2 have a tag for each field. Format 3 has the whole description as JSON in one tag.
const latestFormat = 3

// Restic takes a comma to end a tag.
var escapeTag = strings.NewReplacer("%", "%25", ",", "%2C")

func tag(key, value string) string { return key + "=" + escapeTag.Replace(value) }

// Tags describes a backup. The tags beside the JSON are for restic's --tag to select by.
func Tags(b api.Backup) []string {
	b.Store = ""                      // Another cluster may know the store by another name.
	description, _ := json.Marshal(b) //nolint:errchkjson // None of its fields can fail.
	return []string{
		tag("format", strconv.Itoa(latestFormat)), tag("namespace", b.Claim.Namespace), tag("claim", b.Claim.Name),
		tag("name", b.Name), tag("volume", b.Volume), SnapshotTag(b.Snapshot), tag("localpath", string(description)),
	}
}

// CatalogueTags describes a backup's volume and claim, for a store's catalogue. Format 1 holds all of that.
func CatalogueTags(b api.Backup) []string {
	return []string{"format=1", tag("namespace", b.Claim.Namespace), tag("claim", b.Claim.Name), tag("volume", b.Volume)}
}

// SnapshotTag selects the restic snapshots of one backup, of any format.
func SnapshotTag(snapshot string) string { return "snapshot=" + url.PathEscape(snapshot) }

// FromTags returns nil for a snapshot that localpath has not made.
func FromTags(snapshot restic.Snapshot) (*api.Backup, error) {
	var b api.Backup
	var format int
	fields := map[string]any{
		"format": &format, "localpath": &b,
		"namespace": &b.Claim.Namespace, "claim": &b.Claim.Name, "name": &b.Name, "volume": &b.Volume, "snapshot": &b.Snapshot,

		// Only formats 1 and 2 have these.
		"class": &b.Claim.Class, "request": &b.Claim.Request, "metadata": &b.Claim, "origin": &b.Origin,
		"group": &b.Group, "members": &b.Members, "taken": &b.Taken.Time, "torn": &b.Torn,
		"kind": &b.Form, "size": &b.Size, "fstype": &b.FSType, "journal": &b.Journal, "growing": &b.Growing,
		"used": &b.Used, "files": &b.Files, "bytes": &b.Bytes, "extras": &b.Extras,
	}

	for _, pair := range snapshot.Tags {
		key, value, isPair := strings.Cut(pair, "=")
		if !isPair || fields[key] == nil {
			continue
		}
		if err := readTag(value, fields[key]); err != nil {
			return nil, fmt.Errorf("the tag %s of restic's snapshot %.8s cannot be read: %w", key, snapshot.ID, err)
		}
	}

	switch {
	case format == 0:
		return nil, nil
	case format > latestFormat:
		return nil, fmt.Errorf("restic's snapshot %.8s has format %d, and this release reads up to %d: upgrade localpath", snapshot.ID, format, latestFormat)
	}
	b.ID, b.Uploaded = snapshot.ID, snapshot.Summary.Uploaded
	return &b, nil
}

func readTag(escaped string, field any) error {
	value, err := url.PathUnescape(escaped)
	if err != nil {
		return err
	}

	switch field := field.(type) {
	case *string:
		*field = value
		return nil
	case *time.Time:
		return field.UnmarshalText([]byte(value))
	}
	return json.Unmarshal([]byte(value), field)
}

// IsWhole reports whether restic has read all that the local copy held. It also saves a snapshot of which it could not.
func IsWhole(b api.Backup, summary restic.Summary) bool {
	files := b.Files
	if b.Extras > 0 {
		files++
	}
	return summary.Files == files && summary.Bytes == b.Bytes+b.Extras
}

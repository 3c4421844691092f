package extras

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// entry is one line of the file. Names are bytes, since JSON would change those that are not UTF-8.
type entry struct {
	Path []byte `json:"path"`
	// SameAs is the path of an earlier entry, of which this is another name. Nothing else is set then.
	SameAs []byte `json:"sameAs,omitempty"`
	// Specimen marks an entry that is only to be tried on the destination. Its path is for messages.
	Specimen bool `json:"specimen,omitempty"`

	Mode uint32 `json:"mode,omitempty"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	// Accessed and Modified are seconds and nanoseconds.
	Accessed [2]int64   `json:"accessed,omitzero"`
	Modified [2]int64   `json:"modified,omitzero"`
	Flags    tree.Flags `json:"flags,omitempty"`
	Xattrs   []xattr    `json:"xattrs,omitempty"`
	Target   []byte     `json:"target,omitempty"`
	Device   uint64     `json:"device,omitempty"`
	Links    uint64     `json:"links,omitempty"`
	Size     int64      `json:"size,omitempty"`
	// Holes is how much of Size took no room.
	Holes int64 `json:"holes,omitempty"`
}

type xattr struct {
	Name  []byte `json:"name"`
	Value []byte `json:"value"`
}

func entryOf(path string, from mirror.Entry) entry {
	e := entry{
		Path: []byte(path), Mode: from.Mode, UID: from.UID, GID: from.GID, Flags: from.Flags,
		Accessed: [2]int64{from.Accessed.Sec, from.Accessed.Nsec}, Modified: [2]int64{from.Modified.Sec, from.Modified.Nsec},
		Target: []byte(from.Target), Device: from.Device,
	}
	for _, attribute := range from.Extended {
		if attribute.Name != mirror.SELinuxLabel {
			e.Xattrs = append(e.Xattrs, xattr{Name: []byte(attribute.Name), Value: attribute.Value})
		}
	}
	return e
}

func (e entry) mirrored() mirror.Entry {
	to := mirror.Entry{Name: string(e.Path), Target: string(e.Target), Device: e.Device}
	to.Attributes = mirror.Attributes{
		Mode: e.Mode, UID: e.UID, GID: e.GID, Flags: e.Flags,
		Accessed: unix.Timespec{Sec: e.Accessed[0], Nsec: e.Accessed[1]}, Modified: unix.Timespec{Sec: e.Modified[0], Nsec: e.Modified[1]},
	}
	for _, attribute := range e.Xattrs {
		to.Extended = append(to.Extended, mirror.Xattr{Name: string(attribute.Name), Value: attribute.Value})
	}
	return to
}

func isSpecial(mode uint32) bool {
	return mode&unix.S_IFMT != unix.S_IFREG && mode&unix.S_IFMT != unix.S_IFDIR
}

func eachEntry(file string, visit func(entry) error) error {
	compressed, err := os.Open(file)
	if err != nil {
		return err
	}
	defer compressed.Close()
	text, err := gzip.NewReader(compressed)
	if err != nil {
		return fmt.Errorf("read %s: %w", FileName, err)
	}

	lines := json.NewDecoder(text)
	for {
		var e entry
		err := lines.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", FileName, err)
		}
		if err := visit(e); err != nil {
			return fmt.Errorf("restore %q: %w", shown(string(e.Path)), err)
		}
	}
}

func shown(path string) string {
	const longest = 300
	return volume.Shorten(path, longest)
}

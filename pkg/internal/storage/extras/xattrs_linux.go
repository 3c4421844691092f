package extras

import (
	"archive/tar"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// CheckXattrsKept is for a backup with no extras, which may be of format 1 and so hold extended attributes that nothing
// lists. Restic drops those where the filesystem has none. Only then is the backup read, as a tar, to see if it has any.
func CheckXattrsKept(dir string, dumpTar func(to io.Writer) error) error {
	var lacked []string
	for prefix, sample := range xattrSamples() {
		specimen := mirror.Specimen{}
		specimen.Mode, specimen.UID, specimen.GID = unix.S_IFREG, uint32(os.Getuid()), uint32(os.Getgid())
		specimen.Extended = []mirror.Xattr{sample}
		err := mirror.Try(dir, []mirror.Specimen{specimen})
		if errors.Is(err, volume.ErrUnsupported) {
			lacked = append(lacked, prefix)
		} else if err != nil {
			return err
		}
	}
	if len(lacked) == 0 {
		return nil
	}

	from, to := io.Pipe()
	var dump sync.WaitGroup
	dump.Go(func() { to.CloseWithError(dumpTar(to)) })
	defer dump.Wait()
	defer from.Close()
	return findXattr(tar.NewReader(from), lacked)
}

// xattrSamples has an attribute of each family, by the prefix that the family has in restic's tars.
func xattrSamples() map[string]mirror.Xattr {
	const aclVersion, owner, group, others = 2, 0x01, 0x04, 0x20
	acl := binary.LittleEndian.AppendUint32(nil, aclVersion)
	for _, tag := range []uint64{owner, group, others} {
		acl = binary.LittleEndian.AppendUint64(acl, tag)
	}
	return map[string]mirror.Xattr{
		"SCHILY.xattr.user.":     {Name: "user.localpath", Value: []byte{1}},
		"SCHILY.xattr.trusted.":  {Name: "trusted.localpath", Value: []byte{1}},
		"SCHILY.xattr.security.": {Name: "security.localpath", Value: []byte{1}},
		"SCHILY.acl.":            {Name: "system.posix_acl_access", Value: acl},
	}
}

func findXattr(archive *tar.Reader, prefixes []string) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for key := range header.PAXRecords {
			hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
			if slices.ContainsFunc(prefixes, hasPrefix) && !strings.HasSuffix(key, mirror.SELinuxLabel) {
				return volume.Errorf(volume.ErrUnsupported, "the destination's filesystem cannot keep %q, which has the %s: "+
					"choose a pool that has extended attributes and ACLs", shown(header.Name), strings.TrimPrefix(key, "SCHILY."))
			}
		}
	}
}

package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// StoreTaskCRD is installed by every release that makes backups.
const StoreTaskCRD = "localpathstoretasks.localpath.io"

// backupAnnotation describes a backup once it is in its store. It is on the content, and for show on the VolumeSnapshot.
const backupAnnotation = "localpath.io/backup"

// BackupHandle is the CSI handle of a backup. It is all that is needed to find it, and names no node.
type BackupHandle struct{ Store, Volume, Snapshot string }

var backupHandleForm = regexp.MustCompile(`^backup/([a-z0-9][-a-z0-9.]*)/([A-Za-z0-9][-\w.]{0,127})/([A-Za-z0-9][-\w.]{0,127})$`)

// ParseBackupHandle reports false for the handle of a local snapshot.
func ParseBackupHandle(text string) (BackupHandle, bool) {
	parts := backupHandleForm.FindStringSubmatch(text)
	if parts == nil {
		return BackupHandle{}, false
	}
	return BackupHandle{Store: parts[1], Volume: parts[2], Snapshot: parts[3]}, true
}

func (h BackupHandle) String() string {
	return strings.Join([]string{"backup", h.Store, h.Volume, h.Snapshot}, "/")
}

// BackupHandleOf returns a backup's handle.
func BackupHandleOf(b *api.Backup) BackupHandle {
	return BackupHandle{Store: b.Store, Volume: b.Volume, Snapshot: b.Snapshot}
}

// BackupHandleFor returns the handle of the backup that a local copy is for.
func BackupHandleFor(object *api.LocalPathSnapshot) BackupHandle {
	return BackupHandle{Store: object.Spec.Backup.Store, Volume: RepositoryOf(object.Spec.SourceVolume), Snapshot: object.Spec.Handle}
}

// RepositoryOf returns the name of a volume's repository.
func RepositoryOf(volumeHandle string) string { return string(volume.IDFor(volumeHandle)) }

// GivenHandle returns the handle that a content names, or "".
func GivenHandle(content *snapshotv1.VolumeSnapshotContent) string {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	return ptr.Deref(cmp.Or(content.Spec.Source.SnapshotHandle, status.SnapshotHandle), "")
}

// LocalHandle returns the handle of a backup's local copy, and any other handle as it is.
func LocalHandle(handle string) string {
	if parsed, isBackup := ParseBackupHandle(handle); isBackup {
		return parsed.Snapshot
	}
	return handle
}

// BackupIn returns the backup that a content stands for, or nil if that is none or is not in its store yet.
// Only an admin can write a content, so this can be trusted.
func BackupIn(content *snapshotv1.VolumeSnapshotContent) *api.Backup {
	if content == nil || !volume.IsDriver(content.Spec.Driver) {
		return nil
	}
	b := BackupShownOn(content)
	if b == nil || BackupHandleOf(b).String() != GivenHandle(content) {
		return nil
	}
	return b
}

// BackupShownOn reads an object's annotation. On a VolumeSnapshot anyone may have written that, so it is only for show.
func BackupShownOn(object client.Object) *api.Backup {
	var b api.Backup
	if json.Unmarshal([]byte(object.GetAnnotations()[backupAnnotation]), &b) != nil {
		return nil
	}
	return &b
}

// NoteBackup writes that annotation.
func NoteBackup(meta *metav1.ObjectMeta, b *api.Backup) {
	text, _ := json.Marshal(b) //nolint:errchkjson // None of its fields can fail.
	metav1.SetMetaDataAnnotation(meta, backupAnnotation, string(text))
}

// CheckBackups returns an error that says what to do, if a node can neither write nor read backups.
func CheckBackups(node *api.LocalPathNode) error {
	if len(Lacks(node, api.FeatureBackup)) == 0 {
		return nil
	}
	if node.Status.OS == "windows" {
		return fmt.Errorf("node %s runs Windows, and only Linux nodes write and read backups", node.Spec.NodeName)
	}
	return fmt.Errorf("the driver on node %s is too old for backups, or has no restic: apply this release's manifests and image", node.Spec.NodeName)
}

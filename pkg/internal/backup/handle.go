package backup

import (
	"encoding/json"
	"regexp"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// backupAnnotation describes a backup once it is in its store. It is on the content, and for show on the VolumeSnapshot.
const backupAnnotation = "localpath.io/backup"

// Handle is the CSI handle of a backup. It is all that is needed to find it, and names no node.
type Handle struct{ Store, Volume, Snapshot string }

var backupHandleForm = regexp.MustCompile(`^backup/([a-z0-9][-a-z0-9.]*)/([A-Za-z0-9][-\w.]{0,127})/([A-Za-z0-9][-\w.]{0,127})$`)

// ParseHandle reports false for the handle of a local snapshot.
func ParseHandle(text string) (Handle, bool) {
	parts := backupHandleForm.FindStringSubmatch(text)
	if parts == nil {
		return Handle{}, false
	}
	return Handle{Store: parts[1], Volume: parts[2], Snapshot: parts[3]}, true
}

func (h Handle) String() string {
	return strings.Join([]string{"backup", h.Store, h.Volume, h.Snapshot}, "/")
}

// HandleOf returns a backup's handle.
func HandleOf(b *api.Backup) Handle {
	return Handle{Store: b.Store, Volume: b.Volume, Snapshot: b.Snapshot}
}

// HandleFor returns the handle of the backup that a local copy is for.
func HandleFor(object *api.LocalPathSnapshot) Handle {
	return Handle{Store: object.Spec.Backup.Store, Volume: RepositoryOf(object.Spec.SourceVolume), Snapshot: object.Spec.Handle}
}

// RepositoryOf returns the name of a volume's repository.
func RepositoryOf(volumeHandle string) string { return string(volume.IDFor(volumeHandle)) }

// LocalHandle returns the handle of a backup's local copy, and any other handle as it is.
func LocalHandle(handle string) string {
	if parsed, isBackup := ParseHandle(handle); isBackup {
		return parsed.Snapshot
	}
	return handle
}

// In returns the backup that a content stands for, or nil if that is none or is not in its store yet.
// Only an admin can write a content, so this can be trusted.
func In(content *snapshotv1.VolumeSnapshotContent) *api.Backup {
	if content == nil || !volume.IsDriver(content.Spec.Driver) {
		return nil
	}
	b := ShownOn(content)
	if b == nil || HandleOf(b).String() != kube.GivenHandle(content) {
		return nil
	}
	return b
}

// ShownOn reads an object's annotation. On a VolumeSnapshot anyone may have written that, so it is only for show.
func ShownOn(object client.Object) *api.Backup {
	var b api.Backup
	if json.Unmarshal([]byte(object.GetAnnotations()[backupAnnotation]), &b) != nil {
		return nil
	}
	return &b
}

// Note writes that annotation.
func Note(meta *metav1.ObjectMeta, b *api.Backup) {
	text, _ := json.Marshal(b) //nolint:errchkjson // None of its fields can fail.
	metav1.SetMetaDataAnnotation(meta, backupAnnotation, string(text))
}

// HandleLabel is on each content of ours that is ready. The API server cannot select by handle, and can by this.
const HandleLabel = "localpath.io/handle"

// LabelFor returns that label's value for a snapshot's or a backup's handle.
func LabelFor(handle string) string { return kube.Digest(LocalHandle(handle)) }

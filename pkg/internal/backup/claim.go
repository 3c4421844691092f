package backup

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Annotations that describe one binding of a claim, or a whole manifest.
var passingAnnotation = regexp.MustCompile(`^([^/]*\.)?(kubernetes|k8s)\.io/|^localpath\.io/(atomic|rebound|restore)$`)

// longestAnnotation keeps a claim's description small.
const longestAnnotation = 1024

// ImportInfix is in the name of each VolumeSnapshot that localpath restore makes.
const ImportInfix = "restored-"

// ClaimOf returns what is kept of a claim, to make it again.
func ClaimOf(claim *corev1.PersistentVolumeClaim) api.BackupClaim {
	annotations := maps.Clone(claim.Annotations)
	maps.DeleteFunc(annotations, func(key, value string) bool {
		return passingAnnotation.MatchString(key) || (len(value) > longestAnnotation && !strings.HasPrefix(key, "localpath.io/"))
	})
	kept := api.BackupClaim{
		Namespace: claim.Namespace, Name: claim.Name, Class: volumehelpers.GetPersistentVolumeClaimClass(claim),
		AccessModes: claim.Spec.AccessModes, Labels: claim.Labels, Annotations: annotations,
		Request: claim.Spec.Resources.Requests.Storage().Value(),
	}
	// An import is no part of the claim's own manifest.
	if source := claim.Spec.DataSource; source != nil && !strings.Contains(source.Name, "-"+ImportInfix) {
		kept.Source = source
	}
	return kept
}

// NewClaim makes a claim that its original manifest can be applied to again.
func NewClaim(kept api.BackupClaim, block bool) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: kept.Namespace, Name: kept.Name, Labels: kept.Labels, Annotations: maps.Clone(kept.Annotations)},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &kept.Class, AccessModes: kept.AccessModes, DataSource: kept.Source,
			VolumeMode: new(corev1.PersistentVolumeMode(volume.ModeName(block))),
			Resources:  corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: kube.Quantity(kept.Request)}},
		},
	}
}

// ManifestAnnotation keeps, on a PV, what is needed to make its claim again once that is gone.
const ManifestAnnotation = "localpath.io/claim"

// Manifest is that annotation's content.
type Manifest struct {
	api.BackupClaim

	// Policy has the PV's annotations for keepDeleted and nodeLoss, which may differ from its class.
	Policy map[string]string `json:"policy,omitempty"`
}

// NoteManifest writes that annotation.
func NoteManifest(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	policy, _ := volume.PolicyOf(pv.Annotations)
	text, _ := json.Marshal(Manifest{BackupClaim: ClaimOf(claim), Policy: policy.Annotations()}) //nolint:errchkjson // None of its fields can fail.
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, ManifestAnnotation, string(text))
}

// ParseManifest reads that annotation's text. It reports false if there is none.
func ParseManifest(text string) (kept Manifest, found bool) {
	err := json.Unmarshal([]byte(text), &kept)
	return kept, err == nil
}

// SizeToRestore returns a size for a new volume that holds a backup. Nothing need have held its source to its size.
func SizeToRestore(b *api.Backup, kind volume.Kind) int64 {
	size := b.Size
	if b.Used > size && b.Form == string(volume.Directory) {
		size = volume.RoundUp(b.Used+b.Used/4, volume.MiB)
	}
	if kind == volume.Image && b.Form == string(volume.Directory) {
		// An image has an inode for each 16 KiB, and directories and links take inodes too.
		size = max(size, volume.RoundUp(b.Files*32*volume.KiB, volume.MiB))
	}
	return size
}

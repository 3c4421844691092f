package v1

// Feature names something that not every release of a node can do.
type Feature string

const (
	// FeatureKeepVolumes is accepting a pool's new filesystem with its volumes kept.
	FeatureKeepVolumes Feature = "KeepVolumes"
	// FeatureKeepOwnership is serving volumes under the second driver name, to which kubelet applies no fsGroup.
	FeatureKeepOwnership Feature = "KeepOwnership"
	// FeatureForgetPool is forgetting an empty pool that is no longer configured.
	FeatureForgetPool Feature = "ForgetPool"
	// FeatureGroups is taking several snapshots at one instant.
	FeatureGroups Feature = "Groups"
	// FeatureRollback is rolling volumes back to their snapshots.
	FeatureRollback Feature = "Rollback"
	// FeatureTransfer is sending and receiving data, and closing pools. A node whose transfers are off does not list it.
	FeatureTransfer Feature = "Transfer"
	// FeatureBackup is writing and reading backups, and doing LocalPathStoreTasks. It needs restic, and this release's manifests.
	FeatureBackup Feature = "Backup"
	// FeaturePurge is removing a deleted volume before its time.
	FeaturePurge Feature = "Purge"
	// FeatureExtras is restoring what a backup carries beside restic's files.
	FeatureExtras Feature = "Extras"
)

// Requirements are what a request needs of its node.
type Requirements struct {
	// +optional
	// +listType=set
	Features []Feature `json:"features,omitempty"`
}

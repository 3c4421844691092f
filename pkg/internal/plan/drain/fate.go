// Package drain says whether a drained node is to go or to stay, and what of its data must leave first. It is pure.
package drain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Label is an admin's word on a Node.
const Label = "localpath.io/on-drain"

// Choice is what becomes of a drained node's data.
type Choice string

// Auto is only for a cluster's setting.
const (
	Auto Choice = "auto"
	Move Choice = "move"
	Stay Choice = "stay"
)

func (c *Choice) String() string { return string(*c) }

// Type names a flag's values.
func (*Choice) Type() string { return "auto|move|stay" }

// Set parses a flag.
func (c *Choice) Set(text string) error {
	if !slices.Contains([]Choice{Auto, Move, Stay}, Choice(text)) {
		return fmt.Errorf("%q is none of auto, move and stay", text)
	}
	*c = Choice(text)
	return nil
}

// Platform is a kind of node pool, which replaces its machines.
type Platform struct {
	Name string
	// Limit is how long it lets a drain take, or 0 if it has none by default. AfterLimit says what it does then.
	Limit      time.Duration
	AfterLimit string
	// mark is a label or an annotation of its Nodes.
	mark string
}

var platforms = []Platform{
	{Name: "Karpenter", mark: "karpenter.sh/nodepool"},
	{Name: "EKS", mark: "eks.amazonaws.com/nodegroup", Limit: 15 * time.Minute, AfterLimit: "fails the upgrade"},
	{Name: "GKE", mark: "cloud.google.com/gke-nodepool", Limit: time.Hour, AfterLimit: "deletes the machine"},
	{Name: "AKS", mark: "kubernetes.azure.com/agentpool", Limit: 30 * time.Minute, AfterLimit: "fails the upgrade"},
	{Name: "Cluster API", mark: "cluster.x-k8s.io/machine"},
}

// PlatformOf reports whether a node pool manages a Node.
func PlatformOf(node *corev1.Node) (Platform, bool) {
	for _, platform := range platforms {
		if node.Labels[platform.mark] != "" || node.Annotations[platform.mark] != "" {
			return platform, true
		}
	}
	return Platform{}, false
}

// These are the taints of cluster-autoscaler, of Karpenter, and of Karpenter before 1.0.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}

const kuredAnnotation = "weave.works/kured-reboot-in-progress"

// UpgradeLabel is on the pod with which system-upgrade-controller drains and upgrades a node.
const UpgradeLabel = "upgrade.cattle.io/plan"

// IsBeingRemoved reports whether an autoscaler, or whoever has deleted the Node, is about to take the machine away.
func IsBeingRemoved(node *corev1.Node) bool {
	isRemoval := func(taint corev1.Taint) bool { return slices.Contains(removalTaints, taint.Key) }
	return node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, isRemoval)
}

// IsCordoned reports whether an eviction from a Node, which may be nil, is part of a drain.
func IsCordoned(node *corev1.Node) bool {
	return node != nil && (node.Spec.Unschedulable || IsBeingRemoved(node))
}

// Fate is what a drain means for a node.
type Fate struct {
	Goes bool
	// Why completes "since".
	Why string
}

// FateOf takes the cluster's setting, and whether the node has a pod with the UpgradeLabel.
func FateOf(node *corev1.Node, setting Choice, isBeingUpgraded bool) Fate {
	label, isLabelled := node.Labels[Label]
	platform, isManaged := PlatformOf(node)
	switch {
	// Any other value counts as move, which loses nothing.
	case isLabelled:
		return Fate{Goes: Choice(label) != Stay, Why: fmt.Sprintf("it has the label %s=%s", Label, label)}
	case setting == Move || setting == Stay:
		return Fate{Goes: setting == Move, Why: "the chart's controller.onDrain is " + string(setting)}
	case IsBeingRemoved(node):
		return Fate{Goes: true, Why: "it is being deleted"}
	case node.Annotations[kuredAnnotation] != "" || isBeingUpgraded:
		return Fate{Why: "it is being rebooted or upgraded in place"}
	case isManaged:
		return Fate{Goes: true, Why: "a node pool of " + platform.Name + " manages it"}
	}
	return Fate{Why: "nothing says that it is to be deleted"}
}

// CanBeRebuilt reports whether all of a volume's PVs say that it may start empty elsewhere. Data with no PV may not.
func CanBeRebuilt(pvs ...*corev1.PersistentVolume) bool {
	return len(pvs) > 0 && !slices.ContainsFunc(pvs, func(pv *corev1.PersistentVolume) bool {
		// Annotations that cannot be read give the default, which is to keep.
		policy, _ := volume.PolicyOf(pv.Annotations)
		return policy.NodeLoss != volume.NodeLossRecreate
	})
}

package drain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestANodeGoesOnlyIfSomethingSaysSo(t *testing.T) {
	type marks = map[string]string
	eks, rebooting := marks{"eks.amazonaws.com/nodegroup": "a"}, marks{kuredAnnotation: "now"}
	for name, c := range map[string]struct {
		labels, annotations   marks
		taint                 string
		setting               Choice
		isDeleted, isUpgraded bool
		goes                  bool
	}{
		"one k3s box":                 {},
		"a rack under kured":          {annotations: rebooting},
		"EKS":                         {labels: eks, goes: true},
		"GKE":                         {labels: marks{"cloud.google.com/gke-nodepool": "a"}, goes: true},
		"AKS":                         {labels: marks{"kubernetes.azure.com/agentpool": "a"}, goes: true},
		"Karpenter":                   {labels: marks{"karpenter.sh/nodepool": "a"}, goes: true},
		"Cluster API":                 {annotations: marks{"cluster.x-k8s.io/machine": "a"}, goes: true},
		"a pool's node that reboots":  {labels: eks, annotations: rebooting},
		"an upgrade in place":         {labels: eks, isUpgraded: true},
		"a scale-down in a reboot":    {annotations: rebooting, taint: "ToBeDeletedByClusterAutoscaler", goes: true},
		"Karpenter's taint":           {taint: "karpenter.sh/disrupted", goes: true},
		"the mere thought of it":      {taint: "DeletionCandidateOfClusterAutoscaler"},
		"a deleted Node":              {isDeleted: true, goes: true},
		"the label against a taint":   {labels: marks{Label: "stay"}, taint: "karpenter.sh/disrupted"},
		"the label against a setting": {labels: marks{Label: "move"}, setting: Stay, goes: true},
		"a mistyped label":            {labels: marks{Label: "Stay "}, goes: true},
		"the setting against a pool":  {labels: eks, setting: Stay},
		"the setting alone":           {setting: Move, goes: true},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: c.labels, Annotations: c.annotations}}
		node.Spec.Taints = []corev1.Taint{{Key: c.taint}}
		if c.isDeleted {
			node.DeletionTimestamp = new(metav1.Now())
		}
		assert.Equal(t, c.goes, FateOf(node, c.setting, c.isUpgraded).Goes, name)
	}
}

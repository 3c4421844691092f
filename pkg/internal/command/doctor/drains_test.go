package doctor_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
)

func TestDataThatCannotLeaveInItsPlatformsTimeIsNamed(t *testing.T) {
	holding := func(size, label string) func(*world) {
		return func(w *world) {
			w.Nodes[0].Labels[label] = "pool"
			w.LocalVolumes[0].Status.Size, w.LocalVolumes[0].Status.Used = resource.MustParse("1Ti"), resource.MustParse(size)
		}
	}
	const eks, gke = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"
	play(t, []scenario{
		{"little data", "node/n1", holding("50Gi", eks), nil},
		{"a platform that waits longer", "node/n1", holding("200Gi", gke), nil},
		{"too much for EKS", "node/n1", holding("200Gi", eks), []string{"need 34m.* EKS fails the upgrade after 15m.* => .*localpath evacuate n1"}},
		{"too much for GKE", "node/n1", holding("400Gi", gke), []string{"GKE deletes the machine after 1h"}},
	})
}

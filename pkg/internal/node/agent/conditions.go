package agent

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// A condition follows from the rest of its status alone, so it never costs a write of its own.

func setDataReady(conditions *[]metav1.Condition, status api.DataStatus) {
	if status.Phase == "" {
		return
	}

	isUsable := status.Phase == api.PhaseReady && status.Reason != api.ReasonStopped
	reason := cmp.Or(string(status.Reason), string(status.Phase))
	kube.SetReady(conditions, isUsable, reason, status.Message)
}

func setNodeReady(status *api.NodeStatus) {
	if len(status.Pools) == 0 {
		kube.SetReady(&status.Conditions, false, "NoPools", "the node has no pool: give it one in the configuration")
		return
	}

	for _, pool := range status.Pools {
		if pool.Condition != api.PoolOnline {
			kube.SetReady(&status.Conditions, false, string(pool.Condition), pool.Offline)
			return
		}
	}
	kube.SetReady(&status.Conditions, true, string(api.PoolOnline), "")
}

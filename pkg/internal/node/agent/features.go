package agent

import (
	"errors"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// features returns what this node can do beyond what the first release could.
func (a *Agent) features() []api.Feature {
	features := []api.Feature{
		api.FeatureForgetPool, api.FeatureGroups, api.FeatureKeepOwnership, api.FeatureKeepVolumes, api.FeaturePurge, api.FeatureRollback,
	}
	if a.Transfers.Address != "" {
		features = append(features, api.FeatureTransfer)
	}
	if a.hasRestic {
		features = append(features, api.FeatureBackup, api.FeatureExtras)
	}
	return features
}

var errTooOld = errors.New("node too old")

// checkRequirements refuses a request that this release would only half carry out.
func (a *Agent) checkRequirements(requires *api.Requirements) error {
	if requires == nil {
		return nil
	}

	lacking := slices.DeleteFunc(slices.Clone(requires.Features), func(f api.Feature) bool {
		return slices.Contains(a.features(), f)
	})
	if len(lacking) == 0 {
		return nil
	}
	return volume.Errorf(errTooOld, "the driver on node %s is too old, as it lacks the features %v: "+
		"upgrade daemonset/localpath-node there", a.NodeName, lacking)
}

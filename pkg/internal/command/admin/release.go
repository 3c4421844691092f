package admin

import (
	"cmp"
	"context"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/release"
)

// Release has the controller give up lost volumes. Only a dry run lists the stores itself.
func (a Admin) Release(ctx context.Context, spec api.ReleaseSpec, listStore release.StoreLister) error {
	if a.DryRun {
		return a.Until(ctx, func() error {
			claims, err := release.Release{Client: a.Client, Spec: spec, ListStore: listStore, DryRun: true}.Plan(ctx)
			a.showReleased(claims)
			if err == nil && len(claims) == 0 {
				a.Say("There is no claim to replace.")
			}
			return cmp.Or(err, release.Failure(claims))
		})
	}

	if spec.Claim.Name == "" {
		if _, err := inventory.DisksNamed(ctx, a, spec.Node); err != nil {
			return err
		}
	}
	request := &api.LocalPathRelease{Spec: spec}
	request.Name = cmp.Or(spec.Node, kube.NameWithSuffix(spec.Claim.Namespace+"."+spec.Claim.Name, "claim"))
	isSame := func(earlier *api.LocalPathRelease) bool { return earlier.Spec == spec }
	if err := Submit(ctx, a, request, isSame); err != nil {
		return err
	}

	shown := 0
	return Follow(ctx, a, request, func() {
		a.showReleased(request.Status.Claims[shown:])
		shown = len(request.Status.Claims)
	})
}

func (a Admin) showReleased(claims []api.ReleasedClaim) {
	for _, claim := range claims {
		if claim.Phase == api.WorkRunning || claim.Phase == api.WorkDone {
			a.Say("%s: %s", claim.PV, claim.Message)
		}
	}
}

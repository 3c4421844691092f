// Package release works out which claims a LocalPathRelease gives up, and what each new one starts from. The command
// line uses it for a dry run, and the controller for the work. Package heal replaces the claims.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
)

// Release is one request. Its client must read from the server.
type Release struct {
	client.Client

	Spec      api.ReleaseSpec
	ListStore StoreLister
	// DryRun keeps Plan from recording the backups that it finds in the stores.
	DryRun bool
}

// Plan says what becomes of each claim: it is Running, or Refused. After heal.ErrWaiting, plan again.
func (r Release) Plan(ctx context.Context) (claims []api.ReleasedClaim, err error) {
	disks, err := r.disksOfNode(ctx)
	if err != nil {
		return nil, err
	}
	healer, err := r.check(ctx, disks)
	if err != nil {
		return nil, err
	}
	asked, err := r.asked(ctx, healer)
	if err != nil {
		return nil, err
	}

	isNodeGone := len(goneIDs(disks)) > 0
	searched := map[string]error{}
	for i := range asked {
		pv, ref := &asked[i], asked[i].Spec.ClaimRef
		if slices.ContainsFunc(claims, func(claim api.ReleasedClaim) bool { return claim.PV == pv.Name }) {
			continue
		}
		if isBegun(pv) {
			message := fmt.Sprintf("claim %s/%s is being replaced already", ref.Namespace, ref.Name)
			claims = append(claims, api.ReleasedClaim{PV: pv.Name, Phase: api.WorkRunning, Message: message})
			continue
		}

		plan, err := healer.Plan(ctx, pv)
		// A rebuilt cluster knows of no backups, though its stores have them.
		if !r.Spec.Empty && (errors.Is(err, heal.ErrNoBackup) || (err == nil && plan.StartsEmpty())) {
			if _, isDone := searched[ref.Namespace]; !isDone {
				searched[ref.Namespace] = r.recallBackups(ctx, &healer, ref.Namespace)
			}
			plan, err = healer.Plan(ctx, pv)
			err = cmp.Or(searched[ref.Namespace], err)
		}
		err = cmp.Or(r.checkNoReplicaIsLeft(ctx, pv), err)

		// Only a store is waited for. A claim whose fellow has no PV must not hold up all the others.
		lacksPV := errors.Is(err, heal.ErrWaiting) && searched[ref.Namespace] == nil
		switch {
		case IsFinal(err) || lacksPV:
			claims = append(claims, api.ReleasedClaim{PV: pv.Name, Phase: api.WorkRefused, Message: err.Error()})
		case err != nil:
			return nil, err
		default:
			for _, member := range plan.Members {
				claims = append(claims, claimOf(member, isNodeGone))
			}
		}
	}
	return claims, nil
}

// IsFinal reports whether an error of Plan or Step is one that trying again will not mend.
func IsFinal(err error) bool { return kube.IsRefusal(err) || errors.Is(err, heal.ErrNoBackup) }

func isBegun(pv *corev1.PersistentVolume) bool { return pv.Labels[heal.SetLabel] != "" }

func claimOf(m heal.Member, isNodeGone bool) api.ReleasedClaim {
	successor := "an empty one"
	if m.Backup != nil {
		successor = fmt.Sprintf("one that is restored from its backup of %s", m.Backup.Taken.UTC().Format(time.RFC3339))
	}
	if m.Backup != nil && m.Backup.Torn != "" {
		successor += " (which is TORN, so a database may not recover from it)"
	}
	ref := m.PV.Spec.ClaimRef
	return api.ReleasedClaim{
		PV: m.PV.Name, FromBackup: m.Backup != nil, NodeGone: isNodeGone, Phase: api.WorkRunning,
		Message: fmt.Sprintf("claim %s/%s is replaced with %s, and its pods are restarted", ref.Namespace, ref.Name, successor),
	}
}

// Step takes a planned claim one step on. It returns nil when nothing is left to do but to fill the new claim.
func (r Release) Step(ctx context.Context, claim api.ReleasedClaim) error {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, r, "", claim.PV)
	if pv == nil {
		return err
	}
	if isBegun(pv) || pv.Status.Phase != corev1.VolumeBound {
		return r.healer(never, never).Step(ctx, pv.Name)
	}

	// A claim may wait for hours for its turn. Its node may have come back meanwhile, or its backup have gone.
	disks, err := r.disksOfNode(ctx)
	if err != nil {
		return err
	}
	if claim.NodeGone && len(goneIDs(disks)) == 0 {
		return kube.Refuse("node %s has come back, so claim %s is left as it is", r.Spec.Node, pv.Spec.ClaimRef.Name)
	}
	healer, err := r.check(ctx, disks)
	if err != nil {
		return err
	}
	plan, err := healer.Plan(ctx, pv)
	if err != nil {
		return err
	}
	startsEmpty := slices.ContainsFunc(plan.Members, func(m heal.Member) bool { return m.PV.Name == pv.Name && m.Backup == nil })
	if claim.FromBackup && startsEmpty {
		return kube.Refuse("the backup of claim %s has gone since the release was planned: run localpath release again", pv.Spec.ClaimRef.Name)
	}
	return healer.Step(ctx, pv.Name)
}

// Failure joins the reasons why claims have not been replaced. It is nil if there are none.
func Failure(claims []api.ReleasedClaim) (err error) {
	for _, claim := range claims {
		if claim.Phase == api.WorkRefused || claim.Phase == api.WorkFailed {
			err = errors.Join(err, errors.New(claim.Message))
		}
	}
	return err
}

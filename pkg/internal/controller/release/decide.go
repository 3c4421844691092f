package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	plan "github.com/localpath-csi/localpath/pkg/internal/plan/release"
)

// patience bounds a whole release. A replica waits for the one before it to be restored, which may take hours.
const patience = 24 * time.Hour

// facts are what one pass over a release has found.
type facts struct {
	age time.Duration
	// planErr is why there is no plan yet.
	planErr error
	claims  []api.ReleasedClaim
	// stepErrs has, by PV, what the step of each running claim has returned.
	stepErrs map[string]error
}

type verdict struct {
	phase   api.WorkPhase
	message string
	claims  []api.ReleasedClaim
}

// decide lets all claims go on together, since one may have to wait for another of its pod or its StatefulSet.
func decide(f facts) verdict {
	claims, pending := slices.Clone(f.claims), f.planErr
	for i, claim := range claims {
		switch err := f.stepErrs[claim.PV]; {
		case claim.Phase != api.WorkRunning:
		case err == nil:
			claims[i].Phase = api.WorkDone
		case plan.IsFinal(err):
			claims[i].Phase, claims[i].Message = api.WorkFailed, err.Error()
		default:
			pending = cmp.Or(pending, err)
		}
	}

	failure := plan.Failure(claims)
	switch {
	case plan.IsFinal(f.planErr):
		failure = f.planErr
	case pending != nil && f.age > patience:
		failure = errors.Join(failure, fmt.Errorf("gave up after %s: %w: mend that, and run localpath release again", patience, pending))
	case errors.Is(pending, heal.ErrWaiting):
		return verdict{api.WorkRunning, pending.Error(), claims}
	case pending != nil:
		return verdict{api.WorkRunning, fmt.Sprintf("waiting for another try, after: %v", pending), claims}
	}

	replaced := countDone(claims)
	summary := fmt.Sprintf("Claims replaced: %d. What is left of their data stays where it is.", replaced)
	switch {
	case failure == nil:
		return verdict{api.WorkDone, summary, claims}
	case replaced == 0:
		return verdict{api.WorkFailed, failure.Error(), claims}
	}
	return verdict{api.WorkFailed, fmt.Sprintf("%v\n%s", failure, summary), claims}
}

func countDone(claims []api.ReleasedClaim) (count int) {
	for _, claim := range claims {
		if claim.Phase == api.WorkDone {
			count++
		}
	}
	return count
}

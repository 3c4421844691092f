package agent

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A copy that fails for a reason that may pass starts over, each time after twice as long.
var copyRetries = wait.Backoff{Duration: 2 * time.Second, Factor: 2, Steps: math.MaxInt, Cap: 5 * time.Minute}

// attempts remembers how the making of each object's data has gone, which the cache may not show yet.
// Its zero value is ready for use.
type attempts struct{ byRef sync.Map }

type attempt struct {
	uid     types.UID
	copying bool
	// err stands for good if it is a refusal, and otherwise until the pause is over.
	err    error
	pauses wait.Backoff
	until  time.Time
}

// phaseAfter returns the phase that an error of making data leads to.
func phaseAfter(err error) api.Phase {
	// To see whether missing data has been put back takes one look, and starts no work again.
	isMissing := errors.Is(err, volume.ErrDamaged) || errors.Is(err, volume.ErrDataLost)
	switch {
	case errors.Is(err, volume.ErrBusy):
		return api.PhaseCopying
	case volume.OutlookOf(err) == volume.MayPass || isMissing:
		return api.PhaseUnavailable
	}
	return api.PhaseRefused
}

// try calls work, unless an earlier error still stands.
func (a *attempts) try(ref store.Ref, uid types.UID, work func() (store.Info, error)) (store.Info, error) {
	last := a.get(ref, uid)
	if last.err != nil && (phaseAfter(last.err) == api.PhaseRefused || time.Now().Before(last.until)) {
		return store.Info{}, last.err
	}

	info, err := work()
	switch {
	case err == nil:
		a.forget(ref)
	case !errors.Is(err, context.Canceled):
		a.byRef.Store(ref, last.after(err))
	}
	return info, err
}

func (last attempt) after(err error) attempt {
	next := attempt{uid: last.uid, pauses: last.pauses, err: err}
	switch {
	case phaseAfter(err) == api.PhaseCopying:
		next.copying, next.err = true, nil
	case last.copying:
		next.until = time.Now().Add(next.pauses.Step())
	}
	return next
}

// get knows nothing of an object's namesakes.
func (a *attempts) get(ref store.Ref, uid types.UID) attempt {
	stored, _ := a.byRef.Load(ref)
	if last, found := stored.(attempt); found && last.uid == uid {
		return last
	}
	return attempt{uid: uid, pauses: copyRetries}
}

func (a *attempts) forget(ref store.Ref) { a.byRef.Delete(ref) }

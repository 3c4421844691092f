package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The store tells of most changes. This catches the rest, such as room that has come free for a growth.
const problemInterval = 10 * time.Second

// data is a volume's or a snapshot's object.
type data struct {
	ref store.Ref
	// maker names the making of the data, which the members of a group share.
	maker  maker
	spec   api.DataSpec
	status *api.DataStatus
	// claim is empty for a snapshot.
	claim volume.Claim
	// make is nil if the object does not say how, or must wait.
	make func() (store.Info, error)
}

type maker struct {
	ref store.Ref
	uid types.UID
}

// apply carries out what an object asks, and fills in its status. It returns the data if that is ready.
func (a *Agent) apply(ctx context.Context, d data) (info store.Info, ready bool) {
	var err error
	switch {
	case d.spec.Order != nil:
		a.obey(ctx, d)
		return info, false
	case d.status.Phase == api.PhaseRefused:
		return info, false
	case d.spec.Stage != api.StageRequested || d.status.Incarnation != "":
		// Data is made once. If it is missing now, that is reported.
		info, err = a.store.Get(d.ref, d.spec.PoolUUID)
		if err != nil {
			reportProblem(d.status, api.PhaseUnavailable, err)
		}
	case d.make == nil:
		return info, false
	default:
		info, err = a.create(ctx, d)
	}
	if err == nil {
		reportReady(d.status, info)
	}
	return info, err == nil
}

func (a *Agent) create(ctx context.Context, d data) (store.Info, error) {
	// A group's failure is told once. A member that asked before it was noted would start the copy again.
	unlock, err := a.making.Lock(ctx, d.maker.ref)
	if err != nil {
		return store.Info{}, err
	}
	defer unlock()

	info, err := a.attempts.try(d.maker.ref, d.maker.uid, func() (store.Info, error) {
		start := time.Now()
		info, err := d.make()
		a.count("Create", d.ref, start, err)
		return info, err
	})

	switch {
	case err == nil || errors.Is(err, context.Canceled):
	case phaseAfter(err) == api.PhaseCopying:
		*d.status = api.DataStatus{Phase: api.PhaseCopying, Progress: a.store.Progress(d.ref)}
	default:
		reportProblem(d.status, phaseAfter(err), err)
	}
	return info, err
}

func (a *Agent) obey(ctx context.Context, d data) {
	given := d.spec.Order
	order := store.Order{
		Incarnation: given.Incarnation, PoolUUID: d.spec.PoolUUID, KeepFor: &given.KeepFor.Duration, ClaimManifest: given.ClaimManifest,
		Abandon: given.Action == api.ActionAbandon, Disown: given.Action == api.ActionDisown, Claim: d.claim,
	}
	if !order.Abandon && !order.Disown && given.Action != api.ActionDelete {
		err := volume.Errorf(volume.ErrUnsupported, "order %q is unknown to this node's release: upgrade it", given.Action)
		reportProblem(d.status, api.PhaseUnavailable, err)
		return
	}
	if !order.Abandon && order.Incarnation == "" {
		// The controller never saw this data, so learn its incarnation for the next order.
		info, err := a.store.Get(d.ref, d.spec.PoolUUID)
		if !errors.Is(err, volume.ErrNotFound) {
			d.status.Incarnation = info.Incarnation
			reportProblem(d.status, api.PhaseUnavailable, cmp.Or(err, errNoIncarnation))
			return
		}
	}
	if d.status.Phase == api.PhaseDeleted {
		return
	}
	start := time.Now()
	err := a.store.Delete(ctx, d.ref, order)
	a.count("Delete", d.ref, start, err)
	if err != nil {
		reportProblem(d.status, api.PhaseUnavailable, err)
		return
	}
	d.status.Phase, d.status.Reason, d.status.Message, d.status.Progress = api.PhaseDeleted, "", "", 0
}

// count reports an operation under the name of its CSI call.
func (a *Agent) count(verb string, ref store.Ref, start time.Time, err error) {
	operation, code := verb+"Volume", "OK"
	if ref.Snapshot {
		operation = verb + "Snapshot"
	}
	if err != nil {
		code = string(reasonOf(err))
	}
	if !errors.Is(err, volume.ErrBusy) {
		a.observe(operation, code, time.Since(start))
	}
}

var errNoIncarnation = volume.Errorf(volume.ErrExists, "the order to delete names no incarnation, so the data is kept")

func retryAfter(status *api.DataStatus) time.Duration {
	if status.Phase == api.PhaseUnavailable || status.Phase == api.PhaseCopying {
		return problemInterval
	}
	return 0
}

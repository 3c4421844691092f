package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// source is where facts come from: the cache, or a survey of the API server.
type source interface {
	client.Reader

	pvsWithHandle(ctx context.Context, handle string) []PV
	plainPVs(ctx context.Context) []corev1.PersistentVolume
	hasPV(ctx context.Context, name string) bool
	journals(ctx context.Context) []replacement.Journal
}

// cached reads the controller's cache.
type cached struct{ *cluster.View }

func (c cached) pvsWithHandle(ctx context.Context, handle string) []PV {
	pvs := c.PVs(ctx, handle)
	facts := make([]PV, len(pvs))
	for i := range pvs {
		facts[i] = pvFacts(&pvs[i])
	}
	return facts
}

func (c cached) plainPVs(ctx context.Context) []corev1.PersistentVolume { return c.HostPathPVs(ctx) }

func (c cached) hasPV(ctx context.Context, name string) bool {
	return cluster.Peek[corev1.PersistentVolume](ctx, c.View, name) != nil
}

func (c cached) journals(ctx context.Context) []replacement.Journal { return c.Journals(ctx) }

// gather collects the facts of a handle's object, which may be nil.
func gather(ctx context.Context, view *cluster.View, from source, handle string, object *api.LocalPathVolume) (Facts, error) {
	f := Facts{Now: time.Now(), Volume: object}
	if object != nil {
		f.Node = nodeFacts(ctx, view, kube.NodeIDOf(object))
		if f.isLeftBehind() {
			return f, nil
		}
		f.HasSpares = object.Status.Phase != api.PhaseReady && view.HasSparesToOrder(ctx, replicas.DataOf(object))
	}

	f.PVs = slices.SortedFunc(slices.Values(from.pvsWithHandle(ctx, handle)), func(a, b PV) int {
		return cmp.Compare(a.Name, b.Name)
	})

	if object == nil {
		for _, pv := range f.PVs {
			if pv.NodeID != "" {
				f.Node = nodeFacts(ctx, view, pv.NodeID)
				break
			}
		}
		return f, nil
	}

	for _, journal := range from.journals(ctx) {
		if journal.Concerns(handle) {
			f.Journals = append(f.Journals, journal.Name())
		}
	}

	// Nearly every volume has a live PV, and then nothing below can change the decision.
	if f.livePV() != nil {
		return f, nil
	}

	f.addPlainPVs(ctx, view, from)
	err := f.addClaims(ctx, view, from)
	return f, err
}

func nodeFacts(ctx context.Context, view *cluster.View, id string) Node {
	facts := Node{Name: view.NodeNameOf(ctx, id), GoneSince: view.GoneSince(ctx, id)}
	node := cluster.Peek[corev1.Node](ctx, view, facts.Name)
	facts.IsNotReady = node == nil || !kube.IsReady(node)
	return facts
}

func (f *Facts) addPlainPVs(ctx context.Context, view *cluster.View, from source) {
	inheritedUID := types.UID(f.Volume.Labels[InheritedLabel])
	node := cluster.Peek[corev1.Node](ctx, view, f.Node.Name)

	pvs := from.plainPVs(ctx)
	for i := range pvs {
		pv := &pvs[i]
		switch {
		case pv.UID == inheritedUID && view.MayReclaimRanchers(ctx, pv):
			f.Inherited = new(pvFacts(pv))
		case rancher.LeadsInto(pv, node, f.Volume.Status.Path):
			f.PlainPVs = append(f.PlainPVs, pv.Name)
		}
	}
	slices.Sort(f.PlainPVs)
}

func (f *Facts) addClaims(ctx context.Context, view *cluster.View, from source) error {
	recorded := f.Volume.Spec.Claim
	keys := sets.New(client.ObjectKey{Namespace: recorded.Namespace, Name: recorded.Name})
	keys.Insert(view.ClaimsNaming(ctx, f.Volume.Name)...)
	for _, pv := range f.PVs {
		keys.Insert(client.ObjectKey{Namespace: pv.Claim.Namespace, Name: pv.Claim.Name})
		keys.Insert(view.ClaimsNaming(ctx, pv.Name)...)
	}

	for key := range keys {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, from, key.Namespace, key.Name)
		if err != nil {
			return err
		}
		if claim == nil {
			continue
		}

		f.Claims = append(f.Claims, Claim{
			ObjectReference: api.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			VolumeName:      claim.Spec.VolumeName,
			HasPV:           from.hasPV(ctx, claim.Spec.VolumeName),
		})
	}

	slices.SortFunc(f.Claims, func(a, b Claim) int { return cmp.Compare(a.UID, b.UID) })
	return nil
}

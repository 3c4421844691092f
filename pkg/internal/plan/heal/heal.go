// Package heal replaces the claims of lost volumes, and restarts their pods, so that those start elsewhere: from a backup, or afresh.
// All its state is on the PVs, so any step can be repeated. It never deletes data: the old PVs are set to Retain first.
package heal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// An old PV has these from before its claim is deleted until the new one has taken over.
const (
	// SetLabel is the same on the PVs that take turns. It holds the UID of a StatefulSet, if their pod is of one.
	SetLabel = "localpath.io/replacing"
	// podAnnotation names the StatefulSet's pod, and is empty for any other.
	podAnnotation   = "localpath.io/replacing-pod"
	claimAnnotation = "localpath.io/replacing-claim"
	sinceAnnotation = "localpath.io/replacing-since"
	// namespaceAnnotation holds the UID of the claim's namespace. Release 3ae57a3 wrote none.
	namespaceAnnotation = "localpath.io/replacing-namespace"
	// remakeAnnotation is on the PV of a claim that no StatefulSet makes again. It holds the claim's owners.
	remakeAnnotation = "localpath.io/replacing-owners"
)

// A pod that has not come back by then is waiting for an earlier replica, or was scaled away.
const podPatience = time.Minute

// ErrWaiting marks a replacement that goes on, or that waits for its turn.
var ErrWaiting = errors.New("waiting")

// Healer replaces claims. Its client must read from the server.
type Healer struct {
	client.Client

	// IsLost reports whether a PV's data is out of reach, and MayReplace whether its claim may be replaced.
	IsLost, MayReplace func(*corev1.PersistentVolume) bool
	Start              Start
	// Found are the contents that a dry run would make, for backups that only their stores list.
	Found []snapshotv1.VolumeSnapshotContent
}

// Step takes a lost PV's replacement one step on. It returns nil when nothing is left to do but to fill the new claim.
func (h Healer) Step(ctx context.Context, name string) error {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, h, "", name)
	switch {
	case pv == nil:
		return err
	case pv.Labels[SetLabel] != "" && IsMarked(pv):
		return h.proceed(ctx, pv)
	case pv.Labels[SetLabel] != "":
		// Someone has rescued the PV for another claim.
		return kube.Change(ctx, h, pv, func() {
			delete(pv.Labels, SetLabel)
			delete(pv.Annotations, RestoreFromAnnotation)
		})
	case pv.Status.Phase != corev1.VolumeBound:
		return nil
	}

	plan, err := h.Plan(ctx, pv)
	if err != nil {
		return err
	}
	if err := h.awaitTurn(ctx, plan); err != nil {
		return err
	}
	namespace, err := kube.Find[corev1.Namespace](ctx, h, "", pv.Spec.ClaimRef.Namespace)
	if namespace == nil {
		return cmp.Or(err, kube.Refuse("namespace %s is gone", pv.Spec.ClaimRef.Namespace))
	}
	// The PV that was asked about comes last: until it is marked, a crash leads back here.
	at := slices.IndexFunc(plan.Members, func(m Member) bool { return m.PV.Name == name })
	for _, member := range slices.Concat(plan.Members[at+1:], plan.Members[:at+1]) {
		if err := kube.Change(ctx, h, member.PV, func() { plan.mark(member, namespace) }); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w for claim %s to be replaced", ErrWaiting, pv.Spec.ClaimRef.Name)
}

// IsMarked reports whether a PV, which may be nil, is that of a claim that is replaced, or has been.
func IsMarked(pv *corev1.PersistentVolume) bool {
	return pv != nil && pv.Spec.ClaimRef != nil && metav1.HasAnnotation(pv.ObjectMeta, claimAnnotation) &&
		string(pv.Spec.ClaimRef.UID) == pv.Annotations[claimAnnotation]
}

func (p Plan) mark(m Member, namespace *corev1.Namespace) {
	meta := &m.PV.ObjectMeta
	m.PV.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	metav1.SetMetaDataLabel(meta, SetLabel, p.set)
	metav1.SetMetaDataAnnotation(meta, claimAnnotation, string(m.claim.UID))
	metav1.SetMetaDataAnnotation(meta, namespaceAnnotation, string(namespace.UID))
	metav1.SetMetaDataAnnotation(meta, podAnnotation, p.pod)
	metav1.SetMetaDataAnnotation(meta, sinceAnnotation, time.Now().UTC().Format(time.RFC3339))

	delete(meta.Annotations, RestoreFromAnnotation)
	if m.Backup != nil {
		metav1.SetMetaDataAnnotation(meta, RestoreFromAnnotation, m.Backup.Content.Name)
	}
	delete(meta.Annotations, remakeAnnotation)
	if !m.isFromTemplate {
		owners, _ := json.Marshal(m.claim.OwnerReferences) //nolint:errchkjson // None of their fields can fail.
		metav1.SetMetaDataAnnotation(meta, remakeAnnotation, string(owners))
		backup.NoteManifest(m.PV, m.claim)
	}
}

func (h Healer) markedWith(ctx context.Context, set string) ([]corev1.PersistentVolume, error) {
	var marked corev1.PersistentVolumeList
	err := h.List(ctx, &marked, client.MatchingLabels{SetLabel: set})
	return marked.Items, err
}

// awaitTurn lets one replica of a StatefulSet be replaced at a time.
func (h Healer) awaitTurn(ctx context.Context, plan Plan) error {
	marked, err := h.markedWith(ctx, plan.set)
	for _, pv := range marked {
		if other := pv.Annotations[podAnnotation]; other != plan.pod {
			return fmt.Errorf("%w for pod %s of the same StatefulSet to be Ready again", ErrWaiting, other)
		}
	}
	return err
}

package lifecycle

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Request is what another reconciler asks of the lifecycle. It is granted only if the facts allow.
type Request string

const (
	// NoRequest is the usual state.
	NoRequest Request = ""
	// Withdraw says that a claim no longer waits for this attempt to make its volume.
	Withdraw Request = "withdraw"
	// Disown says that the directory is to be a plain PV's, so the node is to forget it.
	Disown Request = "disown"
)

const requestAnnotation = "localpath.io/request"

// InheritedLabel is on an object that was made to reclaim a PV of rancher's, and holds that PV's UID.
const InheritedLabel = "localpath.io/reclaiming"

// RequestOn returns the request that an object carries.
func RequestOn(object *api.LocalPathVolume) Request {
	return Request(object.Annotations[requestAnnotation])
}

// Ask leaves a request on an object. It fails if the object has changed since it was read.
// A volume that is committed cannot be withdrawn, and is left as it is.
func Ask(ctx context.Context, c client.Client, object *api.LocalPathVolume, request Request) error {
	if request == Withdraw && IsCommitted(object) {
		return nil
	}
	return kube.Change(ctx, c, object, func() {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, requestAnnotation, string(request))
	})
}

// IsLeaving reports whether an object is on its way out, so that nothing new may be built on it.
func IsLeaving(object *api.LocalPathVolume) bool {
	return object.Spec.Order != nil || RequestOn(object) != NoRequest
}

// MayCommit reports whether a PV may be written for a volume.
func MayCommit(object *api.LocalPathVolume) bool {
	return object.Status.Phase == api.PhaseReady && !IsLeaving(object)
}

// IsCommitted reports whether a volume's PV may be on its way, so that the volume can no longer be withdrawn.
func IsCommitted(object *api.LocalPathVolume) bool {
	return object.Spec.Stage != api.StageRequested || isCommittedByNode(object)
}

// isCommittedByNode saves a write. An empty volume that is alone waits for nothing else, so its node's answer commits it.
// That answer and a request to withdraw are writes to one object, so one of them comes first.
func isCommittedByNode(object *api.LocalPathVolume) bool {
	request := object.Spec.Request
	if request == nil || object.Spec.Stage != api.StageRequested || object.Spec.Claim.UID == "" {
		return false
	}
	isEmpty := request.SourceVolume == "" && request.SourceSnapshot == "" && request.Undelete == "" && request.Reuse == ""
	return isEmpty && len(request.Companions) == 0 && object.Status.Incarnation != "" && !IsLeaving(object)
}

// Commit must come before a volume's first PV is written. Either the commit or a request to withdraw wins, never both,
// so no PV is written for data that is being removed.
func Commit(ctx context.Context, c client.Client, object *api.LocalPathVolume) error {
	if !MayCommit(object) {
		return fmt.Errorf("volume %s is not ready for a PV", object.Name)
	}
	if isCommittedByNode(object) {
		return nil
	}

	return kube.Change(ctx, c, object, func() {
		object.Spec.PoolUUID = object.Status.PoolUUID
		if object.Spec.Stage == api.StageRequested {
			object.Spec.Stage = api.StageCommitted
			endFieldTracking(object)
		}
	})
}

// endFieldTracking stops the server's tracking of field owners, which costs every later write and is of no use here.
func endFieldTracking(object *api.LocalPathVolume) {
	object.ManagedFields = []metav1.ManagedFieldsEntry{{}}
}

package lifecycle

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// missingSinceAnnotation is when the node was first seen to report the data missing.
const missingSinceAnnotation = "localpath.io/missing-since"

// State is the part of a volume's object that this package writes.
type State struct {
	Stage api.Stage
	// Order is the zero value if there is none.
	Order    api.Order
	Orphaned bool
	PoolUUID string
	NodeName string
	Claim    api.ObjectReference
	Request  Request
	// MissingSince is zero while the data is not reported missing.
	MissingSince time.Time
}

func stateOf(object *api.LocalPathVolume) State {
	spec := object.Spec
	return State{
		Stage:        spec.Stage,
		Order:        ptr.Deref(spec.Order, api.Order{}),
		Orphaned:     spec.Orphaned,
		PoolUUID:     spec.PoolUUID,
		NodeName:     spec.NodeName,
		Claim:        spec.Claim,
		Request:      RequestOn(object),
		MissingSince: MissingSince(object),
	}
}

func (s State) hasOrder() bool { return s.Order != api.Order{} }

// WriteTo gives an object this state.
func (s State) WriteTo(object *api.LocalPathVolume) {
	spec := &object.Spec
	spec.Stage = s.Stage
	spec.Orphaned = s.Orphaned
	spec.PoolUUID = s.PoolUUID
	spec.NodeName = s.NodeName
	spec.Claim = s.Claim

	spec.Order = nil
	if s.hasOrder() {
		spec.Order = &s.Order
	}

	if s.Request == NoRequest {
		delete(object.Annotations, requestAnnotation)
	}

	delete(object.Annotations, missingSinceAnnotation)
	if !s.MissingSince.IsZero() {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, missingSinceAnnotation, s.MissingSince.Format(time.RFC3339))
	}
}

// MissingSince returns when a volume's data was first reported missing, or the zero time.
func MissingSince(object *api.LocalPathVolume) time.Time {
	since, _ := time.Parse(time.RFC3339, object.Annotations[missingSinceAnnotation])
	return since.UTC()
}

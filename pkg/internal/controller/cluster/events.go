package cluster

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// RemindInterval is how often a lasting problem is reported again. The API server forgets an Event after an hour.
const RemindInterval = 10 * time.Minute

// Events reports to users, and to the log, which outlasts an Event.
// The reconcilers look at an object many times, so it drops what it has just said.
type Events struct {
	recorder record.EventRecorder
	said     *cache.LRUExpireCache
}

// NewEvents wraps a recorder.
func NewEvents(recorder record.EventRecorder) *Events {
	return &Events{recorder: recorder, said: cache.NewLRUExpireCache(4096)}
}

// Warn reports a problem on an object.
func (e *Events) Warn(object runtime.Object, reason, format string, args ...any) {
	e.record(object, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

// Note reports something that needs no action.
func (e *Events) Note(object runtime.Object, reason, format string, args ...any) {
	e.record(object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (e *Events) record(object runtime.Object, kind, reason, message string) {
	type key struct {
		uid             types.UID
		reason, message string
	}
	var about corev1.ObjectReference
	switch object := object.(type) {
	case client.Object:
		about = corev1.ObjectReference{Kind: kindOf(object), Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
	case *corev1.ObjectReference:
		about = *object
	}

	k := key{uid: about.UID, reason: reason, message: message}
	if _, repeated := e.said.Get(k); repeated {
		return
	}
	e.said.Add(k, true, RemindInterval-time.Minute)
	e.recorder.Event(object, kind, reason, message)
	klog.Background().Info(reason, "kind", about.Kind, "object", klog.KRef(about.Namespace, about.Name).String(), "reason", message)
}

// ClaimReference lets an Event name a claim that has not been read.
func ClaimReference(claim api.ObjectReference) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

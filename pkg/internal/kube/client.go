package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object is a pointer to an API struct.
type Object[T any] interface {
	*T
	client.Object
}

// NewClient returns a client that reads straight from the server.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	return client.NewWithWatch(config, client.Options{Scheme: Scheme(), Mapper: Mapper()})
}

// Find returns the named object, or nil if there is none.
func Find[T any, P Object[T]](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	if name == "" {
		return nil, nil
	}
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Change writes what change does to an object, unless that is nothing. It fails if the object has changed since it was
// read. Being a patch, it preserves the fields that a cache has trimmed.
func Change(ctx context.Context, c client.Client, object client.Object, change func()) error {
	if patch := patchOf(object, change); patch != nil {
		return c.Patch(ctx, object, patch)
	}
	return nil
}

// ChangeStatus is Change for the status.
func ChangeStatus(ctx context.Context, c client.Client, object client.Object, change func()) error {
	if patch := patchOf(object, change); patch != nil {
		return c.Status().Patch(ctx, object, patch)
	}
	return nil
}

func patchOf(object client.Object, change func()) client.Patch {
	before := object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has its original's type.
	change()
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// Remove deletes an object only if it is still as it was read.
func Remove(ctx context.Context, c client.Client, object client.Object) error {
	uid, version := object.GetUID(), object.GetResourceVersion()
	return client.IgnoreNotFound(c.Delete(ctx, object, client.Preconditions{UID: &uid, ResourceVersion: &version}))
}

// keepEnded is how long a request shows its outcome.
const keepEnded = time.Hour

// RemoveEnded deletes a request that has shown its outcome for long enough. Until then it returns the time left.
func RemoveEnded(ctx context.Context, c client.Client, request client.Object, ended time.Time) (time.Duration, error) {
	if left := keepEnded - time.Since(ended); left > 0 {
		return left, nil
	}
	return 0, Remove(ctx, c, request)
}

// DeleteByUID deletes an object whatever has changed in it, but never a namesake.
func DeleteByUID(ctx context.Context, c client.Client, object client.Object, options ...client.DeleteOption) error {
	err := c.Delete(ctx, object, append(options, client.Preconditions{UID: new(object.GetUID())})...)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// FindByUID is Find for one very object. It returns nil for a namesake.
func FindByUID[T any, P Object[T]](ctx context.Context, reader client.Reader, namespace, name string, uid types.UID) (P, error) {
	object, err := Find[T, P](ctx, reader, namespace, name)
	if object == nil || object.GetUID() != uid {
		return nil, err
	}
	return object, nil
}

// Refresh reads an object's present state into it. It reports false if the object is gone, or has made way for a namesake.
func Refresh[T any, P Object[T]](ctx context.Context, reader client.Reader, object P) (exists bool, err error) {
	now, err := FindByUID[T, P](ctx, reader, object.GetNamespace(), object.GetName(), object.GetUID())
	if now == nil {
		return false, err
	}
	*object = *now
	return true, nil
}

package cluster

import (
	"context"
	"reflect"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Logging returns a client that logs a decision with each write that carries it out. A write that fails, or is not
// needed, logs nothing, so a decision shows once however often its object is looked at. Details are keys and values.
func (v *View) Logging(decision, reason string, details ...any) client.Client {
	return loggingClient{Client: v, decision: decision, reason: reason, details: details}
}

type loggingClient struct {
	client.Client

	decision, reason string
	details          []any
}

func (c loggingClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	return c.log(ctx, object, c.Client.Create(ctx, object, options...))
}

func (c loggingClient) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.log(ctx, object, c.Client.Patch(ctx, object, patch, options...))
}

func (c loggingClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	err := c.Client.Delete(ctx, object, options...)
	// An object that waits for its finalizers can be deleted any number of times.
	if object.GetDeletionTimestamp() != nil {
		return err
	}
	return c.log(ctx, object, err)
}

func (c loggingClient) log(ctx context.Context, object client.Object, err error) error {
	if err == nil {
		about := []any{"kind", kindOf(object), "object", klog.KObj(object).String(), "reason", c.reason}
		klog.FromContext(ctx).Info(c.decision, append(about, c.details...)...)
	}
	return err
}

// kindOf goes by the Go type, since a typed object does not carry its kind.
func kindOf(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }

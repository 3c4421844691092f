package tenant

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// ErrNoTenant means that the user may not ask the controller about the namespace.
var ErrNoTenant = errors.New("give -n a namespace in which you have that role")

// answerPatience is less than the controller keeps a query.
const answerPatience = 45 * time.Second

// Client asks the controller about one namespace.
type Client struct {
	admin.Admin

	// Of is the tenant's namespace.
	Of string
}

// IsAdmin reports whether the user can read localpath's own objects, and so needs no help from the controller.
func IsAdmin(ctx context.Context, reader client.Reader) bool {
	return !apierrors.IsForbidden(reader.List(ctx, &api.LocalPathNodeList{}, client.Limit(1)))
}

func (c Client) create(ctx context.Context, object client.Object, role string) error {
	object.SetNamespace(c.Of)
	object.SetGenerateName("localpath-")
	err := c.Create(ctx, object)
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("without rights on the whole cluster, this needs the role %s in namespace %s: %w (%w)", role, c.Of, ErrNoTenant, err)
	}
	return err
}

// Ask returns the answer to a query.
func Ask[T any](ctx context.Context, c Client, spec api.QuerySpec) (answer T, err error) {
	query := &api.LocalPathQuery{Spec: spec}
	if err := c.create(ctx, query, "view"); err != nil {
		return answer, err
	}

	c.Patience, c.Say = answerPatience, func(string, ...any) {}
	err = c.Until(ctx, func() error {
		exists, err := kube.Refresh(ctx, c, query)
		if err == nil && (!exists || !query.Status.Phase.HasEnded()) {
			return admin.Waiting("localpath's controller to answer, which the cluster's admin must get to run")
		}
		return err
	})
	switch {
	case err != nil:
		return answer, err
	case query.Status.Phase != api.WorkDone:
		return answer, errors.New(query.Status.Message)
	}
	return decode[T](query.Status.Answer)
}

// Do has the controller do a job, and repeats what that says.
func (c Client) Do(ctx context.Context, spec api.RequestSpec, wait bool) error {
	spec.DryRun, spec.Timeout = c.DryRun, &metav1.Duration{Duration: c.Patience}
	request := &api.LocalPathRequest{Spec: spec}
	if err := c.create(ctx, request, "edit"); err != nil {
		return err
	}
	if !wait && !c.DryRun {
		c.Say("To follow it: kubectl -n %s get localpathrequest %s --watch", c.Of, request.Name)
		return nil
	}

	// The job says better what it has given up on.
	c.Patience += time.Minute
	shown := 0
	return admin.Follow(ctx, c.Admin, request, func() {
		for ; shown < len(request.Status.Output); shown++ {
			c.Say("%s", request.Status.Output[shown])
		}
	})
}

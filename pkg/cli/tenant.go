package cli

import (
	"context"
	"errors"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/tenant"
	"github.com/localpath-csi/localpath/pkg/internal/controller/tenants"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// asAdminOrTenant runs a command with the user's own rights. If those end at a namespace, the controller runs it instead.
func (c *connection) asAdminOrTenant(ctx context.Context, asAdmin func() error, asTenant func(tenant.Client) error) error {
	if tenant.IsAdmin(ctx, c) {
		return asAdmin()
	}
	refusal := asTenant(tenant.Client{Admin: c.Admin, Of: c.usualNamespace})
	if !errors.Is(refusal, tenant.ErrNoTenant) {
		return refusal
	}

	// A role that was made for this one command may still be enough.
	err := asAdmin()
	if _, lacksRights := errors.AsType[inventory.ForbiddenError](err); lacksRights {
		return refusal
	}
	if err != nil {
		return errors.Join(refusal, err)
	}
	return nil
}

// doJob is asAdminOrTenant for a command that a LocalPathRequest can ask for.
func (c *connection) doJob(ctx context.Context, spec api.RequestSpec, wait bool, asAdmin func() error) error {
	return c.asAdminOrTenant(ctx, asAdmin, func(t tenant.Client) error { return t.Do(ctx, spec, wait) })
}

// look is asAdminOrTenant for what a LocalPathQuery can ask.
func look[T any](ctx context.Context, c *connection, spec api.QuerySpec, asAdmin func() (T, error)) (answer T, err error) {
	err = c.asAdminOrTenant(ctx, func() (err error) {
		answer, err = asAdmin()
		return err
	}, func(t tenant.Client) (err error) {
		answer, err = tenant.Ask[T](ctx, t, spec)
		return err
	})
	return answer, err
}

// lookAt is look for a list. Nobody gets every namespace's but with their own rights.
func lookAt[T any](ctx context.Context, c *connection, everywhere bool, topic api.Topic, asAdmin func() (T, error)) (T, error) {
	if everywhere {
		return asAdmin()
	}
	return look(ctx, c, api.QuerySpec{Topic: topic}, asAdmin)
}

// tenantJobs gives the controller the commands' own code.
func tenantJobs(access tenants.Access) tenants.Jobs {
	return tenant.Jobs{
		Admin:  admin.Admin{Client: access.Server, Namespace: access.Namespace, Affinity: access.Affinity},
		Reader: access.Reader, ServerVersion: access.ServerVersion,
	}
}

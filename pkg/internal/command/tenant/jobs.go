// Package tenant lets a user with rights in one namespace run the commands that need more. Its Client hands such a command
// to the controller, where Jobs runs the command's own code, held to the namespace of the query or the request.
package tenant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/backups"
	"github.com/localpath-csi/localpath/pkg/internal/command/doctor"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// Jobs runs in the controller, with its rights. Nothing in a spec can name another namespace.
type Jobs struct {
	admin.Admin

	// Reader is for queries, which change nothing.
	Reader        client.Reader
	ServerVersion string
}

// readingWith is a client whose reads go elsewhere.
type readingWith struct {
	client.Client

	reader client.Reader
}

func (c readingWith) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.reader.List(ctx, list, options...)
}

func (j Jobs) adminOf(ctx context.Context, name string) (admin.Admin, error) {
	var namespace corev1.Namespace
	err := j.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	a := j.Admin
	a.Tenant = &inventory.Tenant{Namespace: name, Since: namespace.CreationTimestamp.Time}
	return a, err
}

// Answer returns what a query's status is to hold.
func (j Jobs) Answer(ctx context.Context, query *api.LocalPathQuery) ([]byte, error) {
	a, err := j.adminOf(ctx, query.Namespace)
	if err != nil {
		return nil, err
	}
	a.Client = readingWith{Client: a.Client, reader: j.Reader}

	switch query.Spec.Topic {
	case api.TopicVolumes:
		cluster, err := a.ReadData(ctx)
		if err != nil {
			return nil, err
		}
		return encode(slices.Concat(cluster.Volumes(), cluster.Snapshots()), nil)
	case api.TopicBackups:
		return encode(backups.Command{Admin: a}.InCluster(ctx, query.Namespace))
	case api.TopicFindings:
		return encode(j.examine(ctx, a, query.Spec))
	case api.TopicBackupClasses:
		return encode(snapshots.Command{Admin: a}.BackupClasses(ctx))
	}
	return nil, fmt.Errorf("topic %q is unknown to the controller: upgrade it", query.Spec.Topic)
}

func (j Jobs) examine(ctx context.Context, a admin.Admin, spec api.QuerySpec) (doctor.Report, error) {
	target := doctor.Target{Kind: doctor.Kind(spec.Kind), Namespace: a.Tenant.Namespace, Name: spec.Name}
	if !target.Kind.IsNamespaced() {
		return doctor.Report{}, fmt.Errorf("a %s is of no namespace: ask the cluster's admin", target.Kind)
	}
	facts, err := doctor.Gather(ctx, a, a.Namespace, target)
	if err != nil {
		return doctor.Report{}, err
	}
	facts.Cluster, facts.ServerVersion = facts.Of(*a.Tenant), j.ServerVersion
	return doctor.Examine(facts, target), nil
}

// Do carries a request out. It can be called again after it was cut short.
func (j Jobs) Do(ctx context.Context, request *api.LocalPathRequest, say func(line string)) error {
	a, err := j.adminOf(ctx, request.Namespace)
	if err != nil {
		return err
	}
	spec, namespace := request.Spec, request.Namespace
	a.DryRun, a.Patience = spec.DryRun, ptr.Deref(spec.Timeout, metav1.Duration{Duration: time.Hour}).Duration
	a.Say = func(format string, args ...any) { say(fmt.Sprintf(format, args...)) }

	switch {
	case spec.Check != nil:
		return backups.Command{Admin: a}.Check(ctx, namespace, spec.Check.Backups)
	case spec.Undelete != nil:
		return a.Undelete(ctx, admin.Choice{Names: spec.Undelete.Names, Namespace: namespace}, spec.Undelete.Claim)
	case spec.Restore != nil:
		selection := backups.Selection{Store: spec.Restore.Store, Namespace: namespace, Before: spec.Restore.Before.Time}
		restoration := backups.Restoration{Selection: selection, Claims: spec.Restore.Claims, Into: namespace, Class: spec.Restore.Class}
		return backups.Command{Admin: a}.Restore(ctx, restoration)
	case spec.Rollback != nil:
		return rollBack(ctx, snapshots.Command{Admin: a}, request)
	}
	return errors.New("the job is unknown to the controller: upgrade it")
}

func rollBack(ctx context.Context, c snapshots.Command, request *api.LocalPathRequest) error {
	// The first may have ended, and a second would undo what the pods have written since.
	if request.Status.Phase == api.WorkRunning {
		return errors.New("the controller has restarted. If the rollback had begun, it goes on: the claim's Events say how it ends")
	}

	job := request.Spec.Rollback
	err := c.Rollback(ctx, snapshots.RollbackRequest{
		Namespace: request.Namespace, Claim: job.Claim, Snapshot: job.Snapshot, RestartPods: job.RestartPods, Wait: true,
	})
	if ctx.Err() == nil || c.DryRun {
		return err
	}

	// The job is stopped when its request is deleted, and also when the controller stops.
	ctx = context.WithoutCancel(ctx)
	if exists, readErr := kube.Refresh(ctx, c, request); exists || readErr != nil {
		return err
	}
	return c.CancelRollback(ctx, request.Namespace, job.Claim)
}

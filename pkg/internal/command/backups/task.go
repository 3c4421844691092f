// Package backups lists and checks backups, and brings claims back from a store. It never reaches a store itself, nor
// reads its Secret: a node does, through a LocalPathStoreTask.
package backups

import (
	"cmp"
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Command acts on one cluster.
type Command struct{ admin.Admin }

// run has a node do a task, and returns its answer, which may be a failure.
func (c Command) run(ctx context.Context, spec api.StoreTaskSpec) (api.StoreTaskStatus, error) {
	// A node can only say that it may not read a Secret, also of one that does not exist.
	if _, err := backup.ReadStore(ctx, c, c.Namespace, spec.Store); err != nil && !errors.Is(err, backup.ErrForbidden) {
		return api.StoreTaskStatus{}, err
	}

	task := &api.LocalPathStoreTask{ObjectMeta: metav1.ObjectMeta{GenerateName: strings.ToLower(string(spec.Action)) + "-"}, Spec: spec}
	err := c.Create(ctx, task)
	if err != nil {
		return task.Status, admin.ExplainNoAPI(task, err)
	}
	// One that stays is removed by the controller once it has ended.
	defer func() { _ = kube.DeleteByUID(context.WithoutCancel(ctx), c, task) }()

	err = c.Until(ctx, func() error {
		exists, err := kube.Refresh(ctx, c, task)
		switch {
		case !exists:
			return cmp.Or(err, errors.New("someone has deleted the task: run the command again"))
		case task.Status.Ended != nil:
			return nil
		case task.Spec.NodeName == "":
			return admin.Waiting("a node to be chosen: see that the controller runs, and a Linux node's driver of this release")
		case task.Status.Message != "":
			return admin.Waiting("node %s, which says: %s", task.Spec.NodeName, task.Status.Message)
		}
		return admin.Waiting("node %s to read store %s", task.Spec.NodeName, spec.Store)
	})
	if err != nil {
		return api.StoreTaskStatus{}, err
	}
	return task.Status, nil
}

// Test has a node try a store. Ignored are the keys of its Secret that mean nothing, if the user may read that.
func (c Command) Test(ctx context.Context, store string) (status api.StoreTaskStatus, ignored []string, err error) {
	settings, err := backup.ReadStore(ctx, c, c.Namespace, store)
	switch {
	case err == nil:
		ignored = settings.Ignored
	case !errors.Is(err, backup.ErrForbidden):
		return api.StoreTaskStatus{Phase: api.TaskFailed, Reason: convert.ReasonOf(err), Message: err.Error()}, nil, nil
	}

	status, err = c.run(ctx, api.StoreTaskSpec{Store: store, Action: api.StoreTest})
	return status, ignored, err
}

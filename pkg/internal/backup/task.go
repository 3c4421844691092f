package backup

import (
	"errors"
	"fmt"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// FailureOf returns nil if a task has ended well.
func FailureOf(status api.StoreTaskStatus) error {
	if status.Phase == api.TaskDone {
		return nil
	}
	return fmt.Errorf("node %s: %s", status.NodeName, status.Message)
}

// ExplainUnreadable returns nil if a list has read every repository.
func ExplainUnreadable(repositories []api.UnreadableRepository) (err error) {
	for _, r := range repositories {
		what := "the catalogue"
		if r.Claim.Name != "" {
			what = fmt.Sprintf("the backups of claim %s/%s in repository %s", r.Claim.Namespace, r.Claim.Name, r.Volume)
		}
		err = errors.Join(err, fmt.Errorf("%s cannot all be read: %s", what, r.Message))
	}
	return err
}

package doctor

import (
	"context"
	"slices"
	"sync"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
)

// StoreTrial is what came of having a node try a backup store.
type StoreTrial struct {
	Name   string
	Answer api.StoreTaskStatus
	// Ignored are the keys of its Secret that mean nothing.
	Ignored []string
	// Err is why there is no answer.
	Err error
}

// TryStores tries the target, if it is a store. For the whole cluster it tries those that a class names.
func (f *Facts) TryStores(
	ctx context.Context, target Target, try func(ctx context.Context, store string) (api.StoreTaskStatus, []string, error),
) {
	var names []string
	if target.Kind == Store {
		names = []string{target.Name}
	}
	for i := range f.SnapshotClasses {
		if store := backup.StoreOf(&f.SnapshotClasses[i]); target == (Target{}) && store != "" && !slices.Contains(names, store) {
			names = append(names, store)
		}
	}

	f.Stores = make([]StoreTrial, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() {
			trial := &f.Stores[i]
			trial.Name = name
			trial.Answer, trial.Ignored, trial.Err = try(ctx, name)
		})
	}
	group.Wait()
}

func (e *exam) examineStores() {
	for _, trial := range e.Stores {
		subject := targetOf(Store, "", trial.Name).String()
		e.say(subject, e.judgeStore(trial)...)
		e.count(Store, subject)
	}
}

func (e *exam) judgeStore(trial StoreTrial) (verdicts []verdict) {
	edit := "kubectl -n " + e.Namespace + " edit secret " + trial.Name
	if len(trial.Ignored) > 0 {
		verdicts = harms("the keys %q of its Secret are no settings that localpath takes, and are ignored", trial.Ignored).
			fixedBy("correct or remove them, as docs/backups.md lists the keys: %s", edit).alone()
	}

	answer := trial.Answer
	switch {
	case trial.Err != nil:
		return append(verdicts, open("it was not tested: %v", trial.Err))
	case answer.Reason == api.ReasonStoreNew && e.hasBackupIn(trial.Name):
		return append(verdicts, harms("node %s finds it empty, but the cluster has backups in it", answer.NodeName).
			fixedBy("mount it on that node, or set RESTIC_REPOSITORY to what it was; if it has been wiped, those backups are lost"))
	case answer.Reason == api.ReasonStoreNew:
		return append(verdicts, open("node %s reaches it, and it is empty. Whether it can be written shows at its first backup", answer.NodeName))
	case answer.Phase == api.TaskFailed && answer.NodeName == "":
		return append(verdicts, harms("%s", answer.Message).fixedBy("do what that says"))
	case answer.Phase == api.TaskFailed:
		return append(verdicts, harms("node %s cannot use it: %s", answer.NodeName, answer.Message).fixedBy("do what that says; to change a setting: %s", edit))
	}

	for _, task := range e.StoreTasks {
		isDeletion := task.Spec.Store == trial.Name && task.Spec.Action == api.StoreForget
		if isDeletion && task.Status.Phase == api.TaskFailed {
			verdicts = append(verdicts, open("a deleted backup still takes room, as node %s says: %s", task.Status.NodeName, task.Status.Message))
		}
		if isDeletion && task.Status.Phase == api.TaskRetrying {
			verdicts = append(verdicts, harms("a deleted backup still takes room, as node %s says: %s", task.Status.NodeName, task.Status.Message).
				fixedBy("do what that says; or, to leave it in the store: kubectl delete localpathstoretask %s", task.Name))
		}
	}
	return verdicts
}

func (e *exam) hasBackupIn(store string) bool {
	return slices.ContainsFunc(backup.Ready(e.Contents), func(held backup.Held) bool { return held.Store == store })
}

// judgeBackup is for one that is in its store, and so needs no node.
func (e *exam) judgeBackup(b *api.Backup) []verdict {
	if b.Damaged {
		return harms("it is damaged: it could not be read whole").
			fixedBy("take a new backup, which mends repository %s first; then check this one again, or delete it", b.Volume).alone()
	}
	if b.Torn != "" {
		return open("it is torn, so a database may not recover from it: %s", b.Torn).alone()
	}
	return nil
}

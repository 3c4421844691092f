package stores

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// These are the tasks that other reconcilers ask for. Each has a fixed name, so there is one at a time.

// InitName returns the name of the task that makes a store's catalogue.
func InitName(store string) string { return kube.NameWithSuffix(store, "init") }

// Init has the node that has found a store empty make its catalogue. Two nodes that did so at once would ruin it.
func Init(ctx context.Context, c client.Client, asker *api.LocalPathSnapshot) error {
	store := asker.Spec.Backup.Store
	task := newTask(InitName(store), api.StoreTaskSpec{Store: store, Action: api.StoreInit})
	assign(task, kube.NodeIDOf(asker), asker.Spec.NodeName)
	_, err := ask(ctx, c, task)
	return err
}

// Forget has a backup deleted from its store.
func Forget(ctx context.Context, c client.Client, handle backup.Handle) error {
	_, err := ask(ctx, c, taskOn(handle, "forget", api.StoreForget))
	return err
}

// Check has a backup read back, and returns the task if that has been asked for before.
func Check(ctx context.Context, c client.Client, handle backup.Handle) (*api.LocalPathStoreTask, error) {
	return ask(ctx, c, taskOn(handle, "check", api.StoreCheck))
}

// Find has a backup looked up, and returns the task if that has been asked for before.
func Find(ctx context.Context, c client.Client, handle backup.Handle) (*api.LocalPathStoreTask, error) {
	return ask(ctx, c, taskOn(handle, "find", api.StoreList))
}

// List has a namespace's backups listed for a request, and returns the task if that request has asked before.
func List(ctx context.Context, c client.Client, asker client.Object, store, namespace string) (*api.LocalPathStoreTask, error) {
	name := "list-" + kube.Digest(string(asker.GetUID()), store, namespace)
	return ask(ctx, c, newTask(name, api.StoreTaskSpec{Store: store, Action: api.StoreList, Namespace: namespace}))
}

func taskOn(handle backup.Handle, verb string, action api.StoreAction) *api.LocalPathStoreTask {
	spec := api.StoreTaskSpec{Store: handle.Store, Action: action, Volume: handle.Volume, Snapshot: handle.Snapshot}
	return newTask(verb+"-"+kube.Digest(handle.String()), spec)
}

func newTask(name string, spec api.StoreTaskSpec) *api.LocalPathStoreTask {
	return &api.LocalPathStoreTask{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

func ask(ctx context.Context, c client.Client, task *api.LocalPathStoreTask) (*api.LocalPathStoreTask, error) {
	earlier, err := kube.Find[api.LocalPathStoreTask](ctx, c, "", task.Name)
	if earlier != nil || err != nil {
		return earlier, err
	}
	return nil, client.IgnoreAlreadyExists(c.Create(ctx, task))
}

func assign(task *api.LocalPathStoreTask, nodeID, nodeName string) {
	metav1.SetMetaDataLabel(&task.ObjectMeta, api.NodeIDLabel, nodeID)
	task.Spec.NodeName, task.Spec.Assigned = nodeName, metav1.Now()
}

// Package stores is the controller's part in backup stores. It lets the nodes read the stores' Secrets and no others,
// and gives each LocalPathStoreTask to a node. It never reaches a store.
package stores

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

type reconciler struct {
	*cluster.View

	admission admissionclient.AdmissionregistrationV1Interface
}

// Add registers the reconcilers.
func Add(mgr manager.Manager, view *cluster.View, admission admissionclient.AdmissionregistrationV1Interface) error {
	r := reconciler{View: view, admission: admission}
	role := kube.Name(func(client.Object) string { return cluster.StoresRole })

	return errors.Join(
		kube.NewController(mgr, "store-access", 1).
			WatchesMetadata(&corev1.Secret{}, role).
			Watches(&rbacv1.Role{}, role).
			Complete(kube.Step(r.grant)),
		kube.NewController(mgr, "store-tasks", 1).
			Watches(&api.LocalPathStoreTask{}, kube.Name(client.Object.GetName)).
			Complete(kube.Step(r.step)),
	)
}

// grant keeps the nodes' Role to the Secrets that are stores. It reads them from the server, so that no cache holds them.
func (r reconciler) grant(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	role, err := kube.Find[rbacv1.Role](ctx, r, r.Namespace, key.Name)
	if role == nil {
		return 0, err
	}
	var secrets corev1.SecretList
	if err := r.Server.List(ctx, &secrets, client.InNamespace(r.Namespace)); err != nil {
		return 0, err
	}

	var names []string
	for i := range secrets.Items {
		if secret := &secrets.Items[i]; backup.IsStore(secret) {
			names = append(names, secret.Name)
			r.warnOfSecret(secret)
		}
	}
	slices.Sort(names)

	writer := r.Logging("Set the Secrets that nodes may read", "they are the backup stores", "secrets", names)
	err = kube.Change(ctx, writer, role, func() {
		// A rule with no names would cover every Secret.
		role.Rules = nil
		if len(names) > 0 {
			role.Rules = []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: names}}
		}
	})
	return cluster.RemindInterval, errors.Join(err, r.guardNamespace(ctx, len(names) > 0))
}

func (r reconciler) warnOfSecret(secret *corev1.Secret) {
	store, err := backup.ParseStore(secret)
	switch {
	case err != nil:
		r.Events.Warn(secret, "InvalidStore", "The Secret cannot be used as a store: %v", err)
	case len(store.Ignored) > 0:
		r.Events.Warn(secret, "IgnoredKeys", "The keys %q are no settings that localpath takes, and are ignored: see docs/backups.md", store.Ignored)
	}
}

package migrate

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// Undo hands the classes and their volumes back to rancher's provisioner, with those that were made since the switch.
func (m Migration) Undo(ctx context.Context) error {
	p, err := m.find(ctx)
	if err != nil {
		return err
	}
	if p.install.Deployment == nil {
		return errors.New("rancher's provisioner is not installed, so nothing would serve its classes: install it again first. " +
			"To hand back only volumes, give PVs or --class")
	}

	all, err := m.replacements(ctx, p, m.undoingFor)
	if err != nil {
		return err
	}

	key := client.ObjectKeyFromObject(p.install.Deployment)
	replicas := max(p.record.Replicas, ptr.Deref(p.install.Deployment.Spec.Replicas, 1), 1)
	planning := m.Admin
	planning.Say = func(format string, args ...any) { m.Say("plan: "+format, args...) }
	planning.Say("scale deployment %s to %d, and stop serving %s", key, replicas, p.install.Provisioner)
	if err := planning.CheckAll(ctx, all, true); err != nil {
		return fmt.Errorf("%w\nNothing has been changed", err)
	}
	if m.DryRun {
		return nil
	}

	if err := m.handBack(ctx, p, replicas); err != nil {
		return fmt.Errorf("%w\nThe undoing is not finished: run the same command again", err)
	}

	m.Say("Rancher's provisioner has its classes and volumes back. Its paths stay as retired pools: see localpath forget-pool")
	return nil
}

// undoingFor leaves another driver's PV alone, as the switch did. A PV that is absent is in mid-replacement.
func (m Migration) undoingFor(ctx context.Context, name string, _ *storagev1.StorageClass) (api.Operation, error) {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, m, "", name)
	if pv != nil && kube.HandleOf(pv) == "" && kube.HostPathOf(pv) == "" {
		return "", nil
	}
	return api.OperationUndo, err
}

// handBack starts rancher first, since from then on we make no more volumes in its classes.
func (m Migration) handBack(ctx context.Context, p *plan, replicas int32) error {
	err := m.Until(ctx, func() error {
		_, err := m.scale(ctx, client.ObjectKeyFromObject(p.install.Deployment), replicas)
		return err
	})
	if err != nil {
		return err
	}

	for _, name := range p.record.ExpandedClasses {
		if err := m.changeClass(ctx, name, func(class *storagev1.StorageClass) { class.AllowVolumeExpansion = nil }); err != nil {
			return err
		}
	}

	all, err := m.replacements(ctx, p, m.undoingFor)
	if err != nil {
		return err
	}
	if err := m.ReplaceAll(ctx, all); err != nil {
		return err
	}

	// A later switch must read rancher's configuration as it is by then.
	copied := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: rancher.MapName}}
	if p.install.Deployment.Namespace != m.Namespace {
		if err := m.Delete(ctx, copied); client.IgnoreNotFound(err) != nil {
			return err
		}
	}

	// The roots stay, since the nodes remember those pools.
	return m.save(ctx, rancher.Switch{PoolRoots: p.record.PoolRoots})
}

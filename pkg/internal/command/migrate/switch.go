package migrate

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// Helm's server-side apply would conflict with any other manager of the node pods' fields.
const fieldManager = "helm"

// Switch takes over rancher's classes and volumes. It shows its plan, and makes every check before any change.
func (m Migration) Switch(ctx context.Context) error {
	p, err := m.makePlan(ctx)
	if err != nil {
		return fmt.Errorf("%w\nNothing has been changed", err)
	}

	m.show(p)
	if m.DryRun {
		return nil
	}

	// Rancher is stopped only once we could do its work, and its PVs are adopted only once it makes no more.
	for _, step := range []func(context.Context, *plan) error{
		m.recordWhatWas, m.addRoots, m.copyConfig, m.awaitPools, m.takeOverClasses, m.stopRancher, m.adoptVolumes,
	} {
		if err := step(ctx, p); err != nil {
			return fmt.Errorf("%w\nThe switch is not finished: run the same command again, or localpath adopt --undo", err)
		}
	}

	m.Say("The switch is done. To go back: localpath adopt --undo")
	if advice := p.install.RemovalAdvice(); advice != "" {
		m.Say("To remove rancher's provisioner and keep its class: %s", advice)
	}
	return nil
}

func (m Migration) show(p *plan) {
	for _, root := range p.newRoots {
		m.Say("plan: mount %s in the driver's pods, which restarts those and no others", root)
	}

	if p.configMap.Namespace == m.Namespace {
		m.Say("plan: use the copy of rancher's configuration in ConfigMap %s/%s", m.Namespace, rancher.MapName)
	} else {
		m.Say("plan: copy ConfigMap %s to namespace %s", client.ObjectKeyFromObject(p.configMap), m.Namespace)
	}
	for _, note := range p.config.Notes {
		m.Say("plan: do without %s", note)
	}

	for _, class := range p.install.Classes {
		m.Say("plan: serve StorageClass %s, and let its claims grow", class.Name)
	}
	if d := p.install.Deployment; d != nil && rancher.RunsIn(d) {
		m.Say("plan: scale deployment %s to 0", client.ObjectKeyFromObject(d))
	}
	for _, line := range p.volumeLines {
		m.Say("plan: %s", line)
	}
}

// recordWhatWas comes first, so that any later step can be undone.
func (m Migration) recordWhatWas(ctx context.Context, p *plan) error {
	p.record.PoolRoots = sets.List(sets.New(p.record.PoolRoots...).Insert(p.config.AllPaths()...))

	if d := p.install.Deployment; d != nil {
		p.record.Deployment = client.ObjectKeyFromObject(d)
		p.record.Replicas = max(p.record.Replicas, ptr.Deref(d.Spec.Replicas, 1))
	}

	for _, class := range p.install.Classes {
		if !ptr.Deref(class.AllowVolumeExpansion, false) && !slices.Contains(p.record.ExpandedClasses, class.Name) {
			p.record.ExpandedClasses = append(p.record.ExpandedClasses, class.Name)
		}
	}
	return m.save(ctx, p.record)
}

func (m Migration) save(ctx context.Context, record rancher.Switch) error {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: rancher.SwitchMapName}}
	_, err := controllerutil.CreateOrPatch(ctx, m, stored, func() error {
		stored.Data = record.Data()
		return nil
	})
	return err
}

func (m Migration) addRoots(ctx context.Context, p *plan) error {
	return m.Until(ctx, func() error {
		daemonSet, err := m.daemonSet(ctx)
		if err != nil {
			return err
		}

		return kube.Change(ctx, client.WithFieldOwner(m, fieldManager), daemonSet, func() {
			for _, root := range p.newRoots {
				config.AddRoot(&daemonSet.Spec.Template.Spec, root)
			}
		})
	})
}

// copyConfig is needed because the original goes when rancher is removed.
func (m Migration) copyConfig(ctx context.Context, p *plan) error {
	if p.configMap.Namespace == m.Namespace && p.configMap.Name == rancher.MapName {
		return nil
	}

	return m.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: rancher.MapName},
		Data:       p.configMap.Data,
		BinaryData: p.configMap.BinaryData,
	})
}

// awaitPools waits for every Ready node to serve rancher's paths.
func (m Migration) awaitPools(ctx context.Context, p *plan) error {
	return m.Until(ctx, func() error {
		var nodes api.LocalPathNodeList
		if err := m.List(ctx, &nodes); err != nil {
			return err
		}

		for i := range nodes.Items {
			if err := m.checkServesPaths(ctx, p, &nodes.Items[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (m Migration) checkServesPaths(ctx context.Context, p *plan, ours *api.LocalPathNode) error {
	node, err := kube.Find[corev1.Node](ctx, m, "", ours.Spec.NodeName)
	if node == nil || !kube.IsReady(node) || ours.Spec.GoneSince != nil || ours.Status.OS != "linux" {
		return err
	}

	wanted, err := p.config.AddPools(nil, node.Name)
	if err != nil {
		return err
	}

	for _, theirs := range wanted {
		at := slices.IndexFunc(ours.Status.Pools, func(pool api.Pool) bool { return pool.Path == theirs.Path && !pool.Removed })
		switch {
		case at < 0 && ours.Status.ConfigError != "":
			return admin.Waiting("node %s, which cannot use its configuration: %s", node.Name, ours.Status.ConfigError)
		case at < 0:
			return admin.Waiting("the driver on node %s to serve %s", node.Name, theirs.Path)
		case ours.Status.Pools[at].Offline == "":
		case slices.Contains(p.newRoots, theirs.Path):
			return admin.Waiting("the driver on node %s to restart and serve %s; if this lasts, see localpath doctor", node.Name, theirs.Path)
		default:
			return admin.Waiting("node %s: %s", node.Name, ours.Status.Pools[at].Offline)
		}
	}
	return nil
}

func (m Migration) takeOverClasses(ctx context.Context, p *plan) error {
	for _, class := range p.install.Classes {
		err := m.changeClass(ctx, class.Name, func(class *storagev1.StorageClass) {
			class.AllowVolumeExpansion = new(true)
			rancher.Detach(class)
		})
		if err != nil {
			return err
		}
	}

	p.record.Provisioner = p.install.Provisioner
	return m.save(ctx, p.record)
}

func (m Migration) changeClass(ctx context.Context, name string, change func(*storagev1.StorageClass)) error {
	return m.Until(ctx, func() error {
		class, err := kube.Find[storagev1.StorageClass](ctx, m, "", name)
		if class == nil {
			return err
		}
		return kube.Change(ctx, m, class, func() { change(class) })
	})
}

func (m Migration) stopRancher(ctx context.Context, p *plan) error {
	if p.install.Deployment == nil {
		return nil
	}

	key := client.ObjectKeyFromObject(p.install.Deployment)
	return m.Until(ctx, func() error {
		deployment, err := m.scale(ctx, key, 0)
		if deployment == nil || err != nil {
			return err
		}

		// A Deployment does not count a pod that is ending, and that pod could still write a PV.
		var pods corev1.PodList
		selector := client.MatchingLabels(deployment.Spec.Template.Labels)
		if err := m.List(ctx, &pods, client.InNamespace(key.Namespace), selector); err != nil {
			return err
		}

		isAlive := func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
		if rancher.RunsIn(deployment) || slices.ContainsFunc(pods.Items, isAlive) {
			return admin.Waiting("the pods of deployment %s to end", key)
		}
		return nil
	})
}

// scale returns nil if the Deployment does not exist.
func (m Migration) scale(ctx context.Context, key client.ObjectKey, replicas int32) (*appsv1.Deployment, error) {
	deployment, err := kube.Find[appsv1.Deployment](ctx, m, key.Namespace, key.Name)
	if deployment == nil {
		return nil, err
	}
	return deployment, kube.Change(ctx, m, deployment, func() { deployment.Spec.Replicas = &replicas })
}

// adoptVolumes lists the PVs again, since rancher may have made more until it stopped.
func (m Migration) adoptVolumes(ctx context.Context, p *plan) error {
	all, err := m.replacements(ctx, p, m.operationFor)
	if err != nil {
		return err
	}
	return m.ReplaceAll(ctx, all)
}

// Package migrate is the switch from rancher's local-path-provisioner, and its undoing.
// Each step is one that can be repeated, and leaves a cluster that works, so an interrupted switch is simply run again.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	daemonSetName  = "localpath-node"
	controllerName = "localpath-controller"
)

// Migration acts on one cluster.
type Migration struct {
	admin.Admin

	// RestartPods and Reserve are as for one PV.
	RestartPods, Reserve bool
}

// plan is what the switch has found.
type plan struct {
	install rancher.Install
	record  rancher.Switch
	// configMap is the copy in our namespace if there is one, else rancher's own.
	configMap *corev1.ConfigMap
	config    *rancher.Config
	newRoots  []string
	// volumeLines say what becomes of each PV.
	volumeLines []string
}

// makePlan returns every refusal, and changes nothing.
func (m Migration) makePlan(ctx context.Context) (*plan, error) {
	if err := m.CheckAPI(ctx, &api.LocalPathReplacementList{}); err != nil {
		return nil, err
	}

	p, err := m.find(ctx)
	if err != nil {
		return nil, err
	}

	if err := m.readConfig(ctx, p); err != nil {
		return nil, err
	}
	return p, errors.Join(m.checkInstall(ctx, p), checkClasses(p), m.checkPools(ctx, p), m.checkVolumes(ctx, p))
}

func (m Migration) find(ctx context.Context) (*plan, error) {
	record, err := rancher.ReadSwitch(ctx, m, m.Namespace)
	if err != nil {
		return nil, err
	}

	install, err := rancher.FindInstall(ctx, m, record.Provisioner)
	return &plan{record: record, install: install}, err
}

func (m Migration) readConfig(ctx context.Context, p *plan) (err error) {
	p.configMap, err = kube.Find[corev1.ConfigMap](ctx, m, m.Namespace, rancher.MapName)
	if err != nil {
		return err
	}

	if p.configMap == nil {
		p.configMap, err = p.install.FindConfigMap(ctx, m)
		if err != nil {
			return err
		}
	}

	p.config, err = rancher.ParseConfigMap(p.configMap)
	return err
}

// checkInstall looks at localpath's own objects, and notes the roots that the node pods lack.
func (m Migration) checkInstall(ctx context.Context, p *plan) error {
	daemonSet, err := m.daemonSet(ctx)
	if err != nil {
		return err
	}

	for _, path := range p.config.AllPaths() {
		if config.AddRoot(&daemonSet.Spec.Template.Spec, path) {
			p.newRoots = append(p.newRoots, path)
		}
	}

	controller, err := kube.Find[appsv1.Deployment](ctx, m, m.Namespace, controllerName)
	if controller == nil {
		return err
	}

	// A Deployment that Kubernetes has never looked at says nothing: the controller may run outside the cluster.
	if controller.Status.ObservedGeneration > 0 && controller.Status.AvailableReplicas == 0 {
		return fmt.Errorf("the controller is not running: see kubectl -n %s describe deployment %s", m.Namespace, controllerName)
	}

	for _, arg := range controller.Spec.Template.Spec.Containers[0].Args {
		served, isFlag := strings.CutPrefix(arg, "--rancher-provisioner=")
		if isFlag && served != p.install.Provisioner {
			return fmt.Errorf("the controller is told to serve %s, but rancher runs as %s: set the chart's rancher.enabled to false", served, p.install.Provisioner)
		}
	}
	return nil
}

func (m Migration) daemonSet(ctx context.Context) (*appsv1.DaemonSet, error) {
	daemonSet, err := kube.Find[appsv1.DaemonSet](ctx, m, m.Namespace, daemonSetName)
	if daemonSet == nil {
		return nil, cmp.Or(err, fmt.Errorf("there is no daemonset %s/%s: install localpath first, or give --install-namespace", m.Namespace, daemonSetName))
	}
	return daemonSet, nil
}

// checkClasses refuses if stopping rancher would leave a class with no provisioner.
func checkClasses(p *plan) (refusals error) {
	for _, class := range p.install.Classes {
		refusals = errors.Join(refusals, placement.ParseRancherClass(&class, p.config).Invalid)
	}
	return refusals
}

// checkPools refuses paths of rancher's that overlap a pool of ours.
func (m Migration) checkPools(ctx context.Context, p *plan) (refusals error) {
	var nodes api.LocalPathNodeList
	if err := m.List(ctx, &nodes); err != nil {
		return err
	}

	for _, node := range nodes.Items {
		if _, err := p.poolsOn(&node); err != nil && node.Spec.GoneSince == nil {
			refusals = errors.Join(refusals, fmt.Errorf("node %s: %w", node.Spec.NodeName, err))
		}
	}
	return refusals
}

// poolsOn returns the pools that a node will have.
func (p *plan) poolsOn(node *api.LocalPathNode) ([]volume.PoolConfig, error) {
	var pools []volume.PoolConfig
	for _, pool := range node.Status.Pools {
		pools = append(pools, volume.DefaultPool(pool.Name, pool.Path))
	}
	return p.config.AddPools(pools, node.Spec.NodeName)
}

// replacements returns the work that is left for the classes' PVs. Choose returns "" for a PV that needs none.
func (m Migration) replacements(
	ctx context.Context, p *plan, choose func(ctx context.Context, pv string, class *storagev1.StorageClass) (api.Operation, error),
) (all []admin.Replacement, err error) {
	for _, class := range p.install.Classes {
		names, err := m.PVsOfClass(ctx, class.Name)
		if err != nil {
			return nil, err
		}

		for _, name := range names {
			operation, err := choose(ctx, name, &class)
			if err != nil {
				return nil, err
			}

			if operation != "" {
				spec := api.ReplacementSpec{Operation: operation, RestartPods: m.RestartPods, Reserve: m.Reserve}
				all = append(all, admin.Replacement{PV: name, Spec: spec})
			}
		}
	}
	return all, nil
}

// operationFor returns "" for a PV that is as it should be.
func (m Migration) operationFor(ctx context.Context, name string, class *storagev1.StorageClass) (api.Operation, error) {
	journal, err := replacement.UnfinishedOf(ctx, m, m.Namespace, name)
	if err != nil {
		return "", err
	}
	if journal != nil && journal.Operation == api.OperationKeepOwnership {
		return journal.Operation, nil
	}

	pv, err := kube.Find[corev1.PersistentVolume](ctx, m, "", name)
	switch {
	case err != nil:
		return "", err
	case journal != nil || (pv != nil && kube.HostPathOf(pv) != ""):
		return api.OperationAdopt, nil
	case pv != nil && rancher.GetsFSGroupWrongly(pv, class):
		return api.OperationKeepOwnership, nil
	}
	return "", nil
}

func (m Migration) checkVolumes(ctx context.Context, p *plan) (refusals error) {
	all, err := m.replacements(ctx, p, m.operationFor)
	if err != nil {
		return err
	}

	for _, r := range all {
		lines, err := m.checkVolume(ctx, p, r)
		if err != nil {
			refusals = errors.Join(refusals, fmt.Errorf("%s: %w", r.PV, err))
		}
		for _, line := range lines {
			p.volumeLines = append(p.volumeLines, r.PV+": "+line)
		}
	}
	return refusals
}

// checkVolume checks an adoption against the pools that its node will have, which it may not have yet.
func (m Migration) checkVolume(ctx context.Context, p *plan, r admin.Replacement) ([]string, error) {
	return m.Check(ctx, r, func(host topology.Host) (topology.Host, error) {
		if !kube.IsReady(host.Node) {
			return host, kube.Refuse("its node %s is NotReady: bring that node back. "+
				"If it is gone for good, delete this claim together with its pod's other claims there", host.Node.Name)
		}

		pools, err := p.poolsOn(host.Disks)
		host.Disks = host.Disks.DeepCopy()
		for _, pool := range pools[min(len(host.Disks.Status.Pools), len(pools)):] {
			host.Disks.Status.Pools = append(host.Disks.Status.Pools, api.Pool{Name: pool.Name, Path: pool.Path, Condition: api.PoolOnline})
		}

		// A pool that waits for its root comes online with it.
		roots := config.Roots{Paths: p.newRoots}
		for i, pool := range host.Disks.Status.Pools {
			if roots.Cover(pool.Path) && pool.Outage == "" {
				host.Disks.Status.Pools[i].Offline = ""
			}
		}
		return host, err
	})
}

package replacement

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func (p Planner) planEject(ctx context.Context, plan *Plan) error {
	if kube.HostPathOf(plan.Old) != "" {
		plan.say("is a plain PV already")
		return nil
	}

	node, dir, err := p.startPlain(ctx, plan)
	if err != nil {
		return err
	}

	// Kubelet applies fsGroup to a local PV, which a volume that has never had it may not survive.
	volumeType := rancher.Local
	if plan.Old.Spec.CSI.Driver == volume.HostPathDriverName {
		if len(plan.Old.Spec.MountOptions) > 0 {
			return kube.Refuse("it would be a hostPath PV, which kubelet does not mount with options: remove the PV's mountOptions first")
		}
		volumeType = rancher.HostPath
	}
	plan.New.Spec.PersistentVolumeSource = volumeType.SourceAt(dir)
	plan.New.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	plan.say("becomes a %s PV at %s on node %s, with policy Retain", volumeType, dir, node.Name)
	return nil
}

func (p Planner) planUndo(ctx context.Context, plan *Plan) error {
	if kube.HostPathOf(plan.Old) != "" {
		plan.say("is a plain PV already")
		return nil
	}

	class, err := kube.Find[storagev1.StorageClass](ctx, p.Cache, "", plan.Old.Spec.StorageClassName)
	if err != nil {
		return err
	}
	if class == nil || class.Provisioner == volume.DriverName {
		return kube.Refuse("its class %q is not one of rancher's, so there is no provisioner to go back to: see localpath eject", plan.Old.Spec.StorageClassName)
	}

	volumeType, err := p.formerType(ctx, plan.Old)
	if err != nil {
		return err
	}

	node, dir, err := p.startPlain(ctx, plan)
	if err != nil {
		return err
	}

	volumeType.HandBack(plan.New, class.Provisioner, node.Name, dir)
	plan.say("becomes a %s PV of %s at %s on node %s", volumeType, class.Provisioner, dir, node.Name)
	return nil
}

// startPlain checks that a volume can be a plain PV, and starts one that needs nothing of ours. It lacks its source.
func (p Planner) startPlain(ctx context.Context, plan *Plan) (node *corev1.Node, dir string, err error) {
	host, err := p.hostOfOurs(ctx, plan.Old)
	if err != nil {
		return nil, "", err
	}

	dir, err = p.directoryOf(ctx, plan.Old)
	if err != nil {
		return nil, "", err
	}
	if err := p.checkOnlyPV(ctx, plan.Old); err != nil {
		return nil, "", err
	}
	if err := p.checkOnlyCopy(ctx, plan.Old); err != nil {
		return nil, "", err
	}

	byHostname, err := p.hostnameSuffices(ctx, host.Node)
	if err != nil {
		return nil, "", err
	}

	plan.start()
	topology.IdentityOf(host.Node).Pin(plan.New, p.Affinity)
	delete(plan.New.Annotations, volumehelpers.AnnDynamicallyProvisioned)
	delete(plan.New.Labels, api.NodeIDLabel)

	if byHostname {
		plan.New.Spec.NodeAffinity = topology.ByHostname(host.Node.Labels[corev1.LabelHostname])
	} else {
		plan.say("the hostname label cannot lead this scheduler to that node, so keep its label %s", api.NodeIDLabel)
	}
	return host.Node, dir, nil
}

func (p Planner) directoryOf(ctx context.Context, pv *corev1.PersistentVolume) (string, error) {
	object, err := kube.Find[api.LocalPathVolume](ctx, p.Cache, "", topology.ObjectName(kube.HandleOf(pv)))
	if err != nil {
		return "", err
	}

	attributes, _ := volume.ParseAttributes(pv.Spec.CSI.VolumeAttributes)
	switch {
	case object == nil || object.Status.Phase != api.PhaseReady:
		return "", kube.Refuse("its node does not report it ready: see localpath doctor")
	case object.Status.Form != string(volume.Directory):
		return "", kube.Refuse("it is of kind %s, and only a directory can be a plain PV: copy its data with a pod", object.Status.Form)
	case attributes.SubPath.IsSet():
		return "", kube.Refuse("its pods see only a subPath, which a plain PV cannot give them: copy its data with a pod")
	}
	return object.Status.Path, nil
}

// checkOnlyPV refuses a volume that another PV names. That PV would lose its data, or have it deleted.
func (p Planner) checkOnlyPV(ctx context.Context, pv *corev1.PersistentVolume) error {
	var all corev1.PersistentVolumeList
	if err := p.Cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}

	for i := range all.Items {
		other := &all.Items[i]
		if other.Name != pv.Name && kube.HandleOf(other) == kube.HandleOf(pv) {
			return kube.Refuse("PV %s names the same volume, which localpath would no longer serve: "+
				"set that PV to Retain and delete it first", other.Name)
		}
	}
	return nil
}

// checkOnlyCopy refuses a volume that has a copy on another node, or is to get one. A copy is discarded only while
// localpath serves its volume, so it would keep its room for ever.
func (p Planner) checkOnlyCopy(ctx context.Context, pv *corev1.PersistentVolume) error {
	if policy, _ := volume.PolicyOf(pv.Annotations); policy.WantsStandby() && pv.Spec.ClaimRef != nil {
		return kube.Refuse("a plain PV can have no standby: first run localpath standby --off -n %s %s", pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
	}

	all, err := replicas.List(ctx, p.Server, kube.HandleOf(pv), false)
	if err != nil {
		return err
	}
	var named *api.LocalPathReplica
	for i := range all {
		r := &all[i]
		if r.Spec.Role == api.RoleServing {
			continue
		}
		// One purge removes every copy, so the refusal must be about the one that is most missed.
		if named == nil || replicas.MayHoldLostWrites(r) {
			named = r
		}
	}
	if named == nil {
		return nil
	}
	return p.explainCopy(ctx, named)
}

// explainCopy says how a copy can be got rid of. One that goes by itself is waited for.
func (p Planner) explainCopy(ctx context.Context, r *api.LocalPathReplica) error {
	spare := r.Spec
	node, err := kube.Find[corev1.Node](ctx, p.Cache, "", spare.NodeName)
	switch {
	case err != nil:
		return err
	case node != nil && !kube.IsReady(node):
		return kube.Refuse("it has a copy on node %[1]s, which is NotReady and so cannot remove it: "+
			"bring that node back, or if it is off for good, run kubectl delete node %[1]s", node.Name)
	case spare.IsStandby():
		return fmt.Errorf("%w for its standby on node %s to go, which stays while another claim of its pod asks for one", heal.ErrWaiting, spare.NodeName)
	case spare.Discard || (spare.Role == api.RoleFollowing && !spare.Diverged):
		return fmt.Errorf("%w for its copy on node %s to go", heal.ErrWaiting, spare.NodeName)
	case replicas.MayHoldLostWrites(r):
		return kube.Refuse("its copy on node %[1]s may have writes that the volume lacks, and nothing would remove it afterwards: "+
			"keep it with localpath import --replica %[2]s --claim NAMESPACE/NAME, "+
			"or remove all its fenced copies for good with localpath purge --replicas %[2]s", spare.NodeName, spare.Handle)
	}
	return kube.Refuse("it has a fenced copy on node %s, which nothing would remove afterwards: first run localpath purge --replicas %s", spare.NodeName, spare.Handle)
}

func (p Planner) hostnameSuffices(ctx context.Context, node *corev1.Node) (bool, error) {
	label := node.Labels[corev1.LabelHostname]

	var alike corev1.NodeList
	if err := p.Cache.List(ctx, &alike, client.MatchingLabels{corev1.LabelHostname: label}); err != nil {
		return false, err
	}
	return len(alike.Items) == 1 && (label == node.Name || p.Affinity == topology.Joined), nil
}

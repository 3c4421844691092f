// Package replacement works out how a PV is replaced, and keeps the journal of that. The command line uses it to check
// and to show what it will ask for, and the controller to do it. Planning changes nothing.
package replacement

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Planner plans replacements in one cluster.
type Planner struct {
	// Cache may be a moment behind. Server must not be.
	Cache, Server client.Reader
	// Namespace is the one that localpath is installed in.
	Namespace string
	// Affinity is the form for a request that names none. It is never topology.Auto.
	Affinity topology.Form
	// Foresee is nil unless an adoption is checked ahead of changes to its node.
	Foresee Foresight
}

// Foresight returns a host as it will be.
type Foresight func(topology.Host) (topology.Host, error)

// Plan is how one PV is to be replaced.
type Plan struct {
	Old *corev1.PersistentVolume
	// New is nil if there is nothing to do. An adoption's lacks its attributes until SetVolume is called.
	New *corev1.PersistentVolume
	// Adoption is the object that must be ready before the old PV is touched, or nil.
	Adoption *api.LocalPathVolume
	// Pods are those to restart.
	Pods []corev1.Pod
	// Lines say what will be done, for a person.
	Lines []string
}

func (p *Plan) say(format string, args ...any) {
	p.Lines = append(p.Lines, fmt.Sprintf(format, args...))
}

// start makes the new PV a copy of the old one.
func (p *Plan) start() {
	p.New = &corev1.PersistentVolume{Spec: *p.Old.Spec.DeepCopy()}
	p.New.Name = p.Old.Name
	p.New.Labels = maps.Clone(p.Old.Labels)
	p.New.Annotations = maps.Clone(p.Old.Annotations)
}

// Plan checks a request against the cluster as it is now.
func (p Planner) Plan(ctx context.Context, name string, spec api.ReplacementSpec) (*Plan, error) {
	old, err := kube.Find[corev1.PersistentVolume](ctx, p.Server, "", name)
	if err != nil {
		return nil, err
	}
	if old == nil {
		return nil, kube.Refuse("there is no such PV: see kubectl get pv")
	}
	if spec.UID != "" && spec.UID != old.UID {
		return nil, kube.Refuse("the request is for the PV with UID %s, but the one of that name has UID %s: ask again", spec.UID, old.UID)
	}

	old.ManagedFields = nil
	plan := &Plan{Old: old}
	p.Affinity = cmp.Or(topology.Form(spec.HostnameAffinity), p.Affinity)
	if err := p.planOperation(ctx, plan, spec); err != nil {
		return nil, err
	}
	if plan.New == nil {
		return plan, nil
	}

	if old.DeletionTimestamp != nil || kube.IsReclaimed(old) {
		return nil, kube.Refuse("it is being deleted or reclaimed: to keep a Released PV, set it to Retain")
	}
	if old.Labels[heal.SetLabel] != "" {
		return nil, kube.Refuse("its claim is being replaced by an empty one, since its node or its data was lost")
	}
	if err := p.checkClaim(ctx, old); err != nil {
		return nil, err
	}
	return plan, p.planRestarts(ctx, plan, spec.RestartPods)
}

// checkClaim refuses a bound PV whose claim is on its way out. Restarting its pod would be the end of that claim.
func (p Planner) checkClaim(ctx context.Context, pv *corev1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	if ref == nil || pv.Status.Phase != corev1.VolumeBound {
		return nil
	}

	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, p.Server, ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	if claim == nil || claim.UID != ref.UID || claim.DeletionTimestamp != nil {
		return kube.Refuse("its claim %s/%s is being deleted: wait until that is gone, and to keep its data set the PV to Retain first",
			ref.Namespace, ref.Name)
	}
	return nil
}

func (p Planner) planOperation(ctx context.Context, plan *Plan, spec api.ReplacementSpec) error {
	switch spec.Operation {
	case api.OperationAdopt:
		return p.planAdopt(ctx, plan, spec.Reserve)
	case api.OperationKeepOwnership:
		return p.planKeepOwnership(ctx, plan)
	case api.OperationRepin:
		return p.planRepin(ctx, plan)
	case api.OperationEject:
		return p.planEject(ctx, plan)
	case api.OperationUndo:
		return p.planUndo(ctx, plan)
	}
	return kube.Refuse("the operation %q is unknown to this release: upgrade the controller", spec.Operation)
}

func (p Planner) planRestarts(ctx context.Context, plan *Plan, allowed bool) error {
	pods, err := Users(ctx, p.Server, plan.Old)
	if err != nil {
		return err
	}

	for _, pod := range pods {
		if err := checkRestart(&pod, allowed); err != nil {
			return err
		}
		if err := p.checkCanEnd(ctx, &pod); err != nil {
			return err
		}
		plan.say("restarts pod %s/%s", pod.Namespace, pod.Name)
	}
	plan.Pods = pods
	return nil
}

// checkCanEnd refuses a pod that no kubelet would stop. Its claim would have no PV until its node is back.
func (p Planner) checkCanEnd(ctx context.Context, pod *corev1.Pod) error {
	node, err := kube.Find[corev1.Node](ctx, p.Cache, "", pod.Spec.NodeName)
	if node == nil || kube.IsReady(node) {
		return err
	}
	return kube.Refuse("pod %s/%s uses it, and cannot be restarted while node %s is NotReady: bring that node back first",
		pod.Namespace, pod.Name, node.Name)
}

// checkRestart refuses a pod that may not be restarted, or that nothing would make again.
func checkRestart(pod *corev1.Pod, allowed bool) error {
	if !allowed {
		return kube.Refuse("pod %s/%s uses it: stop that pod, or give --restart-pods", pod.Namespace, pod.Name)
	}
	if metav1.GetControllerOf(pod) == nil {
		return kube.Refuse("pod %s/%s uses it, and has no owner to make it again: stop that pod yourself", pod.Namespace, pod.Name)
	}
	return nil
}

// Users returns the pods that have a node and use a bound PV's claim.
func Users(ctx context.Context, server client.Reader, pv *corev1.PersistentVolume) ([]corev1.Pod, error) {
	ref := pv.Spec.ClaimRef
	if ref == nil || pv.Status.Phase != corev1.VolumeBound {
		return nil, nil
	}

	pods, err := kube.PodsUsing(ctx, server, ref.Namespace, ref.Name)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }), err
}

// HostOf returns the Node that serves an id now.
func HostOf(ctx context.Context, reader client.Reader, id string) (topology.Host, error) {
	ours, err := kube.Find[api.LocalPathNode](ctx, reader, "", id)
	if err != nil {
		return topology.Host{}, err
	}

	var node *corev1.Node
	if ours != nil {
		node, err = kube.Find[corev1.Node](ctx, reader, "", ours.Spec.NodeName)
	}
	if err != nil {
		return topology.Host{}, err
	}

	if node == nil || kube.NodeIDOf(node) != id {
		return topology.Host{}, kube.Refuse("no node serves id %q now: bring that node back first", id)
	}
	return topology.Host{Node: node, Disks: ours}, nil
}

// hostOfOurs returns the host of a PV that must be localpath's.
func (p Planner) hostOfOurs(ctx context.Context, pv *corev1.PersistentVolume) (topology.Host, error) {
	if kube.HandleOf(pv) == "" {
		return topology.Host{}, kube.Refuse("it is not localpath's: see localpath adopt")
	}
	object, err := kube.Find[api.LocalPathVolume](ctx, p.Server, "", topology.ObjectName(kube.HandleOf(pv)))
	if err != nil {
		return topology.Host{}, err
	}
	if object != nil {
		if err := replicas.CheckSettled(ctx, p.Server, object); err != nil {
			return topology.Host{}, err
		}
	}
	return HostOf(ctx, p.Cache, topology.IDOf(pv))
}

func (p Planner) planRepin(ctx context.Context, plan *Plan) error {
	host, err := p.hostOfOurs(ctx, plan.Old)
	if err != nil {
		return err
	}

	plan.start()
	topology.IdentityOf(host.Node).Pin(plan.New, p.Affinity)
	if equality.Semantic.DeepEqual(plan.New.Spec, plan.Old.Spec) {
		plan.New = nil
		plan.say("names node %s already", host.Node.Name)
		return nil
	}

	plan.say("is pinned to node %s", host.Node.Name)
	return nil
}

// EntryForMove returns the plan that points a PV to the pool and the epoch of a replica on a node. It restarts no pod.
func EntryForMove(old *corev1.PersistentVolume, node topology.Identity, form topology.Form, replica volume.Attributes) Entry {
	plan := Plan{Old: old.DeepCopy()}
	plan.Old.ManagedFields = nil
	plan.start()
	node.Pin(plan.New, form)
	metav1.SetMetaDataAnnotation(&plan.New.ObjectMeta, replicas.MovedFromAnnotation, topology.IDOf(old))

	csi := plan.New.Spec.CSI
	if csi.VolumeAttributes == nil {
		csi.VolumeAttributes = map[string]string{}
	}
	delete(csi.VolumeAttributes, volume.EpochKey)
	maps.Copy(csi.VolumeAttributes, replica.Map())

	plan.New.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	return Entry{Old: plan.Old, New: plan.New, Mark: string(old.UID), Policy: old.Spec.PersistentVolumeReclaimPolicy}
}

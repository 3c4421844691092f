// Package rollbackplan checks a rollback against the cluster, for the command line and the controller alike. It changes nothing.
package rollbackplan

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Plan is a rollback that may begin.
type Plan struct {
	// First is the object of the first member's volume.
	First   *api.LocalPathVolume
	Members []api.VolumeRollbackMember
	// Pods are those that will be evicted.
	Pods []corev1.Pod
}

// Make checks a request against the cluster. The command line asks it first, and the controller again.
func Make(ctx context.Context, server client.Reader, spec api.RollbackSpec) (plan Plan, err error) {
	var sources []rollbackSource
	for _, member := range spec.Members {
		object, source, err := readMember(ctx, server, spec.Namespace, member)
		if err != nil {
			return plan, err
		}
		if err := plan.add(object, source); err != nil {
			return plan, err
		}
		if err := CheckNoBypass(ctx, server, object); err != nil {
			return plan, err
		}
		if err := plan.addPods(ctx, server, spec, member.Claim.Name); err != nil {
			return plan, err
		}
		sources = append(sources, source)
	}
	if err := checkWholeGroups(spec, sources); err != nil {
		return plan, err
	}

	node, err := kube.Find[api.LocalPathNode](ctx, server, "", kube.NodeIDOf(plan.First))
	switch {
	case err != nil:
		return plan, err
	case node == nil || node.Spec.GoneSince != nil:
		return plan, kube.Refuse("node %s, which holds the data, is gone: bring it back", plan.First.Spec.NodeName)
	}
	if err := protocol.Check(node); err != nil {
		return plan, kube.Refuse("%v", err)
	}
	usesBackup := slices.ContainsFunc(sources, func(source rollbackSource) bool { return source.backup != nil })
	if err := protocol.CheckBackups(node); usesBackup && err != nil {
		return plan, kube.Refuse("%v", err)
	}
	return plan, nil
}

// CheckNoBypass refuses a volume that can be written past the driver.
func CheckNoBypass(ctx context.Context, server client.Reader, object *api.LocalPathVolume) error {
	bypasses, err := rancher.ReadBypasses(ctx, server, server, object.Spec.NodeName)
	if err != nil {
		return err
	}
	return bypasses.Check(object.Status.Path)
}

// rollbackSource is a local snapshot, or a backup.
type rollbackSource struct {
	handle string
	backup *api.Backup
	// group is "" for one that was taken alone.
	group     string
	groupSize int
}

func (p *Plan) add(object *api.LocalPathVolume, source rollbackSource) error {
	if p.First == nil {
		p.First = object
	}
	isSame := func(m api.VolumeRollbackMember) bool { return m.Volume == object.Spec.Handle }

	switch {
	case slices.ContainsFunc(p.Members, isSame):
		return kube.Refuse("claim %s is named twice: name it once", object.Spec.Claim.Name)
	case kube.NodeIDOf(object) != kube.NodeIDOf(p.First):
		return kube.Refuse("the claims are on nodes %s and %s: roll back each node's apart", p.First.Spec.NodeName, object.Spec.NodeName)
	}
	p.Members = append(p.Members, api.VolumeRollbackMember{Volume: object.Spec.Handle, Snapshot: source.handle, Backup: source.backup})
	return nil
}

func (p *Plan) addPods(ctx context.Context, server client.Reader, spec api.RollbackSpec, claim string) error {
	pods, err := kube.PodsUsing(ctx, server, spec.Namespace, claim)
	if err != nil {
		return err
	}

	for i := range pods {
		pod := &pods[i]
		isListed := slices.ContainsFunc(p.Pods, func(other corev1.Pod) bool { return other.Name == pod.Name })
		if pod.DeletionTimestamp != nil || pod.Spec.NodeName == "" || isListed {
			continue
		}
		if err := CheckUser(pod, spec.RestartPods); err != nil {
			return err
		}
		p.Pods = append(p.Pods, *pod)
	}
	return nil
}

// CheckUser refuses a rollback that may not evict a pod that uses its claim.
func CheckUser(pod *corev1.Pod, restartPods bool) error {
	switch {
	case metav1.GetControllerOf(pod) == nil:
		return kube.Refuse("pod %s uses the claim, and nothing would make it again after an eviction: delete it yourself first", pod.Name)
	case !restartPods:
		return kube.Refuse("pod %s uses the claim: stop it, or give --restart-pods to have it evicted", pod.Name)
	}
	return nil
}

func checkWholeGroups(spec api.RollbackSpec, sources []rollbackSource) error {
	named := map[string]int{}
	for _, source := range sources {
		named[source.group]++
	}
	for i, source := range sources {
		if named[source.group] < source.groupSize {
			return kube.Refuse("snapshot %s was taken together with %d more, and a group is rolled back whole: name all of it, "+
				"or restore the one snapshot to a new claim", spec.Members[i].Snapshot.Name, source.groupSize-1)
		}
	}
	return nil
}

func readMember(
	ctx context.Context, server client.Reader, namespace string, member api.RollbackMember,
) (object *api.LocalPathVolume, source rollbackSource, err error) {
	object, err = volumeOfClaim(ctx, server, namespace, member.Claim)
	if err != nil {
		return nil, source, err
	}
	owner, content, err := volumesnapshot.ReadyContent(ctx, server, namespace, member.Snapshot.Name)
	if err != nil {
		return nil, source, err
	}
	if owner.UID != member.Snapshot.UID {
		return nil, source, kube.Refuse("VolumeSnapshot %s has UID %s, and not %s: it is a namesake", owner.Name, owner.UID, member.Snapshot.UID)
	}

	// A claim that has been restored has another volume, and its earlier backups are still its own.
	if b := backup.In(content); b != nil {
		if b.Volume != backup.RepositoryOf(object.Spec.Handle) && b.Claim.Name != member.Claim.Name {
			return nil, source, kube.Refuse("backup %s is of claim %s, and not of %s: restore it to a new claim", owner.Name, b.Claim.Name, member.Claim.Name)
		}
		return object, rollbackSource{handle: b.Snapshot, backup: b, group: b.Group, groupSize: int(b.Members)}, nil
	}

	snapshot, err := volumesnapshot.ReadyOnNode(ctx, server, namespace, owner.Name)
	if err != nil {
		return nil, source, err
	}
	group := ptr.Deref(snapshot.Spec.Group, api.SnapshotGroup{})
	source = rollbackSource{handle: snapshot.Spec.Handle, group: group.Handle, groupSize: len(group.Members)}
	return object, source, checkBeside(snapshot, object, namespace, member)
}

// checkBeside refuses a local snapshot that is not of the volume, or not on its node.
func checkBeside(snapshot *api.LocalPathSnapshot, object *api.LocalPathVolume, namespace string, member api.RollbackMember) error {
	// An object that was rebuilt does not know its source. The node checks too.
	source := snapshot.Spec.SourceVolume
	switch {
	case source == object.Spec.Handle && kube.NodeIDOf(snapshot) != kube.NodeIDOf(object):
		return kube.Refuse("snapshot %[1]s was left on node %[2]s, and claim %[3]s is on node %[4]s: first run localpath move -n %[5]s snapshot/%[1]s --to %[4]s",
			member.Snapshot.Name, snapshot.Spec.NodeName, member.Claim.Name, object.Spec.NodeName, namespace)
	case (source != "" && source != object.Spec.Handle) || kube.NodeIDOf(snapshot) != kube.NodeIDOf(object):
		return kube.Refuse("snapshot %s is of volume %s, but claim %s has volume %s: restore it to a new claim",
			member.Snapshot.Name, source, member.Claim.Name, object.Spec.Handle)
	}
	return nil
}

func volumeOfClaim(ctx context.Context, server client.Reader, namespace string, ref api.LocalReference) (*api.LocalPathVolume, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, server, namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	if claim == nil || claim.UID != ref.UID || claim.DeletionTimestamp != nil {
		return nil, kube.Refuse("claim %s with UID %s does not exist, or is being deleted", ref.Name, ref.UID)
	}
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == "Pod" {
		return nil, kube.Refuse("claim %s is deleted with pod %s: restore the snapshot to a new claim", claim.Name, owner.Name)
	}

	pv, err := kube.Find[corev1.PersistentVolume](ctx, server, "", claim.Spec.VolumeName)
	if err != nil {
		return nil, err
	}
	if kube.HandleOf(pv) == "" || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return nil, kube.Refuse("claim %s is not bound to a volume of %s", claim.Name, volume.DriverName)
	}

	object, err := kube.Find[api.LocalPathVolume](ctx, server, "", topology.ObjectName(kube.HandleOf(pv)))
	if err != nil {
		return nil, err
	}
	if object != nil {
		if err := replicas.CheckSettled(ctx, server, object); err != nil {
			return nil, fmt.Errorf("claim %s: %w", claim.Name, err)
		}
	}
	if object == nil || object.Status.Phase != api.PhaseReady {
		return nil, kube.Refuse("the volume of claim %s is not ready, so its present data cannot be kept: see localpath doctor pvc/%s; "+
			"or restore the snapshot to a new claim", claim.Name, claim.Name)
	}
	return object, nil
}

// Deadline returns when a request lapses, unless no pod runs on its claims by then. What they write later is not what its
// author has chosen to give up.
func Deadline(request *api.LocalPathRollback) time.Time {
	return request.CreationTimestamp.Add(ptr.Deref(request.Spec.StartWithin, metav1.Duration{Duration: time.Hour}).Duration)
}

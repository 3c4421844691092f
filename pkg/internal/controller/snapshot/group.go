package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A VolumeGroupSnapshotContent gets one object for each of its volumes. Once all are ready, the snapshot-controller
// makes a VolumeSnapshotContent for each. From then on those stand for the data, as for any other snapshot.

// The snapshot-controller's side of the protocol.
const (
	groupFinalizer         = "groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection"
	groupDeletedAnnotation = "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-deleted"
	memberAnnotation       = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"
)

// groupContentAnnotation names, on a member's object, the content that it was made for.
const groupContentAnnotation = "localpath.io/group-content"

type groupContent = groupv1.VolumeGroupSnapshotContent

// groupOf returns the handles that a content stands for.
func groupOf(c *groupContent) *api.SnapshotGroup {
	if given := c.Spec.Source.GroupSnapshotHandles; given != nil {
		return &api.SnapshotGroup{Handle: given.VolumeGroupSnapshotHandle, Members: given.VolumeSnapshotHandles}
	}

	group := &api.SnapshotGroup{Handle: "groupsnapshot-" + string(c.Spec.VolumeGroupSnapshotRef.UID)}
	for _, source := range c.Spec.Source.VolumeHandles {
		group.Members = append(group.Members, volume.MemberName(volume.ID(group.Handle), source))
	}
	return group
}

func isGroupReleased(c *groupContent) bool {
	unbound := c.Spec.Source.GroupSnapshotHandles != nil && c.Spec.VolumeGroupSnapshotRef.UID == ""
	return c.DeletionTimestamp != nil && (unbound || metav1.HasAnnotation(c.ObjectMeta, groupDeletedAnnotation))
}

func isGroupTaken(c *groupContent) bool {
	return c.Status != nil && ptr.Deref(c.Status.ReadyToUse, false)
}

func (r reconciler) groupStep(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	// The cache may not show yet that the group was taken, or is gone.
	c, err := kube.Find[groupContent](ctx, r.Server, "", key.Name)
	if c == nil || !volume.IsDriver(c.Spec.Driver) {
		return 0, err
	}

	group := groupOf(c)
	switch {
	case isGroupReleased(c):
		return r.releaseGroup(ctx, c, group)
	case isGroupTaken(c) || len(group.Members) == 0:
		return 0, nil
	}

	var members []*api.LocalPathSnapshot
	for i, handle := range group.Members {
		member := cluster.Peek[api.LocalPathSnapshot](ctx, r.View, topology.ObjectName(handle))
		if member != nil {
			members = append(members, member)
			continue
		}

		member, problem := r.memberFor(ctx, c, group, i)
		if problem != nil {
			return problemRetry, r.reportGroupError(ctx, c, problem.Error())
		}
		if err := r.ask(ctx, member); client.IgnoreAlreadyExists(err) != nil {
			return 0, err
		}
	}
	return problemRetry, r.reportGroup(ctx, c, group, members)
}

func (r reconciler) memberFor(ctx context.Context, c *groupContent, group *api.SnapshotGroup, index int) (*api.LocalPathSnapshot, error) {
	handle, sources := group.Members[index], c.Spec.Source.VolumeHandles
	if c.Spec.Source.GroupSnapshotHandles != nil {
		return nil, fmt.Errorf("no snapshot has the handle %q: correct it, or make that snapshot's VolumeSnapshotContent", handle)
	}
	id, err := r.nodeOf(ctx, sources...)
	if err != nil {
		return nil, err
	}

	name := ptr.Deref(c.Spec.VolumeGroupSnapshotClassName, "")
	class := cluster.Peek[groupv1.VolumeGroupSnapshotClass](ctx, r.View, name)
	if class == nil {
		return nil, fmt.Errorf("VolumeGroupSnapshotClass %q does not exist: create it", name)
	}
	settings, err := volume.ParseSnapshotParameters(class.Parameters)
	if err != nil {
		return nil, fmt.Errorf("VolumeGroupSnapshotClass %s: %w", name, err)
	}

	member, err := r.requestFor(ctx, id, request{handle: handle, source: sources[index], SnapshotParameters: settings, group: group})
	if err != nil {
		return nil, err
	}
	metav1.SetMetaDataAnnotation(&member.ObjectMeta, groupContentAnnotation, c.Name)
	return member, nil
}

// reportGroup gives the handle and the time once the instant has passed. It lists the members only when all are ready, since the snapshot-controller
// copies what the list says into their contents.
func (r reconciler) reportGroup(ctx context.Context, c *groupContent, group *api.SnapshotGroup, members []*api.LocalPathSnapshot) error {
	next := &groupv1.VolumeGroupSnapshotContentStatus{ReadyToUse: new(false)}
	// A node takes all of a group or none, so one member tells.
	if at := slices.IndexFunc(members, func(member *api.LocalPathSnapshot) bool { return member.Status.Taken != nil }); at >= 0 {
		next.VolumeGroupSnapshotHandle, next.CreationTime = &group.Handle, members[at].Status.Taken
		if err := kube.ChangeStatus(ctx, r, c, func() { noteInstant(c, next) }); err != nil {
			return err
		}
	}
	var infos []groupv1.VolumeSnapshotInfo
	for _, member := range members {
		status := member.Status
		switch status.Phase {
		case api.PhaseRefused, api.PhaseUnavailable:
			return r.reportGroupError(ctx, c, problemOf(member))
		case api.PhaseReady:
			infos = append(infos, groupv1.VolumeSnapshotInfo{
				VolumeHandle: member.Spec.SourceVolume, SnapshotHandle: publicHandle(member), ReadyToUse: new(true),
				CreationTime: new(takenAt(member).UnixNano()), RestoreSize: new(status.Size.Value()),
			})
		case api.PhaseCopying, api.PhaseDeleted:
		}
	}

	if len(infos) == len(group.Members) {
		next.ReadyToUse, next.VolumeGroupSnapshotHandle, next.CreationTime = new(true), &group.Handle, new(takenAt(members[0]))
		if c.Spec.Source.GroupSnapshotHandles == nil {
			next.VolumeSnapshotInfoList = infos
		}
		r.warnIfTorn(groupSnapshotOf(c), members[0].Status.DataStatus)
	}
	return kube.ChangeStatus(ctx, r, c, func() { c.Status = next })
}

// noteInstant leaves any error as it is.
func noteInstant(c *groupContent, from *groupv1.VolumeGroupSnapshotContentStatus) {
	c.Status = cmp.Or(c.Status, &groupv1.VolumeGroupSnapshotContentStatus{ReadyToUse: new(false)})
	c.Status.VolumeGroupSnapshotHandle, c.Status.CreationTime = from.VolumeGroupSnapshotHandle, from.CreationTime
}

func groupSnapshotOf(c *groupContent) *corev1.ObjectReference {
	ref := c.Spec.VolumeGroupSnapshotRef
	return &corev1.ObjectReference{
		APIVersion: groupv1.SchemeGroupVersion.String(), Kind: "VolumeGroupSnapshot", Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID,
	}
}

func (r reconciler) reportGroupError(ctx context.Context, c *groupContent, message string) error {
	r.Events.Warn(groupSnapshotOf(c), "SnapshotFailed", "%s", message)
	return kube.ChangeStatus(ctx, r, c, func() {
		if c.Status == nil {
			c.Status = &groupv1.VolumeGroupSnapshotContentStatus{ReadyToUse: new(false)}
		}
		c.Status.Error = errorSaying(c.Status.Error, message)
	})
}

// releaseGroup waits until each member has its order, or a content of its own that will give it.
// It cannot wait for those contents to go: the snapshot-controller keeps them for as long as the group exists.
func (r reconciler) releaseGroup(ctx context.Context, c *groupContent, group *api.SnapshotGroup) (time.Duration, error) {
	deletes := c.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete && c.Spec.Source.GroupSnapshotHandles == nil
	for _, handle := range group.Members {
		r.handles.Pull(handle)
		member, memberErr := kube.Find[api.LocalPathSnapshot](ctx, r.Server, "", topology.ObjectName(handle))
		contents, listErr := r.contentsOf(ctx, handle)
		if err := errors.Join(memberErr, listErr); err != nil {
			return 0, err
		}

		if deletes && member != nil && member.Spec.Order == nil && len(contents) == 0 {
			return time.Second, nil
		}
	}
	writer := r.Logging("Let a deleted group go", "none of its members is left to wait for")
	return 0, kube.Change(ctx, writer, c, func() { controllerutil.RemoveFinalizer(c, groupFinalizer) })
}

// groupContentOf reads the content that a member's object was made for. It is nil if there is none.
func (r reconciler) groupContentOf(ctx context.Context, object *api.LocalPathSnapshot) (*groupContent, error) {
	return kube.Find[groupContent](ctx, r.Server, "", object.Annotations[groupContentAnnotation])
}

package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/rollbackplan"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// RollbackRequest names a claim, and a snapshot of it or of its group.
type RollbackRequest struct {
	Namespace, Claim, Snapshot string
	RestartPods, Wait          bool
}

// Rollback has the controller roll a claim back, with the rest of its snapshot's group.
func (c Command) Rollback(ctx context.Context, request RollbackRequest) error {
	if err := volumesnapshot.CheckAPI(ctx, c, request.Namespace); err != nil {
		return err
	}
	snapshots, err := c.groupNamed(ctx, request)
	if err != nil {
		return err
	}
	spec, err := c.specOf(ctx, request, snapshots)
	if err != nil {
		return err
	}

	// The name is the same for all requests on these claims, so there is one at a time.
	name := kube.NameWithSuffix(request.Namespace+"."+spec.Members[0].Claim.Name, "rollback")
	object, err := c.openRequest(ctx, name, spec, request)
	if err == nil && object == nil {
		object, err = c.ask(ctx, name, spec, snapshots)
	}
	if err != nil || c.DryRun {
		return err
	}
	if !request.Wait {
		c.Say("To follow it: kubectl get localpathrollback %s --watch", name)
		return nil
	}
	return c.follow(ctx, object, request)
}

// groupNamed returns the snapshots that show the same instant as the named one, or those of the VolumeGroupSnapshot of that name.
func (c Command) groupNamed(ctx context.Context, request RollbackRequest) (members []*snapshotv1.VolumeSnapshot, err error) {
	var all snapshotv1.VolumeSnapshotList
	if err := c.List(ctx, &all, client.InNamespace(request.Namespace)); err != nil {
		return nil, err
	}

	names, group := []string(nil), request.Snapshot
	if at := slices.IndexFunc(all.Items, func(s snapshotv1.VolumeSnapshot) bool { return s.Name == request.Snapshot }); at >= 0 {
		names, group = append(volumesnapshot.GroupNamedBy(&all.Items[at]), request.Snapshot), groupSnapshotOf(&all.Items[at])
	}
	for i := range all.Items {
		snapshot := &all.Items[i]
		if slices.Contains(names, snapshot.Name) || (group != "" && groupSnapshotOf(snapshot) == group) {
			members = append(members, snapshot)
		}
	}

	for _, name := range names {
		if !slices.ContainsFunc(members, func(s *snapshotv1.VolumeSnapshot) bool { return s.Name == name }) {
			return nil, fmt.Errorf("snapshot %s was taken together with %s, which has been deleted. A group is rolled back whole: "+
				"restore the snapshot to a new claim instead", request.Snapshot, name)
		}
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("there is no snapshot %s in namespace %s, or none that has been taken: "+
			"see localpath ls -n %[2]s -o wide", request.Snapshot, request.Namespace)
	}
	return members, nil
}

func groupSnapshotOf(snapshot *snapshotv1.VolumeSnapshot) string {
	return ptr.Deref(ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).VolumeGroupSnapshotName, "")
}

func (c Command) specOf(ctx context.Context, request RollbackRequest, snapshots []*snapshotv1.VolumeSnapshot) (api.RollbackSpec, error) {
	spec := api.RollbackSpec{Namespace: request.Namespace, RestartPods: request.RestartPods, StartWithin: &metav1.Duration{Duration: c.Patience}}
	var claims []string
	for _, snapshot := range snapshots {
		// An imported snapshot does not name its claim, unless it is a backup.
		name := request.Claim
		if b := backup.ShownOn(snapshot); b != nil {
			name = b.Claim.Name
		}
		name = ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, name)
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, c, request.Namespace, name)
		if claim == nil {
			return spec, cmp.Or(err, fmt.Errorf("snapshot %s is of claim %s, which does not exist: restore it to a new claim", snapshot.Name, name))
		}

		claims = append(claims, name)
		spec.Members = append(spec.Members, api.RollbackMember{
			Claim:    api.LocalReference{Name: claim.Name, UID: claim.UID},
			Snapshot: api.LocalReference{Name: snapshot.Name, UID: snapshot.UID},
		})
	}

	if !slices.Contains(claims, request.Claim) {
		return spec, fmt.Errorf("snapshot %s is of the claims %v, and not of %s: restore it to a new claim instead",
			request.Snapshot, claims, request.Claim)
	}
	slices.SortFunc(spec.Members, func(a, b api.RollbackMember) int { return cmp.Compare(a.Claim.Name, b.Claim.Name) })
	return spec, nil
}

// openRequest returns an earlier request for the same work that has not ended, or nil.
func (c Command) openRequest(
	ctx context.Context, name string, spec api.RollbackSpec, request RollbackRequest,
) (*api.LocalPathRollback, error) {
	if err := c.CheckAPI(ctx, &api.LocalPathRollbackList{}); err != nil {
		return nil, err
	}

	earlier, err := kube.Find[api.LocalPathRollback](ctx, c, "", name)
	switch {
	case earlier == nil:
		return nil, err
	case isUnreported(earlier) && slices.Equal(earlier.Spec.Members, spec.Members):
		// Another rollback would print the way forward to the snapshot's data, and not to the data that its user wants back.
		return nil, errors.Join(c.reportDone(ctx, earlier, request), fmt.Errorf("nothing was changed now, since this very rollback "+
			"ended at %s: to do it once more, run the command again", earlier.Status.Ended.Format(time.RFC3339)))
	case earlier.Status.Ended != nil:
		return nil, nil
	case !slices.Equal(earlier.Spec.Members, spec.Members):
		return nil, fmt.Errorf("a rollback to snapshot %s has not ended: wait for it, or cancel it with %s",
			earlier.Spec.Members[0].Snapshot.Name, c.cancellation(name))
	}
	c.Say("Joining the rollback that was asked for at %s", earlier.CreationTimestamp.Format("15:04:05"))
	return earlier, nil
}

func (c Command) ask(
	ctx context.Context, name string, spec api.RollbackSpec, snapshots []*snapshotv1.VolumeSnapshot,
) (*api.LocalPathRollback, error) {
	plan, err := rollbackplan.Make(ctx, c, spec)
	if err != nil {
		return nil, err
	}

	for _, member := range spec.Members {
		c.Say("Claim %s goes back to snapshot %s. Its present data is kept as a snapshot first.", member.Claim.Name, member.Snapshot.Name)
	}
	if news := volumesnapshot.NewsOf(snapshots[0]); news.Torn {
		c.Say("That snapshot is TORN, so a database may not recover from it: %s", news.Message)
	}
	for i := range plan.Pods {
		pod := &plan.Pods[i]
		c.Say("Pod %s is evicted, and its successor waits for the rollback.", pod.Name)
		if err := kube.TryEviction(ctx, c, pod); apierrors.IsTooManyRequests(err) {
			c.Say("  For now, %s. If that lasts for %s, the request lapses.", kube.ExplainBudget(pod, err), c.Patience)
		}
	}
	if c.DryRun {
		return nil, nil
	}

	ended, err := kube.Find[api.LocalPathRollback](ctx, c, "", name)
	if ended != nil && ended.Status.Ended != nil {
		err = kube.Remove(ctx, c, ended)
	}
	if err != nil {
		return nil, err
	}
	object := &api.LocalPathRollback{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	return object, c.Create(ctx, object)
}

// cancellation returns the command that cancels a request.
func (c Command) cancellation(name string) string {
	command := "kubectl delete localpathrollback " + name
	if c.Tenant != nil {
		return command + ", which the cluster's admin must run"
	}
	return command
}

// CancelRollback deletes the running request on a claim, if there is one.
func (c Command) CancelRollback(ctx context.Context, namespace, claim string) error {
	var all api.LocalPathRollbackList
	err := c.List(ctx, &all)
	for i := range all.Items {
		object := &all.Items[i]
		hasClaim := slices.ContainsFunc(object.Spec.Members, func(m api.RollbackMember) bool { return m.Claim.Name == claim })
		if object.Spec.Namespace == namespace && hasClaim && object.Status.Ended == nil {
			err = errors.Join(err, kube.DeleteByUID(ctx, c, object))
		}
	}
	return err
}

func (c Command) follow(ctx context.Context, object *api.LocalPathRollback, request RollbackRequest) error {
	if err := c.Until(ctx, func() error { return c.checkEnded(ctx, object) }); err != nil {
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		return fmt.Errorf("%w\nThe request lapses unless its pods have been stopped by %s. If they have, the controller goes on with it. "+
			"To cancel it: %s",
			err, rollbackplan.Deadline(object).UTC().Format(time.RFC3339), c.cancellation(object.Name))
	}
	if object.Status.Phase == api.RollbackRefused {
		return errors.New(object.Status.Message)
	}
	return c.reportDone(ctx, object, request)
}

// reportedAnnotation is on a request whose end a user has been told of.
const reportedAnnotation = "localpath.io/reported"

func isUnreported(object *api.LocalPathRollback) bool {
	return object.Status.Phase == api.RollbackDone && !metav1.HasAnnotation(object.ObjectMeta, reportedAnnotation)
}

func (c Command) reportDone(ctx context.Context, object *api.LocalPathRollback, request RollbackRequest) error {
	var forward string
	for i, member := range object.Spec.Members {
		c.Say("Claim %s is rolled back. Its data from before is in snapshot %s, which is kept for %s.",
			member.Claim.Name, object.Status.Kept[i], duration.HumanDuration(volume.KeepIfUnsure))
		if member.Claim.Name == request.Claim {
			forward = fmt.Sprintf("localpath rollback %s -n %s --to %s", request.Claim, request.Namespace, object.Status.Kept[i])
		}
	}
	if request.RestartPods {
		forward += " --restart-pods"
	}
	c.Say("To go forward again: %s", forward)
	if c.DryRun {
		return nil
	}

	err := kube.Change(ctx, c, object, func() { metav1.SetMetaDataAnnotation(&object.ObjectMeta, reportedAnnotation, "true") })
	if kube.IsRace(err) {
		return nil
	}
	return err
}

// checkEnded reads the request's present state into it.
func (c Command) checkEnded(ctx context.Context, object *api.LocalPathRollback) error {
	exists, err := kube.Refresh(ctx, c, object)
	switch {
	case !exists:
		return cmp.Or(err, errors.New("someone has deleted the request. That cancels it, unless the node had begun to swap the data"))
	case object.Status.Ended != nil:
		return nil
	case object.Status.Phase == "":
		return admin.Waiting("the controller to take up the request: see that deployment %s/localpath-controller runs", c.Namespace)
	}
	return admin.Waiting("the controller, which says: %s", object.Status.Message)
}

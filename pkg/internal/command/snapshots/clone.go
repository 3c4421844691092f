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
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// CloneRequest asks for a copy of a target's claims in another namespace.
type CloneRequest struct {
	Target Target
	Into   string
	// Name is that of the one new claim, and Class the StorageClass of all. Each is the source's by default.
	Name, Class   string
	SnapshotClass string
}

// Clone snapshots the claims, and makes new ones that are filled from those snapshots. The snapshots expire,
// so nothing is left once the claims are filled, or if the command is cut short.
func (c Command) Clone(ctx context.Context, request CloneRequest) error {
	if err := volumesnapshot.CheckAPI(ctx, c, request.Target.Namespace); err != nil {
		return err
	}
	if err := c.checkClass(ctx, Request{Class: request.SnapshotClass}); err != nil {
		return err
	}
	units, err := c.unitsOf(ctx, request.Target)
	if err != nil {
		return err
	}

	sources := make([][]*corev1.PersistentVolumeClaim, len(units))
	for i, u := range units {
		if sources[i], err = c.ownClaims(ctx, u); err != nil {
			return fmt.Errorf("%s: %w", u.name, err)
		}
	}
	if err := c.checkClones(ctx, request, slices.Concat(sources...)); err != nil || c.DryRun {
		return err
	}

	for i, u := range units {
		if err := c.cloneUnit(ctx, request, u, sources[i]); err != nil {
			return fmt.Errorf("%s: %w", u.name, err)
		}
	}
	return nil
}

// checkClones makes every refusal before any pod is paused. The API server knows of namespaces, quotas and the user's rights.
func (c Command) checkClones(ctx context.Context, request CloneRequest, sources []*corev1.PersistentVolumeClaim) error {
	if request.Name != "" && len(sources) > 1 {
		return fmt.Errorf("--name needs exactly one claim, and %s has %d", request.Target, len(sources))
	}

	seen := sets.New[string]()
	for _, source := range sources {
		if seen.Has(source.Name) {
			return fmt.Errorf("the replicas of %s share claim %s: clone their pods one by one", request.Target, source.Name)
		}
		seen.Insert(source.Name)

		claim := cloneOf(request, source, "trial")
		if err := c.checkCloneClass(ctx, *claim.Spec.StorageClassName); err != nil {
			return err
		}
		err := c.Create(ctx, claim, client.DryRunAll)
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Errorf("namespace %[1]s does not exist: run kubectl create namespace %[1]s", request.Into)
		case apierrors.IsAlreadyExists(err):
			return fmt.Errorf("claim %s/%s exists: give --name another", claim.Namespace, claim.Name)
		case err != nil:
			return err
		}
		c.Say("Claim %s/%s is cloned as %s/%s.", source.Namespace, source.Name, claim.Namespace, claim.Name)
	}

	trial := importOf(&snapshotv1.VolumeSnapshotContent{}, "trial", corev1.ObjectReference{Namespace: request.Into, Name: "trial"})
	if err := c.Create(ctx, trial, client.DryRunAll); err != nil {
		return fmt.Errorf("only the cluster's admin can carry data into another namespace: %w", err)
	}
	return nil
}

func (c Command) checkCloneClass(ctx context.Context, name string) error {
	class, err := kube.Find[storagev1.StorageClass](ctx, c, "", name)
	if err == nil && (class == nil || (class.Provisioner != volume.DriverName && class.Provisioner != rancher.DefaultProvisioner)) {
		return fmt.Errorf("StorageClass %q does not exist, or is not localpath's: give --class one that is", name)
	}
	return err
}

func cloneOf(request CloneRequest, source *corev1.PersistentVolumeClaim, snapshot string) *corev1.PersistentVolumeClaim {
	kept := backup.ClaimOf(source)
	kept.Namespace, kept.Name, kept.Class = request.Into, cmp.Or(request.Name, kept.Name), cmp.Or(request.Class, kept.Class)
	kept.Request = max(kept.Request, source.Status.Capacity.Storage().Value())
	kept.Source = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshot}
	return backup.NewClaim(kept, kube.IsBlock(source.Spec.VolumeMode))
}

func (c Command) cloneUnit(ctx context.Context, request CloneRequest, u unit, sources []*corev1.PersistentVolumeClaim) error {
	snapshots := series.NewRun(sources, request.SnapshotClass, series.Marks{}, time.Now())
	for _, snapshot := range snapshots {
		volumesnapshot.ExpireIn(snapshot, c.Patience+time.Minute)
	}
	if err := c.create(ctx, snapshots); err != nil {
		return err
	}
	if err := c.await(ctx, "snapshot", u, snapshots); err != nil {
		return err
	}

	// The rest is a few writes, and an interrupt among them would leave a content behind.
	ctx = context.WithoutCancel(ctx)
	for i, snapshot := range snapshots {
		if err := c.carryOver(ctx, request, sources[i], snapshot); err != nil {
			return err
		}
	}
	// The data stays for as long as the other namespace's content names it.
	return c.remove(ctx, snapshots)
}

// carryOver shows a snapshot in the other namespace, and makes the claim there.
func (c Command) carryOver(ctx context.Context, request CloneRequest, source *corev1.PersistentVolumeClaim, taken *snapshotv1.VolumeSnapshot) error {
	_, original, err := volumesnapshot.ReadyContent(ctx, c, taken.Namespace, taken.Name)
	if err != nil {
		return err
	}
	if err := kube.Change(ctx, c, original, func() { volumesnapshot.Doom(original) }); err != nil {
		return err
	}

	name := kube.NameWithSuffix(source.Name, backup.ImportInfix+kube.Digest(string(taken.UID))[:8])
	content := importOf(original, kube.GivenHandle(original), corev1.ObjectReference{Namespace: request.Into, Name: name})
	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: request.Into, Name: name}}
	snapshot.Spec.Source.VolumeSnapshotContentName = &content.Name
	// It is not deleted while its claim waits for it.
	volumesnapshot.ExpireIn(snapshot, 10*time.Second)

	claim := cloneOf(request, source, name)
	if err := c.Create(ctx, content); err != nil {
		return err
	}
	if err := c.Create(ctx, snapshot); err != nil {
		return errors.Join(err, kube.DeleteByUID(ctx, c, content))
	}
	if err := c.Create(ctx, claim); err != nil {
		return err
	}
	c.Say("Claim %s/%s is made, and shows %s as it is now. It is filled when a pod uses it.", claim.Namespace, claim.Name, source.Name)
	return nil
}

func importOf(original *snapshotv1.VolumeSnapshotContent, handle string, snapshot corev1.ObjectReference) *snapshotv1.VolumeSnapshotContent {
	content := &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: "clone-" + kube.Digest(handle), Labels: original.Labels},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: volume.DriverName, SourceVolumeMode: original.Spec.SourceVolumeMode,
			Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle}, VolumeSnapshotRef: snapshot,
		},
	}
	volumesnapshot.Doom(content)
	return content
}

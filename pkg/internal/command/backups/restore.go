package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Restoration is a request to bring a namespace's claims back from a store.
type Restoration struct {
	Selection
	// Claims is empty for all of them.
	Claims []string
	// Into is the namespace to make them in.
	Into string
	// Class, if set, is used in place of each claim's own.
	Class string
}

// restored is the objects that bring one claim back.
type restored struct {
	api.Backup
	content  *snapshotv1.VolumeSnapshotContent
	snapshot *snapshotv1.VolumeSnapshot
	claim    *corev1.PersistentVolumeClaim
}

// Restore makes claims whose data sources are their backups. It checks all before it makes any, and can be run again.
func (c Command) Restore(ctx context.Context, r Restoration) error {
	if err := volumesnapshot.CheckAPI(ctx, c, r.Into); err != nil {
		return err
	}
	plans, err := c.plan(ctx, r)
	if err != nil {
		return err
	}

	for _, p := range plans {
		c.Say("Claim %s/%s (%s) comes back as it was at %s, %s ago.", r.Into, p.claim.Name, volume.FormatSize(p.Size),
			p.Taken.UTC().Format(time.RFC3339), duration.HumanDuration(time.Since(p.Taken.Time)))
		if p.Used > p.Size && p.Form == string(volume.Directory) {
			c.Say("  It held %s, which is more than its size, so its volume is made large enough for that.", volume.FormatSize(p.Used))
		}
		if p.Torn != "" {
			c.Say("  That backup is TORN, so a database may not recover from it: %s", p.Torn)
		}
	}
	var objects []client.Object
	if namespace, err := kube.Find[corev1.Namespace](ctx, c, "", r.Into); namespace == nil && err == nil {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Into}})
		c.Say("Namespace %s does not exist, and is made.", r.Into)
	}
	if c.DryRun {
		return nil
	}

	for _, p := range plans {
		objects = append(objects, p.content, p.snapshot, p.claim)
	}
	for _, object := range objects {
		if err := client.IgnoreAlreadyExists(c.Create(ctx, object)); err != nil {
			return fmt.Errorf("%w\nDo not start the workloads yet: mend that, and run the same command again", err)
		}
	}

	if err := c.Until(ctx, func() error { return cmp.Or(c.checkReady(ctx, plans), c.repoint(ctx, plans)) }); err != nil {
		return err
	}
	c.Say("The claims are made. Now apply the workloads' manifests: each pod starts once its data has arrived.")
	return nil
}

func (c Command) plan(ctx context.Context, r Restoration) (plans []restored, err error) {
	status, err := c.read(ctx, r.Selection)
	if err != nil {
		return nil, err
	}

	// A claim that is left out would be made anew by its StatefulSet, and start empty.
	unreadable := slices.DeleteFunc(status.Unreadable, func(u api.UnreadableRepository) bool {
		isNamedAlone := len(r.Claims) == 1 && r.Claims[0] == u.Claim.Name
		return len(r.Claims) > 0 && (isNamedAlone || !slices.Contains(r.Claims, u.Claim.Name))
	})
	if err := backup.ExplainUnreadable(unreadable); err != nil {
		return nil, fmt.Errorf("%w\nNothing is restored. To go on with what can be read, name the other claims; "+
			"and name such a claim by itself, to get its newest backup that can be read", err)
	}
	if len(status.Backups) == 0 {
		return nil, fmt.Errorf("store %s has no such backup of namespace %s: see localpath backups --store %[1]s", r.Store, r.Namespace)
	}

	chosen, err := c.chooseGood(ctx, status.Backups, r.Claims)
	if err != nil {
		return nil, err
	}
	for _, b := range chosen {
		p := objectsFor(b, chosen, r)
		plans, err = append(plans, p), errors.Join(err, c.checkPlan(ctx, p))
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nNothing is restored", err)
	}
	return plans, nil
}

// chooseGood passes over the backups that the store or the cluster knows to be damaged, and says so.
func (c Command) chooseGood(ctx context.Context, all []api.Backup, claims []string) ([]api.Backup, error) {
	var contents snapshotv1.VolumeSnapshotContentList
	if err := c.List(ctx, &contents); err != nil {
		return nil, err
	}
	marked := map[string]bool{}
	for _, held := range backup.All(contents.Items) {
		marked[held.Snapshot] = marked[held.Snapshot] || held.Damaged
	}

	var good, damaged []api.Backup
	for _, b := range all {
		if b.Damaged || marked[b.Snapshot] {
			damaged = append(damaged, b)
		} else {
			good = append(good, b)
		}
	}
	for _, b := range damaged {
		isOfClaim := func(other api.Backup) bool { return other.Claim.Name == b.Claim.Name }
		if len(claims) > 0 && !slices.Contains(claims, b.Claim.Name) {
			continue
		}
		if !slices.ContainsFunc(good, isOfClaim) {
			return nil, fmt.Errorf("every backup of claim %s is DAMAGED: name the other claims, and get what is left of it with restic alone, "+
				"as docs/backups.md shows", b.Claim.Name)
		}
		c.Say("The backup of claim %s at %s is DAMAGED, and is passed over.", b.Claim.Name, b.Taken.UTC().Format(time.RFC3339))
	}
	return choose(good, claims)
}

// repoint gives this run's backup to the claims that still wait for another.
func (c Command) repoint(ctx context.Context, plans []restored) error {
	for _, p := range plans {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, c, p.claim.Namespace, p.claim.Name)
		if claim != nil && awaitsBackup(claim) {
			err = kube.Change(ctx, c, claim, func() {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumesnapshot.RestoreAnnotation, p.snapshot.Name)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func awaitsBackup(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil
}

// snapshotName is new, so that the backup's own VolumeSnapshot, if it is still there, is left alone.
func snapshotName(b api.Backup) string {
	return kube.NameWithSuffix(b.Claim.Name, backup.ImportInfix+b.Taken.UTC().Format("20060102-150405")+"-"+kube.Digest(b.Snapshot)[:4])
}

func objectsFor(b api.Backup, chosen []api.Backup, r Restoration) restored {
	name, handle := snapshotName(b), backup.HandleOf(&b).String()
	content := backup.NewContent(&b, backup.ImportInfix+kube.Digest(handle, r.Into), corev1.ObjectReference{Namespace: r.Into, Name: name})
	content.Labels[volumesnapshot.ImportLabel] = "true"

	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: r.Into, Name: name}}
	snapshot.Spec.Source.VolumeSnapshotContentName = &content.Name
	var group []string
	for _, other := range chosen {
		if backup.InstantOf(other) == backup.InstantOf(b) {
			group = append(group, snapshotName(other))
		}
	}
	if len(group) > 1 {
		metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, volumesnapshot.GroupAnnotation, strings.Join(group, ","))
	}

	kept := b.Claim
	kept.Namespace, kept.Class, kept.Request = r.Into, cmp.Or(r.Class, kept.Class), cmp.Or(kept.Request, b.Size)
	kept.Source = cmp.Or(kept.Source, &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: name})
	claim := backup.NewClaim(kept, b.Form == string(volume.Block))
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumesnapshot.RestoreAnnotation, name)
	return restored{Backup: b, content: content, snapshot: snapshot, claim: claim}
}

func (c Command) checkPlan(ctx context.Context, p restored) error {
	claim, claimErr := kube.Find[corev1.PersistentVolumeClaim](ctx, c, p.claim.Namespace, p.claim.Name)
	class, classErr := kube.Find[storagev1.StorageClass](ctx, c, "", *p.claim.Spec.StorageClassName)
	content, contentErr := kube.Find[snapshotv1.VolumeSnapshotContent](ctx, c, "", p.content.Name)
	snapshot, snapshotErr := kube.Find[snapshotv1.VolumeSnapshot](ctx, c, p.snapshot.Namespace, p.snapshot.Name)
	if err := errors.Join(claimErr, classErr, contentErr, snapshotErr); err != nil {
		return err
	}

	isInTheWay, err := c.isInTheWay(ctx, claim, p)
	switch {
	case err != nil:
		return err
	case isInTheWay:
		return fmt.Errorf("claim %s/%s exists, and is not from this backup: if it has started empty, stop its pods and delete it; "+
			"or name only the other claims; or give --into another namespace", claim.Namespace, claim.Name)
	case class == nil:
		return fmt.Errorf("claim %s has the class %q, which does not exist here: create it, or give --class", p.claim.Name, *p.claim.Spec.StorageClassName)
	case p.claim.Spec.DataSource.Name != p.snapshot.Name && class.Provisioner != volume.DriverName && class.Provisioner != rancher.DefaultProvisioner:
		// It would fill the claim from its own data source.
		return fmt.Errorf("class %s is of the provisioner %s, which cannot read localpath's backups: give --class", class.Name, class.Provisioner)
	case content != nil && snapshot == nil && content.Spec.VolumeSnapshotRef.UID != "":
		// An earlier restore's VolumeSnapshot has been deleted, and its content can be bound to no other.
		p.content.Name = kube.NameWithSuffix(p.content.Name, kube.Digest(string(content.UID), time.Now().String())[:8])
	}
	return nil
}

// isInTheWay is false of a claim that still waits for a backup, or has been filled from this very backup. It may be nil.
func (c Command) isInTheWay(ctx context.Context, claim *corev1.PersistentVolumeClaim, p restored) (bool, error) {
	switch {
	case claim == nil:
		return false, nil
	case claim.DeletionTimestamp != nil:
		return true, nil
	case awaitsBackup(claim):
		// Any other may be getting an empty volume just now, and would keep that.
		object, err := kube.Find[api.LocalPathVolume](ctx, c, "", "pvc-"+string(claim.UID))
		isFromBackup := object != nil && object.Spec.Request != nil && object.Spec.Request.SourceBackup != nil
		return !isFromBackup && !metav1.HasAnnotation(claim.ObjectMeta, volumesnapshot.RestoreAnnotation) && volumesnapshot.WantedBy(claim) != p.snapshot.Name, err
	}
	pv, err := kube.Find[corev1.PersistentVolume](ctx, c, "", claim.Spec.VolumeName)
	return pv == nil || backup.OriginOf(pv) != backup.HandleOf(&p.Backup), err
}

func (c Command) checkReady(ctx context.Context, plans []restored) error {
	for _, p := range plans {
		snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, c, p.snapshot.Namespace, p.snapshot.Name)
		if err != nil {
			return err
		}
		if snapshot == nil || !volumesnapshot.IsReady(snapshot) {
			return admin.Waiting("the snapshot-controller and localpath's controller to make VolumeSnapshot %s ready", p.snapshot.Name)
		}
	}
	return nil
}

package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

const (
	targetAnnotation = "localpath.io/target"
	seriesAnnotation = "localpath.io/series-name"
)

// Request is what to snapshot, and how.
type Request struct {
	Target Target
	Class  string
	Backup bool
	// Keep is how many to keep of the Series, the new one included. With 0, the new one is of no series, and is never pruned.
	Keep   int
	Series string
	Wait   bool
}

func (r Request) noun() string {
	if r.Backup {
		return "backup"
	}
	return "snapshot"
}

// Take snapshots a target. It takes a StatefulSet's replicas one after another, so that no two are paused at once.
func (c Command) Take(ctx context.Context, request Request) (errs error) {
	if err := volumesnapshot.CheckAPI(ctx, c, request.Target.Namespace); err != nil {
		return err
	}
	if err := c.checkClass(ctx, request); err != nil {
		return err
	}
	units, err := c.unitsOf(ctx, request.Target)
	if err != nil {
		return err
	}

	for _, u := range units {
		if err := c.takeUnit(ctx, request, u); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", u.name, err))
		}
		if ctx.Err() != nil {
			return errors.New("interrupted: a snapshot that was asked for is still taken, and its series pruned")
		}
	}
	return errs
}

// BackupClasses returns the names of the VolumeSnapshotClasses that name a store.
func (c Command) BackupClasses(ctx context.Context) (names []string, err error) {
	var classes snapshotv1.VolumeSnapshotClassList
	err = c.List(ctx, &classes)
	if apierrors.IsNotFound(err) {
		return nil, volumesnapshot.ErrNoAPI
	}
	if err != nil {
		return nil, fmt.Errorf("give --class, since the classes cannot be listed: %w", err)
	}
	for i := range classes.Items {
		if backup.StoreOf(&classes.Items[i]) != "" {
			names = append(names, classes.Items[i].Name)
		}
	}
	return names, nil
}

// OnlyBackupClass refuses to choose among several.
func OnlyBackupClass(names []string) (string, error) {
	switch len(names) {
	case 0:
		return "", fmt.Errorf("no VolumeSnapshotClass of %s has the parameter store: make one, as docs/backups.md shows", volume.DriverName)
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("the classes %v each name a store: give --class one of them", names)
}

func (c Command) checkClass(ctx context.Context, request Request) error {
	class, err := kube.Find[snapshotv1.VolumeSnapshotClass](ctx, c, "", request.Class)
	switch {
	case apierrors.IsForbidden(err):
		return nil // The snapshot-controller checks it too.
	case err != nil:
		return err
	case class == nil && request.Backup:
		return fmt.Errorf("VolumeSnapshotClass %s does not exist: see kubectl get volumesnapshotclasses, or make it as docs/backups.md shows", request.Class)
	case class == nil:
		return fmt.Errorf("there is no VolumeSnapshotClass %q: give --class one of kubectl get volumesnapshotclasses. "+
			"localpath's controller makes %s", request.Class, volumesnapshot.DefaultClass)
	case !volume.IsDriver(class.Driver):
		return fmt.Errorf("VolumeSnapshotClass %s is of driver %s: give --class one of %s", class.Name, class.Driver, volume.DriverName)
	case request.Backup && class.Parameters["store"] == "":
		return fmt.Errorf("VolumeSnapshotClass %s has no parameter store, so its snapshots stay on the node: give --class one that has", class.Name)
	}
	return nil
}

func (c Command) takeUnit(ctx context.Context, request Request, u unit) error {
	claims, err := c.ownClaims(ctx, u)
	if err != nil {
		return err
	}

	snapshots := newRun(request, u, claims, time.Now())
	for _, snapshot := range snapshots {
		c.Say("%s: taking %s %s", u.name, request.noun(), snapshot.Name)
	}
	if !c.DryRun {
		if err := c.create(ctx, snapshots); err != nil || !request.Wait {
			return err
		}
		if err := c.await(ctx, request.noun(), u, snapshots); err != nil {
			return err
		}
	}

	switch {
	case request.Keep == 0:
		return nil
	case c.DryRun:
		return c.showPruning(ctx, u, snapshots)
	}
	return c.awaitPruning(ctx, u, snapshots[0])
}

func newRun(request Request, u unit, claims []*corev1.PersistentVolumeClaim, now time.Time) []*snapshotv1.VolumeSnapshot {
	var marks series.Marks
	if request.Keep > 0 {
		marks.Series = kube.Digest(request.Target.String(), u.name, request.Class, request.Series)
		marks.Rule.Last = int32(min(request.Keep, math.MaxInt32))
	}

	snapshots := series.NewRun(claims, request.Class, marks, now)
	for _, snapshot := range snapshots {
		metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, targetAnnotation, request.Target.String())
		if request.Keep > 0 {
			metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, seriesAnnotation, request.Series)
		}
	}
	return snapshots
}

func (c Command) create(ctx context.Context, snapshots []*snapshotv1.VolumeSnapshot) error {
	for i, snapshot := range snapshots {
		if err := c.Create(ctx, snapshot); err != nil {
			return errors.Join(err, c.remove(context.WithoutCancel(ctx), snapshots[:i]))
		}
	}
	return nil
}

func (c Command) remove(ctx context.Context, snapshots []*snapshotv1.VolumeSnapshot) (err error) {
	for _, snapshot := range snapshots {
		err = errors.Join(err, kube.DeleteByUID(ctx, c, snapshot))
	}
	return err
}

// await removes snapshots that are refused, which would otherwise keep their claims from being deleted.
func (c Command) await(ctx context.Context, noun string, u unit, snapshots []*snapshotv1.VolumeSnapshot) error {
	err := c.Until(ctx, func() error {
		for _, snapshot := range snapshots {
			if err := c.checkReady(ctx, snapshot); err != nil {
				return err
			}
		}
		return nil
	})
	if kube.IsRefusal(err) {
		return errors.Join(fmt.Errorf("no %s was taken. %w", noun, err), c.remove(ctx, snapshots))
	}
	if err != nil {
		return fmt.Errorf("%w\nThe %s is still asked for: see localpath doctor volumesnapshot/%s", err, noun, snapshots[0].Name)
	}

	for _, snapshot := range snapshots {
		if news := volumesnapshot.NewsOf(snapshot); news.Torn {
			c.Say("%s: %s %s is ready, but TORN: %s", u.name, noun, snapshot.Name, news.Message)
		} else {
			c.Say("%s: %s %s is ready", u.name, noun, snapshot.Name)
		}
	}
	return nil
}

// checkReady reads the snapshot's present state into it.
func (c Command) checkReady(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) error {
	if exists, err := kube.Refresh(ctx, c, snapshot); !exists || snapshot.DeletionTimestamp != nil {
		return cmp.Or(err, kube.Refuse("Someone has deleted VolumeSnapshot %s", snapshot.Name))
	}

	news := volumesnapshot.NewsOf(snapshot)
	failure := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).Error
	switch {
	case volumesnapshot.IsReady(snapshot):
		return nil
	case news.Phase == api.PhaseRefused:
		return kube.Refuse("%s", news.Message)
	case news.Phase == api.PhaseCopying && news.Message != "":
		return admin.Waiting("%s, which is %s: %d%%", snapshot.Name, news.Message, news.Progress)
	case news.Phase == api.PhaseCopying:
		return admin.Waiting("the copy into %s: %d%%", snapshot.Name, news.Progress)
	case news.Phase == api.PhaseUnavailable:
		return admin.Waiting("%s, of which localpath says: %s", snapshot.Name, news.Message)
	case failure != nil:
		return admin.Waiting("%s, of which the snapshot-controller says: %s", snapshot.Name, ptr.Deref(failure.Message, ""))
	}
	return admin.Waiting("the snapshot-controller and localpath's controller, on %s", snapshot.Name)
}

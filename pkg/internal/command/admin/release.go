package admin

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
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Releasing says what the new claims start from.
type Releasing struct {
	Start  heal.Start
	Stored StoreLister
}

// StoreLister returns a namespace's backups, from all stores.
type StoreLister func(ctx context.Context, namespace string) ([]api.Backup, error)

// Release gives up a node's volumes: their claims are replaced, and their pods start elsewhere. The data stays on the node.
func (a Admin) Release(ctx context.Context, nodeName string, how Releasing) error {
	var ids []string
	err := a.Until(ctx, func() (err error) {
		ids, err = a.releasable(ctx, nodeName)
		return err
	})
	if err != nil {
		return err
	}

	onNode := func(pv *corev1.PersistentVolume) bool {
		return kube.HandleOf(pv) != "" && slices.Contains(ids, topology.IDOf(pv))
	}
	var list corev1.PersistentVolumeList
	if err := a.List(ctx, &list); err != nil {
		return err
	}
	pvs := slices.DeleteFunc(list.Items, func(pv corev1.PersistentVolume) bool {
		return !onNode(&pv) || pv.Spec.ClaimRef == nil || (pv.Status.Phase != corev1.VolumeBound && pv.Labels[heal.SetLabel] == "")
	})
	// Under OrderedReady, a replica cannot come back before the ones ahead of it.
	slices.SortFunc(pvs, func(a, b corev1.PersistentVolume) int { return cmp.Compare(a.Spec.ClaimRef.Name, b.Spec.ClaimRef.Name) })
	return a.replaceClaims(ctx, heal.Healer{Client: a.Client, IsLost: onNode, MayReplace: onNode, Start: how.Start}, how.Stored, pvs)
}

// ReleaseClaim is Release for one claim whose data or node is gone, and for those that belong with it.
func (a Admin) ReleaseClaim(ctx context.Context, key client.ObjectKey, how Releasing) error {
	var list corev1.PersistentVolumeList
	if err := a.List(ctx, &list); err != nil {
		return err
	}
	// An interrupted run has left marked PVs, and perhaps no claim.
	pvs := slices.DeleteFunc(list.Items, func(pv corev1.PersistentVolume) bool {
		ref := pv.Spec.ClaimRef
		isMarked := pv.Labels[heal.SetLabel] != ""
		return kube.HandleOf(&pv) == "" || ref == nil || ref.Namespace != key.Namespace || (!isMarked && (ref.Name != key.Name || pv.Status.Phase != corev1.VolumeBound))
	})
	at := slices.IndexFunc(pvs, func(pv corev1.PersistentVolume) bool { return pv.Spec.ClaimRef.Name == key.Name })
	if at < 0 {
		return fmt.Errorf("claim %s does not exist, or is not bound to a volume of %s: see localpath ls", key, volume.DriverName)
	}
	if pvs[at].Labels[heal.SetLabel] == "" {
		if err := a.checkLost(ctx, &pvs[at]); err != nil {
			return err
		}
	}
	always := func(*corev1.PersistentVolume) bool { return true }
	isLost := func(pv *corev1.PersistentVolume) bool { return a.checkLost(ctx, pv) == nil }
	return a.replaceClaims(ctx, heal.Healer{Client: a.Client, IsLost: isLost, MayReplace: always, Start: how.Start}, how.Stored, pvs)
}

func (a Admin) checkLost(ctx context.Context, pv *corev1.PersistentVolume) error {
	node, nodeErr := kube.Find[api.LocalPathNode](ctx, a, "", topology.IDOf(pv))
	object, err := kube.Find[api.LocalPathVolume](ctx, a, "", topology.ObjectName(kube.HandleOf(pv)))
	if err := errors.Join(nodeErr, err); err != nil {
		return err
	}
	isGone := node != nil && node.Spec.GoneSince != nil
	if object != nil && !object.Spec.Cutover && (isGone || object.Status.Reason == api.ReasonDataMissing) {
		return nil
	}
	ref := pv.Spec.ClaimRef
	return fmt.Errorf("neither the data of claim %s nor its node is known to be gone, so it is not given up: see localpath doctor -n %s pvc/%[1]s", ref.Name, ref.Namespace)
}

// replaceClaims first says what becomes of each claim, and leaves out those that cannot be replaced.
func (a Admin) replaceClaims(ctx context.Context, healer heal.Healer, stored StoreLister, asked []corev1.PersistentVolume) (refused error) {
	searched := map[string]error{}
	var names []string
	for i := range asked {
		pv := &asked[i]
		if slices.Contains(names, pv.Name) {
			continue
		}
		if pv.Labels[heal.SetLabel] != "" {
			a.Say("%s: claim %s/%s is being replaced already", pv.Name, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
			names = append(names, pv.Name)
			continue
		}
		plan, err := healer.Plan(ctx, pv)
		// A rebuilt cluster knows of no backups, though its stores have them.
		if healer.Start == heal.FromBackups && (errors.Is(err, heal.ErrNoBackup) || (err == nil && plan.StartsEmpty())) {
			namespace := pv.Spec.ClaimRef.Namespace
			if _, isDone := searched[namespace]; !isDone {
				searched[namespace] = a.recallBackups(ctx, &healer, stored, namespace)
			}
			plan, err = healer.Plan(ctx, pv)
			err = cmp.Or(searched[namespace], err)
		}
		if err != nil {
			refused = errors.Join(refused, err)
			continue
		}
		for _, member := range plan.Members {
			a.Say("%s", describeReplacement(member))
			names = append(names, member.PV.Name)
		}
	}
	if a.DryRun {
		return refused
	}

	// All go on together, since one may have to wait for another of its pod or its StatefulSet.
	err := a.Until(ctx, func() (pending error) {
		names = slices.DeleteFunc(names, func(name string) bool {
			err := healer.Step(ctx, name)
			if errors.Is(err, heal.ErrWaiting) || apierrors.IsConflict(err) {
				pending = cmp.Or(pending, err)
				return false
			}
			refused = errors.Join(refused, err)
			return true
		})
		return pending
	})
	return errors.Join(refused, err)
}

// recallBackups gives a content to each backup of a namespace's volumes that only its store lists.
func (a Admin) recallBackups(ctx context.Context, healer *heal.Healer, stored StoreLister, namespace string) error {
	found, err := stored(ctx, namespace)
	if err != nil {
		return fmt.Errorf("it cannot be told whether the claims of namespace %s have backups: %w\nMend that; or, to start empty, give --empty", namespace, err)
	}
	if len(found) == 0 {
		return nil
	}
	var contents snapshotv1.VolumeSnapshotContentList
	var pvs corev1.PersistentVolumeList
	if err := errors.Join(a.List(ctx, &contents), a.List(ctx, &pvs)); err != nil {
		return err
	}

	known := backup.All(contents.Items)
	for _, b := range found {
		isKnown := slices.ContainsFunc(known, func(held backup.Held) bool { return held.Snapshot == b.Snapshot })
		isOfVolume := slices.ContainsFunc(pvs.Items, func(pv corev1.PersistentVolume) bool { return backup.IsOf(b, &pv) })
		if isKnown || !isOfVolume {
			continue
		}
		kept := backup.KeptContent(&b, namespace)
		if a.DryRun {
			healer.Found = append(healer.Found, *kept)
		} else if err := client.IgnoreAlreadyExists(a.Create(ctx, kept)); err != nil {
			return err
		}
	}
	return nil
}

func describeReplacement(m heal.Member) string {
	successor := "an empty one"
	if m.Backup != nil {
		successor = fmt.Sprintf("one that is restored from its backup of %s", m.Backup.Taken.UTC().Format(time.RFC3339))
	}
	ref := m.PV.Spec.ClaimRef
	return fmt.Sprintf("%s: claim %s/%s is replaced with %s, and its pods are restarted", m.PV.Name, ref.Namespace, ref.Name, successor)
}

// releasable returns the ids to give up. If a new machine has taken the name, they are those of the old ones.
func (a Admin) releasable(ctx context.Context, nodeName string) (ids []string, err error) {
	found, err := a.DisksNamed(ctx, nodeName)
	for _, gone := range found {
		if gone.Spec.GoneSince != nil {
			ids = append(ids, gone.Name)
		}
	}
	if err != nil || len(ids) > 0 {
		return ids, err
	}
	node, err := kube.Find[corev1.Node](ctx, a, "", found[0].Spec.NodeName)
	switch {
	case node == nil && err == nil:
		return nil, Waiting("the controller to confirm that node %s is gone, and not renamed", nodeName)
	case node != nil && !kube.IsReady(node):
		return nil, fmt.Errorf("node %[1]s is NotReady, so its pods may still run: if it is off for good, run kubectl delete node %[1]s first", node.Name)
	case node != nil && !node.Spec.Unschedulable:
		return nil, fmt.Errorf("node %[1]s is Ready, so the new volumes could land on it again: run kubectl cordon %[1]s first", node.Name)
	}
	return []string{found[0].Name}, err
}

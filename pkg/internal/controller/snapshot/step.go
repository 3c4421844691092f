package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	// A refusal that may pass, such as a full pool, stands this long.
	refusalRetry = 5 * time.Minute
	problemRetry = 10 * time.Second
	notYetRetry  = 200 * time.Millisecond
)

// isFinal reports whether a refusal stands for good. Trying again would also take part of a group, or a second instant.
func isFinal(object *api.LocalPathSnapshot) bool {
	mayRepeat := object.Status.Reason.MayPass() && object.Spec.Group == nil && object.Status.Taken == nil
	return object.Status.Phase == api.PhaseRefused && !mayRepeat
}

func (r reconciler) contentsOf(ctx context.Context, handle string) ([]content, error) {
	var list snapshotv1.VolumeSnapshotContentList
	err := r.List(ctx, &list, client.MatchingFields{cluster.ContentsByHandle: handle})
	return list.Items, err
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	contents, listErr := r.contentsOf(ctx, key.Name)
	object, err := kube.Find[api.LocalPathSnapshot](ctx, r, "", topology.ObjectName(key.Name))
	if err := errors.Join(listErr, err); err != nil {
		return 0, err
	}
	if object == nil {
		return r.withoutObject(ctx, key.Name, contents)
	}
	// A deletion waits for a cutover to end, since only then is it known which node has the data.
	if object.Spec.Cutover {
		return 0, nil
	}

	if awaitsInstant(object) && r.hasSourceLeft(ctx, object) {
		// Were that node to return, it would take the snapshot of a copy that is out of date.
		return 0, kube.Remove(ctx, r.Logging("Took back a request for a snapshot", "its volume has gone to another node"), object)
	}

	facts, err := r.factsOf(ctx, object, contents)
	if err != nil {
		return 0, err
	}
	if err := r.tendBackup(ctx, object, contents, facts); err != nil {
		return 0, err
	}
	fresh := func() ([]lifecycle.Content, error) { return r.freshFacts(ctx, object) }
	if err := lifecycle.KeepSnapshot(ctx, r.View, object, facts, fresh); err != nil {
		return 0, err
	}

	for i := range contents {
		err = errors.Join(err, r.report(ctx, &contents[i], object))
	}
	if err != nil {
		return 0, err
	}
	wantedByGroup := len(contents) == 0 && len(facts) > 0 && !facts[0].Released
	needsCopy := func(c content) bool { return backup.In(&c) == nil }
	return r.tidy(ctx, object, slices.ContainsFunc(contents, needsCopy) || wantedByGroup)
}

func awaitsInstant(object *api.LocalPathSnapshot) bool {
	isAnswered := object.Status.Taken != nil || object.Status.Phase == api.PhaseRefused || object.Status.Phase == api.PhaseReady
	return object.Spec.Stage == api.StageRequested && object.Spec.Order == nil && object.Spec.SourceVolume != "" && !isAnswered
}

func (r reconciler) hasSourceLeft(ctx context.Context, object *api.LocalPathSnapshot) bool {
	id, err := r.nodeOf(ctx, object.Spec.SourceVolume)
	return err == nil && id != kube.NodeIDOf(object)
}

// lostAt returns when a snapshot's node counts as lost, and whether that node is gone at all.
func (r reconciler) lostAt(ctx context.Context, object *api.LocalPathSnapshot) (at time.Time, gone bool) {
	since := r.GoneSince(ctx, kube.NodeIDOf(object))
	return since.Add(volume.DefaultPolicy().NodeLossGrace), !since.IsZero()
}

// tidy removes an object that has done its work, or whose refusal has stood long enough.
func (r reconciler) tidy(ctx context.Context, object *api.LocalPathSnapshot, hasContent bool) (time.Duration, error) {
	phase := object.Status.Phase
	lostAt, gone := r.lostAt(ctx, object)
	switch {
	case phase == api.PhaseDeleted && !hasContent && r.HasSparesToOrder(ctx, replicas.DataOf(object)):
		return time.Second, nil
	case phase == api.PhaseDeleted && !hasContent:
		return 0, kube.Remove(ctx, r.Logging("Removed a snapshot's object", "its data is deleted"), object)
	case isFinal(object) && hasContent:
		return cluster.RemindInterval, nil
	case phase == api.PhaseRefused:
		if wait := refusalRetry - time.Since(object.CreationTimestamp.Time); wait > 0 && hasContent {
			return wait, nil
		}
		return 0, kube.Remove(ctx, r.Logging("Removed a snapshot's object", "its refusal has stood long enough"), object)
	case object.Spec.Order != nil && hasContent && gone:
		return max(time.Until(lostAt), time.Second), nil
	case object.Status.Reason == api.ReasonStoreNew:
		return problemRetry, nil
	case awaitsInstant(object):
		// Its volume may fail over meanwhile.
		return problemRetry, nil
	case phase == api.PhaseUnavailable:
		return cluster.RemindInterval, nil
	}
	return 0, nil
}

func (r reconciler) freshFacts(ctx context.Context, object *api.LocalPathSnapshot) ([]lifecycle.Content, error) {
	contents, err := r.freshContentsOf(ctx, object.Spec.Handle)
	if err != nil {
		return nil, err
	}
	return r.factsOf(ctx, object, contents)
}

// freshContentsOf asks the server, since a second content may have just been made. That one has no label yet.
// The unlabelled are listed first, so that one that gets its label meanwhile is in the second list.
func (r reconciler) freshContentsOf(ctx context.Context, handle string) ([]content, error) {
	byName := map[string]content{}
	for _, text := range []string{"!" + backup.HandleLabel, backup.HandleLabel + "=" + backup.LabelFor(handle)} {
		selector, err := labels.Parse(text)
		if err != nil {
			return nil, err
		}
		var list snapshotv1.VolumeSnapshotContentList
		if err := r.Server.List(ctx, &list, client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return nil, err
		}
		for _, c := range list.Items {
			if handleOf(&c) == handle {
				byName[c.Name] = c
			}
		}
	}

	// A content that was copied from another has that one's label until the cache has shown it.
	cached, err := r.contentsOf(ctx, handle)
	for _, c := range cached {
		if label := c.Labels[backup.HandleLabel]; label != "" && label != backup.LabelFor(handle) {
			byName[c.Name] = c
		}
	}
	return slices.Collect(maps.Values(byName)), err
}

// factsOf lets a group's content stand for a member that has none of its own.
func (r reconciler) factsOf(ctx context.Context, object *api.LocalPathSnapshot, contents []content) ([]lifecycle.Content, error) {
	if len(contents) == 0 {
		group, err := r.groupContentOf(ctx, object)
		if group == nil {
			return nil, err
		}
		deletes := group.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete
		return []lifecycle.Content{{Released: isGroupReleased(group), Deletes: deletes}}, nil
	}

	facts := make([]lifecycle.Content, len(contents))
	for i := range contents {
		c := &contents[i]
		facts[i] = lifecycle.Content{
			Released:    isReleased(c),
			Deletes:     c.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete,
			Incarnation: c.Annotations[incarnationAnnotation],
			Stored:      backup.In(c) != nil,
		}
	}
	return facts, nil
}

func (r reconciler) report(ctx context.Context, c *content, object *api.LocalPathSnapshot) error {
	status := object.Status
	lostAt, gone := r.lostAt(ctx, object)
	switch {
	case object.Spec.Backup != nil || isBackup(c):
		return r.reportBackup(ctx, c, object)
	case isReleased(c) && (object.Spec.Order == nil || status.Phase == api.PhaseDeleted || object.Spec.Order.Action == api.ActionAbandon):
		return r.release(ctx, c, "its data is deleted, or is not to be")
	case isReleased(c) && gone && time.Now().After(lostAt):
		// The order stays in the object, should the node return.
		return r.release(ctx, c, "its node is lost")
	case isReleased(c) && gone:
		r.Events.Warn(snapshotOf(c), "NodeGone", "Node %s, which holds the snapshot, is gone: the deletion waits %s for it", object.Spec.NodeName, volume.DefaultPolicy().NodeLossGrace)
	case status.Phase == api.PhaseRefused || status.Phase == api.PhaseUnavailable:
		return r.reportError(ctx, c, status.Phase, problemOf(object))
	case status.Phase == api.PhaseReady && object.Spec.Order == nil:
		return r.reportReady(ctx, c, object)
	case object.Spec.Order == nil:
		return r.reportCopying(ctx, c, object)
	}
	return nil
}

// withoutObject asks a node for a new snapshot, or rebuilds the object of one that was taken.
func (r reconciler) withoutObject(ctx context.Context, handle string, contents []content) (again time.Duration, err error) {
	if slices.ContainsFunc(contents, func(c content) bool { return isBackup(&c) && (needsNoCopy(&c) || isReleased(&c)) }) {
		return r.withoutCopy(ctx, contents)
	}

	problems := make([]error, len(contents))
	for i := range contents {
		// The cache may still show a content that has gone with its object, or not yet show that it was taken.
		live, err := kube.Find[content](ctx, r.Server, "", contents[i].Name)
		if live == nil || live.ResourceVersion != contents[i].ResourceVersion {
			return problemRetry, err
		}

		object, problem := r.objectFor(ctx, handle, live)
		if problem == nil {
			return 0, r.ask(ctx, object)
		}
		if errors.Is(problem, errNotYet) {
			return notYetRetry, nil
		}
		problems[i] = problem
	}
	for i := range contents {
		again = problemRetry
		if isReleased(&contents[i]) {
			err = errors.Join(err, r.release(ctx, &contents[i], problems[i].Error()))
		} else {
			err = errors.Join(err, r.reportError(ctx, &contents[i], phaseOf(problems[i]), problems[i].Error()))
		}
	}
	return again, err
}

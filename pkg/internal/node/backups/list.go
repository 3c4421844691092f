package backups

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// A list must fit in one object, which holds 1.5 MiB.
	maxListBytes  = 900 << 10
	maxUnreadable = 200
)

// backupsIn returns a repository's whole backups, the newest first. With an error, it has returned those that it could read.
func (o opened) backupsIn(ctx context.Context, name string, tags ...string) (found []api.Backup, err error) {
	var snapshots []restic.Snapshot
	err = o.read(name, func(r restic.Repository) (err error) {
		snapshots, err = r.Snapshots(ctx, tags...)
		return err
	})

	for _, snapshot := range snapshots {
		b, unreadable := backup.FromTags(snapshot)
		err = cmp.Or(err, unreadable)
		if b != nil && b.Volume == name && backup.IsWhole(*b, snapshot.Summary) {
			b.Store, b.Location = o.settings.Name, o.settings.Location()
			found = append(found, *b)
		}
	}
	slices.SortFunc(found, backup.NewestFirst)
	return found, err
}

func (o opened) list(ctx context.Context, spec api.StoreTaskSpec, status *api.StoreTaskStatus) error {
	if spec.Snapshot != "" {
		found, err := o.backupsIn(ctx, spec.Volume, backup.SnapshotTag(spec.Snapshot))
		if len(found) == 0 {
			return o.explainMissing(ctx, err)
		}
		status.Backups = found[:1]
		return nil
	}

	known, err := o.readCatalogue(ctx)
	switch {
	case errors.Is(err, volume.ErrBadBackup):
		status.Unreadable = []api.UnreadableRepository{{Volume: catalogue, Message: err.Error()}}
	case err != nil:
		return err
	}
	listings := slices.DeleteFunc(slices.Collect(maps.Keys(known.entries)), func(l listing) bool { return spec.Namespace != "" && l.namespace != spec.Namespace })

	var all []api.Backup
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(laneWidth)
	for _, l := range listings {
		group.Go(func() error {
			found, err := o.backupsIn(ctx, l.volume)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, slices.DeleteFunc(found, func(b api.Backup) bool {
				return o.listingOf(b) != l || (spec.Before != nil && !b.Taken.Time.Before(spec.Before.Time))
			})...)
			if err != nil && len(status.Unreadable) < maxUnreadable {
				claim := api.ObjectReference{Namespace: l.namespace, Name: l.claim}
				status.Unreadable = append(status.Unreadable, api.UnreadableRepository{Volume: l.volume, Claim: claim, Message: err.Error()})
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	for i := range all {
		all[i].Damaged = known.isDamaged(all[i])
	}
	status.Backups, status.More = fit(all, maxListBytes)
	return nil
}

// fit keeps each claim's newest backup before any claim's second newest, and so on, and counts what it leaves out.
func fit(all []api.Backup, room int) (kept []api.Backup, more int32) {
	slices.SortFunc(all, backup.NewestFirst)
	all = slices.CompactFunc(all, func(a, b api.Backup) bool { return a.Snapshot == b.Snapshot })

	seen, rank := map[api.ObjectReference]int{}, map[string]int{}
	for _, b := range all {
		claim := api.ObjectReference{Namespace: b.Claim.Namespace, Name: b.Claim.Name}
		rank[b.Snapshot] = seen[claim]
		seen[claim]++
	}
	slices.SortStableFunc(all, func(a, b api.Backup) int { return rank[a.Snapshot] - rank[b.Snapshot] })

	for i, b := range all {
		text, _ := json.Marshal(b) //nolint:errchkjson // None of its fields can fail.
		room -= len(text)
		if room < 0 {
			return all[:i], int32(len(all) - i)
		}
	}
	return all, 0
}

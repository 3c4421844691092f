package agent

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
)

// The list must fit in one object. More show up as these are imported or expire.
const maxStrays = 250

// strays returns the volumes that the cluster does not know, and the deleted ones that can be brought back.
func (k *nodeKeeper) strays(ctx context.Context) []api.Stray {
	if time.Since(k.listed) < roomInterval/2 {
		// Data that has just been moved here is served a moment before its object comes.
		k.found = slices.DeleteFunc(slices.Clone(k.found), func(stray api.Stray) bool {
			_, known, _ := k.volumeObjects.GetByKey(stray.Handle)
			return known && stray.KeptUntil == nil
		})
		return k.found
	}

	infos := k.store.Select(func(ref store.Ref) bool {
		_, known, _ := k.volumeObjects.GetByKey(string(ref.ID))
		return !known && !ref.Snapshot
	})
	k.inline = 0
	for _, info := range infos {
		if info.Inline {
			k.inline++
		}
	}
	// Not every object is named after its handle.
	infos = slices.DeleteFunc(infos, func(info store.Info) bool {
		var objects api.LocalPathVolumeList
		err := k.cached.List(ctx, &objects, client.MatchingFields{byHandle: string(info.ID)})
		return info.Inline || info.Problem != nil || err != nil || len(objects.Items) > 0
	})

	trash := k.store.Trash()
	slices.SortFunc(trash, func(a, b store.Info) int { return b.KeepUntil.Compare(a.KeepUntil) })

	k.listed, k.found = time.Now(), nil
	for _, info := range slices.Concat(infos[:min(len(infos), maxStrays)], trash[:min(len(trash), maxStrays)]) {
		stray := api.Stray{
			Handle: string(info.ID), Incarnation: info.Incarnation, Pool: info.Pool, Path: info.Path, Size: info.Size,
			Claim:   api.ObjectReference{Namespace: info.Claim.Namespace, Name: info.Claim.Name},
			Created: metav1.NewTime(info.Created.Truncate(time.Second)),
		}
		if !info.KeepUntil.IsZero() {
			stray.KeptUntil, stray.Used = new(metav1.NewTime(info.KeepUntil.Truncate(time.Second))), info.Used
		}
		k.found = append(k.found, stray)
	}
	return k.found
}

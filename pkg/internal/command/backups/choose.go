package backups

import (
	"fmt"
	"maps"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
)

// choose returns the newest backup of each named claim, or with no names of every claim, in order of claim.
// Claims that were backed up together come back at one instant, or not at all.
func choose(all []api.Backup, names []string) ([]api.Backup, error) {
	all = slices.SortedFunc(slices.Values(all), backup.NewestFirst)
	together := map[string][]api.Backup{}
	for _, b := range all {
		together[backup.InstantOf(b)] = append(together[backup.InstantOf(b)], b)
	}

	whole, part := map[string]api.Backup{}, map[string]api.Backup{}
	for _, b := range slices.Backward(all) {
		part[b.Claim.Name] = b
		if len(together[backup.InstantOf(b)]) >= int(b.Members) {
			whole[b.Claim.Name] = b
		}
	}

	wanted := slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 {
		wanted = slices.Sorted(maps.Keys(part))
	}
	var chosen []api.Backup
	for _, name := range wanted {
		b, isWhole := whole[name]
		latest, hasAny := part[name]
		switch {
		case !hasAny:
			return nil, fmt.Errorf("there is no backup of claim %s: the claims that have one are %v", name, slices.Sorted(maps.Keys(part)))
		case !isWhole && len(names) != 1:
			return nil, fmt.Errorf("claim %s was backed up together with others, of which no backup of that instant is left: "+
				"name the claims to restore, and restore this one by itself", name)
		case !isWhole:
			b = latest
		}
		chosen = append(chosen, b)
	}
	return chosen, checkOneInstant(chosen, together)
}

func checkOneInstant(chosen []api.Backup, together map[string][]api.Backup) error {
	for _, b := range chosen {
		for _, other := range chosen {
			isMember := func(member api.Backup) bool { return member.Claim.Name == other.Claim.Name }
			if backup.InstantOf(other) != backup.InstantOf(b) && slices.ContainsFunc(together[backup.InstantOf(b)], isMember) {
				return fmt.Errorf("the claims %[1]s and %[2]s were backed up together at %[3]s, but %[2]s has a later backup without %[1]s: "+
					"for both at one instant, give --before %[4]s; or restore each by itself", b.Claim.Name, other.Claim.Name,
					b.Taken.UTC().Format(time.RFC3339), b.Taken.Add(time.Second).UTC().Format(time.RFC3339))
			}
		}
	}
	return nil
}

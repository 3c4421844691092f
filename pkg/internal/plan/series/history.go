package series

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// history is the copies of one volume, and of the volumes that its claim was restored from. The newest come first.
type history struct {
	// Each member is of the run at the same index.
	members []Member
	runs    []Run
}

// historiesOf takes runs, the newest first.
func historiesOf(runs []Run) map[string]history {
	heirs := heirsIn(runs)
	histories := map[string]history{}
	for _, r := range runs {
		for _, m := range r {
			name := VolumeOf(m.Object)
			// The bound stops a circle, which only an edited annotation can make.
			for steps := 0; heirs[name] != "" && steps < len(heirs); steps++ {
				name = heirs[name]
			}
			h := histories[name]
			histories[name] = history{members: append(h.members, m), runs: append(h.runs, r)}
		}
	}
	return histories
}

// heirsIn maps a volume to the one that the same claim has had since it was restored from a backup of it.
func heirsIn(runs []Run) map[string]string {
	type origin struct{ claim, repository string }
	restoredFrom := map[origin]string{}
	heirs := map[string]string{}
	for _, r := range runs {
		for _, m := range r {
			if m.Backup == nil {
				continue
			}
			if heir := restoredFrom[origin{m.Backup.Claim.Name, m.Backup.Volume}]; heir != "" {
				heirs[VolumeOf(m.Object)] = heir
			}
			if from := (origin{m.Backup.Claim.Name, m.Backup.Origin}); restoredFrom[from] == "" {
				restoredFrom[from] = VolumeOf(m.Object)
			}
		}
	}
	return heirs
}

// unansweredDamage returns a damaged backup if nothing shows that the newest run's backup of its volume is good.
// The two may share the bad block, and then an older backup may be the last good one.
func unansweredDamage(members []Member, newest Run) client.Object {
	for _, damaged := range members {
		isDoubtful := func(m Member) bool {
			return m.Backup != nil && m.Backup.Volume == damaged.Backup.Volume && !m.Backup.Checked.After(damaged.Backup.Checked.Time)
		}
		if damaged.isDamaged() && newest.has(isDoubtful) && !isAnswered(damaged, members) {
			return damaged.Object
		}
	}
	return nil
}

// isAnswered reports whether a later backup of a damaged one's volume has been read whole since.
func isAnswered(damaged Member, members []Member) bool {
	return slices.ContainsFunc(members, func(m Member) bool {
		b := m.Backup
		return b != nil && !b.Damaged && b.Volume == damaged.Backup.Volume && b.Taken.After(damaged.Backup.Checked.Time) && !b.Checked.IsZero()
	})
}

package series

import (
	"cmp"
	"maps"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Member is one snapshot of a series.
type Member struct {
	// Object is its VolumeSnapshot, or the content of a backup that has outlived that.
	Object client.Object
	// Backup is nil for a local snapshot, and until the upload has ended.
	Backup *api.Backup
	// IsWanted means that a claim is yet to be filled from it.
	IsWanted bool
	// IsOrphan means that no claim of its namespace has its volume any more.
	IsOrphan bool

	created                    time.Time
	groupSize                  int
	isReady, isTorn, isRefused bool
}

// Of describes a VolumeSnapshot.
func Of(snapshot *snapshotv1.VolumeSnapshot) Member {
	news := volumesnapshot.NewsOf(snapshot)
	return Member{
		Object: snapshot, Backup: backup.ShownOn(snapshot), created: snapshot.CreationTimestamp.Time,
		groupSize: len(volumesnapshot.GroupNamedBy(snapshot)),
		isReady:   volumesnapshot.IsReady(snapshot), isTorn: news.Torn, isRefused: news.Phase == api.PhaseRefused,
	}
}

// OfKept describes a backup that has only its content.
func OfKept(held backup.Held) Member {
	return Member{
		Object: held.Content, Backup: &held.Backup, created: held.Taken.Time, groupSize: int(held.Members),
		isReady: true, isTorn: held.Torn != "",
	}
}

func (m Member) isDamaged() bool { return m.Backup != nil && m.Backup.Damaged }

// Run is the snapshots of one instant. They stay or go together.
type Run []Member

func (r Run) id() string                       { return r[0].Object.GetLabels()[RunLabel] }
func (r Run) has(holds func(Member) bool) bool { return slices.ContainsFunc(r, holds) }

func (r Run) isWhole() bool {
	return len(r) >= r[0].groupSize && !r.has(func(m Member) bool { return !m.isReady || m.isDamaged() })
}

// isInUse is true of a run that a command or a claim may be waiting for.
func (r Run) isInUse() bool {
	return r.has(func(m Member) bool { return m.IsWanted || (!m.isReady && !m.isRefused) })
}

// time is when the run was due, so that one that ends after midnight still counts for its own day.
func (r Run) time() time.Time {
	if due := DueOf(r[0].Object); !due.IsZero() {
		return due
	}
	return r[0].created
}

// newestFirst goes by the server's clock, and within one second by the taker's.
func newestFirst(a, b Run) int {
	return cmp.Or(b[0].created.Compare(a[0].created), cmp.Compare(b.id(), a.id()))
}

// Verdict is what is to become of a series.
type Verdict struct {
	// Newest is the newest whole run, and nil if there is none.
	Newest Run
	Doomed []Member
	// Damaged is a backup because of which its volume's copies are not pruned, or nil.
	Damaged client.Object
	// IsDeferred means that a run stays only because it is in use.
	IsDeferred bool
	// Changed are the members that have lost their claim or got it back, for NoteOrphaned.
	Changed []Member
	// Until is when the next copies of a deleted claim will have had their time. It may be zero.
	Until time.Time
}

// Judge applies the tiers to each volume's runs, and dooms a run only if none of its volumes keeps it.
// Each volume keeps its newest whole run and its newest atomic one, whatever the rule says.
func Judge(members []Member, now time.Time) (v Verdict) {
	byID := map[string]Run{}
	for _, m := range members {
		if id := m.Object.GetLabels()[RunLabel]; m.Object.GetDeletionTimestamp() == nil {
			byID[id] = append(byID[id], m)
		}
	}
	runs := slices.SortedFunc(maps.Values(byID), newestFirst)
	if at := slices.IndexFunc(runs, Run.isWhole); at >= 0 {
		v.Newest = runs[at]
	}

	kept := sets.New[string]()
	for _, h := range historiesOf(runs) {
		for _, r := range v.keptOf(h, now) {
			kept.Insert(r.id())
		}
	}

	for _, r := range runs {
		switch {
		case kept.Has(r.id()):
		case r.isInUse():
			v.IsDeferred = true
		default:
			v.Doomed = append(v.Doomed, r...)
		}
	}
	return v
}

// keptOf returns the runs that one volume keeps, and notes in the verdict why that may be more than its rule says.
func (v *Verdict) keptOf(h history, now time.Time) []Run {
	// A run that was taken while a clock was far ahead would push out all later ones.
	isCounted := func(r Run) bool { return r.isWhole() && r.time().Before(now.Add(clockSlack)) }
	at := slices.IndexFunc(h.runs, isCounted)
	if at < 0 {
		return h.runs
	}
	newest := h.runs[at]
	rule, zone, hasRule := ruleOf(newest[0].Object)
	damaged := unansweredDamage(h.members, newest)
	if damaged != nil {
		v.Damaged = damaged
	}
	if !hasRule || damaged != nil {
		return h.runs
	}

	if rule.Linger.Duration > 0 {
		own := h.members[at]
		isNoted := !orphanedSince(own.Object).IsZero()
		if own.IsOrphan != isNoted {
			v.Changed = append(v.Changed, own)
		}
		if own.IsOrphan {
			end := cmp.Or(orphanedSince(own.Object), now).Add(rule.Linger.Duration)
			if end.After(now) {
				v.lookAgainAt(end)
				return h.runs
			}
			rule.Keep = api.Keep{Last: 1}
		}
	}

	older := h.runs[at:]
	whole := slices.DeleteFunc(slices.Clone(older), func(r Run) bool { return !r.isWhole() })
	// A run that is not whole pushes out none that is. It has its own time, as it may only look so while its namespace is deleted.
	kept := slices.Concat(h.runs[:at], keptByTiers(whole, rule.Keep, zone), keptByTiers(older, rule.Keep, zone))
	if atomic := slices.IndexFunc(whole, func(r Run) bool { return !r[0].isTorn }); atomic >= 0 {
		kept = append(kept, whole[atomic])
	}
	return kept
}

// clockSlack is how far the clocks of a cluster's machines may differ.
const clockSlack = time.Hour

func (v *Verdict) lookAgainAt(t time.Time) {
	if v.Until.IsZero() || t.Before(v.Until) {
		v.Until = t
	}
}

// Foresee is Judge for a run that is yet to be taken.
func Foresee(planned []*snapshotv1.VolumeSnapshot, present []Member, now time.Time) Verdict {
	later := now.Add(clockSlack)
	for _, snapshot := range planned {
		present = append(present, Member{Object: snapshot, created: later, isReady: true})
	}
	return Judge(present, later)
}

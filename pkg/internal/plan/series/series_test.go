package series

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

// runOf makes a run of two from a letter: Atomic, Torn, Half deleted, Refused, Copying, Wanted by a claim, or of a Namesake.
func runOf(letter rune, age, keep int) (members []Member) {
	claim := func(name string) *corev1.PersistentVolumeClaim {
		spec := corev1.PersistentVolumeClaimSpec{VolumeName: fmt.Sprint(name, letter == 'N')}
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	}
	taken := noon.Add(-time.Duration(age) * time.Hour)
	marks := Marks{Series: "series", Rule: Rule{Keep: api.Keep{Last: int32(keep)}}}
	snapshots := NewRun([]*corev1.PersistentVolumeClaim{claim("data"), claim("wal")}, "class", marks, taken)
	snapshots[0].Name, snapshots[1].Name = fmt.Sprint(age), fmt.Sprint(age, "-wal")

	phase := map[rune]api.Phase{'R': api.PhaseRefused, 'C': api.PhaseCopying}[letter]
	for _, snapshot := range snapshots {
		snapshot.CreationTimestamp = metav1.NewTime(taken)
		snapshot.Status = &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(phase == "")}
		volumesnapshot.News{Phase: phase, Torn: letter == 'T'}.WriteTo(snapshot)
		member := Of(snapshot)
		member.IsWanted = letter == 'W'
		members = append(members, member)
	}
	if letter == 'H' {
		return members[:1]
	}
	return members
}

func doomedIn(members []Member) string { return doomedAt(members, noon) }

func doomedAt(members []Member, now time.Time) (ages string) {
	for _, m := range Judge(members, now).Doomed {
		if !strings.HasSuffix(m.Object.GetName(), "-wal") {
			ages += m.Object.GetName()
		}
	}
	return ages
}

func TestPruningKeepsTheNewestWholeRuns(t *testing.T) {
	for _, c := range []struct {
		newestFirst string
		keep        int
		doomed      string
	}{
		{"AAAA", 2, "23"}, {"AA", 2, ""}, {"AA", 1, "1"},
		{"AHRAA", 2, "4"}, {"AAHR", 2, "23"}, {"AACA", 2, "3"},
		{"TTTAA", 2, "24"}, {"TATA", 2, "23"},
		{"CRAA", 1, "3"}, {"AWA", 1, "2"}, {"NAA", 2, ""}, {"NNAA", 2, ""}, {"ANA", 1, "2"}, {"CR", 1, ""},
	} {
		var members []Member
		for age, letter := range c.newestFirst {
			members = append(members, runOf(letter, age, c.keep)...)
		}
		require.Equal(t, c.doomed, doomedIn(members), "%+v", c)
	}
}

// backups has one run for each, the newest first. Each volume is that of other claims.
func backups(all ...api.Backup) (members []Member) {
	for age, b := range all {
		m := runOf('A', age, 1)[0]
		m.Object.GetAnnotations()[volumeAnnotation] = b.Volume
		b.Taken = metav1.NewMicroTime(m.created)
		m.Backup, m.groupSize = &b, 1
		members = append(members, m)
	}
	return members
}

func restored(name, origin string) api.Backup {
	return api.Backup{Volume: name, BackupRequest: api.BackupRequest{Origin: origin}}
}

func TestARestoredClaimGoesOnWithItsOriginsSeries(t *testing.T) {
	require.Equal(t, "12", doomedIn(backups(restored("c", "b"), restored("b", "a"), restored("a", ""))))
	side := restored("copy", "a")
	side.Claim.Name = "other"
	require.Empty(t, doomedIn(backups(side, restored("a", ""))), "a claim of another name does not replace its origin")
	require.Equal(t, "1", doomedIn(backups(restored("c", "empty"), restored("empty", ""), restored("real", ""))))
}

func TestNothingIsPrunedAfterDamageUntilACheckPasses(t *testing.T) {
	at := func(hours int) metav1.MicroTime {
		return metav1.NewMicroTime(noon.Add(time.Duration(hours) * time.Hour))
	}
	plain, damaged := api.Backup{Volume: "v"}, api.Backup{Volume: "v", Damaged: true, Checked: at(1)}

	held := backups(plain, damaged, plain)
	require.Empty(t, doomedIn(held))
	require.Equal(t, "1", Judge(held, noon).Damaged.GetName())
	require.Empty(t, doomedIn(backups(damaged, plain, plain)))
	require.Empty(t, doomedIn(backups(api.Backup{Volume: "v", Checked: at(0)}, damaged, plain)), "that check came before the damage was found")
	require.Equal(t, "12", doomedIn(backups(api.Backup{Volume: "v", Checked: at(2)}, damaged, plain)))
}

func TestARunFromAClockThatWasAheadPushesOutNoOther(t *testing.T) {
	require.Equal(t, "1", doomedIn(slices.Concat(runOf('A', -9000, 1), runOf('A', 0, 1), runOf('A', 1, 1))))
}

func TestARuleThatCannotBeReadPrunesNothing(t *testing.T) {
	for _, rule := range []string{"", "7", "{}", `{"last":-1}`, `{"daily":1,"timeZone":"Mars/Olympus"}`} {
		members := slices.Concat(runOf('A', 0, 1), runOf('A', 1, 1))
		members[0].Object.GetAnnotations()[ruleAnnotation] = rule
		require.Empty(t, doomedIn(members), rule)
	}
}

func TestTheCopiesOfADeletedClaimLingerFromItsDeletionAndTheNewestStays(t *testing.T) {
	const week = 7 * 24 * time.Hour
	members := slices.Concat(runOf('T', 0, 3), runOf('A', 1, 3), runOf('A', 2, 3))
	// judge does as the controller, with so many of the two claims deleted.
	judge := func(deleted int, now time.Time) string {
		for i := range members {
			members[i].IsOrphan = i%2 < deleted
			members[i].Object.GetAnnotations()[ruleAnnotation] = `{"last":3,"linger":"168h"}`
		}
		for _, m := range Judge(members, now).Changed {
			NoteOrphaned(m.Object, map[bool]time.Time{true: now}[m.IsOrphan])
		}
		return doomedAt(members, now)
	}

	deletion := noon.AddDate(1, 0, 0)
	require.Empty(t, judge(2, deletion), "an outage came first")
	require.Empty(t, judge(2, deletion.Add(week-time.Second)))
	require.Equal(t, deletion.Add(week), Judge(members, deletion).Until)
	require.Equal(t, "2", judge(2, deletion.Add(week)), "the newest atomic one stays too")
	require.Empty(t, judge(1, deletion.Add(2*week)), "one claim of the group is back")
	require.Empty(t, judge(2, deletion.Add(3*week)), "its time begins anew")
}

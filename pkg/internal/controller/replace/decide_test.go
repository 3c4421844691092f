package replace

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

const (
	deletePolicy = corev1.PersistentVolumeReclaimDelete
	retainPolicy = corev1.PersistentVolumeReclaimRetain
)

type scene struct {
	journal replacement.Journal
	world
}

type change func(*scene)

// planned is a replacement whose journal has just been stored, changed as given.
func planned(changes ...change) scene {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", UID: "claim"}}
	claim.Spec.VolumeName, claim.Status.Phase = "pv", corev1.ClaimBound

	old := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv", UID: "old", ResourceVersion: "1"}}
	old.Spec.ClaimRef = &corev1.ObjectReference{Name: "data", UID: "claim"}
	old.Spec.PersistentVolumeReclaimPolicy, old.Status.Phase = deletePolicy, corev1.VolumeBound
	old.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/data"}

	next := old.DeepCopy()
	next.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/data"}}

	entry := replacement.Entry{Old: old, New: next, Mark: "mark", Policy: deletePolicy, Pods: []types.UID{"planned"}}
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "stored"}}
	s := scene{replacement.Journal{Entry: entry, Stored: stored}, world{PV: old.DeepCopy(), Claim: claim, HasData: true}}
	for _, apply := range changes {
		apply(&s)
	}
	return s
}

func marked(s *scene) {
	mark(s.PV, s.journal)
	s.PV.ResourceVersion = "2"
}

func created(s *scene) {
	s.PV = s.journal.New.DeepCopy()
	s.PV.UID = "new"
	marked(s)
}

func ofFormat1(s *scene)   { s.journal.Mark = "" }
func terminating(s *scene) { s.PV.DeletionTimestamp = new(metav1.Now()) }
func absent(s *scene)      { s.PV = nil }
func claimGone(s *scene)   { s.Claim = nil }
func claimLost(s *scene)   { s.Claim.Status.Phase = corev1.ClaimLost }
func unmarked(s *scene)    { s.PV.Annotations = nil }

func setTo(policy corev1.PersistentVolumeReclaimPolicy) change {
	return func(s *scene) { s.PV.Spec.PersistentVolumeReclaimPolicy, s.PV.ResourceVersion = policy, "3" }
}

func pod(uid types.UID) change {
	return func(s *scene) { s.Pods = append(s.Pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}}) }
}

func TestAJournalsNextStep(t *testing.T) {
	edited := func(s *scene) { s.PV.Labels = map[string]string{"new": "label"} }
	rescued := func(s *scene) { s.PV.Spec.ClaimRef.UID = "another" }
	healing := func(s *scene) { s.PV.Labels = map[string]string{heal.SetLabel: "set"} }
	foreign := func(s *scene) { s.PV.UID = "foreign" }

	for name, c := range map[string]struct {
		scene scene
		want  action
	}{
		"just planned":                            {planned(pod("planned")), retain},
		"set to Retain by hand first":             {planned(setTo(retainPolicy)), discard},
		"its claim is deleted first":              {planned(claimGone), discard},
		"a pod starts first":                      {planned(pod("other")), discard},
		"someone else deletes the PV":             {planned(terminating), discard},
		"retained":                                {planned(marked, pod("planned")), deleteOld},
		"retained, and its claim is deleted":      {planned(marked, claimGone), keepRetain},
		"retained, and a pod starts":              {planned(marked, pod("other")), restorePolicy},
		"retained, and edited":                    {planned(marked, edited), restorePolicy},
		"retained, and set to Delete by hand":     {planned(marked, setTo(deletePolicy)), keepRetain},
		"deleted":                                 {planned(marked, terminating), releaseOld},
		"absent, with its pod":                    {planned(absent, pod("successor"), pod("planned")), deletePod},
		"absent, with its pod's successor":        {planned(absent, pod("successor")), createNew},
		"absent, and its claim is deleted":        {planned(absent, claimGone), createNew},
		"absent, and nothing is left":             {planned(absent, claimGone, func(s *scene) { s.HasData = false }), discard},
		"new, and not bound yet":                  {planned(created, claimLost), awaitClaim},
		"new and bound":                           {planned(created), restorePolicy},
		"new, and its claim is deleted":           {planned(created, claimGone), keepRetain},
		"new, and given to another claim":         {planned(created, rescued), keepRetain},
		"new, and its node is being released":     {planned(created, healing), keepRetain},
		"new and unmarked":                        {planned(created, unmarked), finish},
		"a namesake":                              {planned(foreign), discard},
		"format 1, untouched":                     {planned(ofFormat1), discard},
		"format 1, retained, its claim deleted":   {planned(ofFormat1, setTo(retainPolicy), claimGone), discard},
		"format 1, deleted":                       {planned(ofFormat1, setTo(retainPolicy), terminating), releaseOld},
		"format 1, new, and its claim is gone":    {planned(ofFormat1, created, claimGone), keepRetain},
		"format 1, new and bound":                 {planned(ofFormat1, created), restorePolicy},
		"format 1, whose command made the new PV": {planned(ofFormat1, created, unmarked), finish},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, decide(c.scene.journal, c.scene.world).action) })
	}
}

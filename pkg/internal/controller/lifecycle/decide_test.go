package lifecycle

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var (
	noon     = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	ourClaim = api.ObjectReference{Namespace: "shop", Name: "data", UID: "claim-1"}

	deleteIt  = api.Order{Action: api.ActionDelete, Incarnation: "inc"}
	disownIt  = api.Order{Action: api.ActionDisown, Incarnation: "inc"}
	abandonIt = api.Order{Action: api.ActionAbandon}
)

type change func(*Facts)

// bound returns the facts of a healthy volume v, changed as given.
func bound(changes ...change) Facts {
	object := &api.LocalPathVolume{}
	object.Name = "v"
	object.Spec.DataSpec = api.DataSpec{Handle: "v", Stage: api.StageBound, PoolUUID: "pool", NodeName: "n1"}
	object.Spec.Claim = ourClaim
	object.Status.DataStatus = api.DataStatus{Phase: api.PhaseReady, Incarnation: "inc", PoolUUID: "pool", Path: "/pool/v"}

	f := Facts{Now: noon, Volume: object, Node: Node{Name: "n1"}, PVs: []PV{livePV("v")}}
	for _, apply := range changes {
		apply(&f)
	}
	return f
}

func livePV(name string) PV {
	return PV{Name: name, NodeID: "id", Claim: ourClaim, Bound: true, PoolUUID: "pool", Incarnation: "inc", Policy: volume.DefaultPolicy()}
}

func reclaimed(f *Facts)  { f.PVs[0].Reclaimed, f.PVs[0].Bound = true, false }
func noPV(f *Facts)       { f.PVs = nil }
func secondPV(f *Facts)   { f.PVs = append(f.PVs, livePV("w")) }
func journal(f *Facts)    { f.Journals = []string{"localpath-eject-w"} }
func plainPV(f *Facts)    { f.PlainPVs = []string{"w"} }
func orphaned(f *Facts)   { f.PVs, f.Volume.Spec.Orphaned = nil, true }
func requested(f *Facts)  { f.PVs, f.Volume.Spec.Stage = nil, api.StageRequested }
func committed(f *Facts)  { f.PVs, f.Volume.Spec.Stage = nil, api.StageCommitted }
func unreported(f *Facts) { f.Volume.Status = api.VolumeStatus{} }
func claimless(f *Facts)  { f.Volume.Spec.Claim.UID = "" }
func leftBehind(f *Facts) { f.Volume.Name = "v-left-1" }

func inherited(f *Facts) {
	requested(f)
	claimless(f)
	f.Volume.Labels = map[string]string{InheritedLabel: "pv-uid"}
	f.Inherited = &PV{Name: "v", Reclaimed: true}
}

func claim(ref api.ObjectReference, volumeName string, hasPV bool) change {
	return func(f *Facts) {
		f.Claims = append(f.Claims, Claim{ObjectReference: ref, VolumeName: volumeName, HasPV: hasPV})
	}
}

func ordered(order api.Order) change { return func(f *Facts) { f.Volume.Spec.Order = &order } }

func reports(phase api.Phase, reason api.Reason) change {
	return func(f *Facts) { f.Volume.Status.Phase, f.Volume.Status.Reason = phase, reason }
}

func asked(request Request) change {
	return func(f *Facts) { f.Volume.Annotations = map[string]string{requestAnnotation: string(request)} }
}

var trashIt = api.Order{Action: api.ActionDelete, Incarnation: "inc", WhileAway: true, KeepFor: metav1.Duration{Duration: volume.KeepIfUnsure}}

func goneFor(long time.Duration) change {
	return func(f *Facts) { f.Node.GoneSince = noon.Add(-long) }
}

func TestWhichOrderIsGiven(t *testing.T) {
	namesake := api.ObjectReference{Namespace: "shop", Name: "data", UID: "claim-2"}
	stranger := api.ObjectReference{Namespace: "bank", Name: "data", UID: "claim-3"}
	missing := reports(api.PhaseUnavailable, api.ReasonDataMissing)
	badPolicy := func(f *Facts) { f.PVs[0].PolicyError = errors.New("keepDeleted is misspelt") }
	keptLonger := func(f *Facts) { f.PVs[1].Reclaimed, f.PVs[1].Policy.KeepDeleted = true, time.Hour }
	broughtBack := func(f *Facts) { f.PVs[0].Incarnation, f.Volume.Status.Incarnation = "", "later" }
	forAnHour := api.Order{Action: api.ActionDelete, Incarnation: "inc", KeepFor: metav1.Duration{Duration: time.Hour}}

	for name, c := range map[string]struct {
		facts Facts
		want  api.Order
	}{
		"a bound PV":                              {bound(), noOrder},
		"a reclaimed PV":                          {bound(reclaimed), deleteIt},
		"a PV came and went before its mark":      {bound(requested, func(f *Facts) { f.HadPV = true }), noOrder},
		"set to Retain in time":                   {bound(ordered(deleteIt)), noOrder},
		"a second PV is bound":                    {bound(reclaimed, secondPV), noOrder},
		"the second PV is being replaced":         {bound(reclaimed, journal), noOrder},
		"a journal takes an order back":           {bound(reclaimed, journal, ordered(deleteIt)), noOrder},
		"the second PV was ejected":               {bound(reclaimed, plainPV), noOrder},
		"the second PV was deleted under a claim": {bound(reclaimed, claim(ourClaim, "w", false)), noOrder},
		"the claim was bound to another volume":   {bound(reclaimed, claim(ourClaim, "other", true)), deleteIt},
		"a namesake claim wants a new volume":     {bound(reclaimed, claim(namesake, "", false)), deleteIt},
		"a namesake claim asks for this PV":       {bound(reclaimed, claim(namesake, "v", true)), noOrder},
		"a stranger asks for this PV":             {bound(reclaimed, claim(stranger, "v", true)), deleteIt},
		"an annotation cannot be read":            {bound(reclaimed, badPolicy), noOrder},
		"the longest keepDeleted counts":          {bound(reclaimed, secondPV, keptLonger), forAnHour},
		"an order does not follow an undelete":    {bound(reclaimed, ordered(deleteIt), broughtBack), deleteIt},
		"rebuilt, and its directory is not known": {bound(reclaimed, unreported), noOrder},
		"rebuilt, and its data is missing":        {bound(reclaimed, unreported, missing), deleteIt},
		"rebuilt, and its node is gone":           {bound(reclaimed, unreported, goneFor(time.Minute)), trashIt},
		"its node is NotReady":                    {bound(reclaimed, func(f *Facts) { f.Node.IsNotReady = true }), trashIt},
		"its disk is away":                        {bound(reclaimed, func(f *Facts) { f.Volume.Status.Reason = api.ReasonPoolOffline }), trashIt},
		"its node goes after the order":           {bound(reclaimed, ordered(deleteIt), goneFor(time.Second)), trashIt},
		"its node has returned":                   {bound(reclaimed, ordered(trashIt)), trashIt},
		"a deleted PV":                            {bound(noPV), noOrder},
		"a dropped PV's order waits for its node": {bound(noPV, ordered(deleteIt)), deleteIt},
		"a claim comes for that volume":           {bound(noPV, ordered(deleteIt), claim(namesake, "v", false)), noOrder},
		"neither PV nor data":                     {bound(orphaned, missing), disownIt},
		"neither PV nor data, but a claim":        {bound(orphaned, missing, claim(ourClaim, "v", false)), noOrder},
		"an eject":                                {bound(noPV, plainPV, asked(Disown)), disownIt},
		"an eject beside a reclaimed PV":          {bound(reclaimed, plainPV, asked(Disown)), disownIt},
		"an eject beside a bound PV":              {bound(plainPV, asked(Disown)), noOrder},
		"an eject that has not ended":             {bound(noPV, journal, asked(Disown)), noOrder},
		"a claim waits":                           {bound(requested, claim(ourClaim, "", false)), noOrder},
		"its claim is gone":                       {bound(requested), abandonIt},
		"its claim has only a namesake":           {bound(committed, claim(namesake, "", false)), abandonIt},
		"its claim took a static PV":              {bound(requested, claim(ourClaim, "other", true)), abandonIt},
		"withdrawn":                               {bound(requested, asked(Withdraw), claim(ourClaim, "", false)), abandonIt},
		"withdrawn too late":                      {bound(committed, asked(Withdraw), claim(ourClaim, "", false)), noOrder},
		"deserted, but a plain PV uses it":        {bound(requested, plainPV), disownIt},
		"a pod has used it after all":             {bound(requested, ordered(abandonIt), reports(api.PhaseUnavailable, api.ReasonMismatch)), noOrder},
		"an adoption":                             {bound(requested, claimless, plainPV), noOrder},
		"rancher's PV is reclaimed":               {bound(inherited), deleteIt},
		"rancher's PV shares its directory":       {bound(inherited, plainPV), noOrder},
		"rancher's PV is set to Retain in time":   {bound(inherited, ordered(deleteIt), func(f *Facts) { f.Inherited = nil }), disownIt},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, nextState(c.facts).Order) })
	}
}

func TestWhichStepIsTaken(t *testing.T) {
	deleted, refused := reports(api.PhaseDeleted, ""), reports(api.PhaseRefused, api.ReasonNoRoom)
	noObject := func(f *Facts) { f.Volume = nil }

	for name, c := range map[string]struct {
		facts Facts
		want  Action
	}{
		"healthy":                           {bound(), Wait},
		"no object":                         {bound(noObject), Rebuild},
		"no object, and no node is named":   {bound(noObject, func(f *Facts) { f.PVs[0].NodeID = "" }), Wait},
		"its node was renamed":              {bound(func(f *Facts) { f.Node.Name = "n2" }), Update},
		"the node has not deleted it yet":   {bound(reclaimed, ordered(deleteIt)), Wait},
		"the node has deleted it":           {bound(reclaimed, ordered(deleteIt), deleted), DropPVs},
		"the node is gone, within grace":    {bound(reclaimed, ordered(trashIt), goneFor(9*time.Minute)), Wait},
		"the node is lost":                  {bound(reclaimed, ordered(trashIt), goneFor(10*time.Minute)), DropPVs},
		"the node is lost under a bound PV": {bound(goneFor(time.Hour)), Wait},
		"data and PV are gone":              {bound(noPV, ordered(deleteIt), deleted), Remove},
		"disowned beside a reclaimed PV":    {bound(reclaimed, ordered(disownIt), deleted), Remove},
		"refused, and its claim waits":      {bound(requested, refused, claim(ourClaim, "", false)), Wait},
		"refused and withdrawn":             {bound(requested, refused, asked(Withdraw), claim(ourClaim, "", false)), Remove},
		"abandoned, and its claim goes on":  {bound(requested, ordered(abandonIt), claim(ourClaim, "", false)), SetAside},
		"abandoned with its claim":          {bound(requested, ordered(abandonIt)), Wait},
		"left behind":                       {bound(requested, leftBehind, ordered(abandonIt)), Wait},
		"left behind, and carried out":      {bound(requested, leftBehind, ordered(abandonIt), deleted), Remove},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, Decide(c.facts).Action) })
	}
}

func TestAVolumeInMidReplacementIsNoOrphan(t *testing.T) {
	require.False(t, nextState(bound(noPV, journal)).Orphaned)
	require.True(t, nextState(bound(noPV)).Orphaned)
}

func TestTheTimeOfMissingDataIsKeptAndThenDropped(t *testing.T) {
	f := bound(reports(api.PhaseUnavailable, api.ReasonDataMissing))
	Decide(f).State.WriteTo(f.Volume)
	require.WithinDuration(t, noon, MissingSince(f.Volume), time.Second)

	f.Now = noon.Add(time.Hour)
	require.Equal(t, Wait, Decide(f).Action)

	reports(api.PhaseReady, "")(&f)
	Decide(f).State.WriteTo(f.Volume)
	require.Zero(t, MissingSince(f.Volume))
}

func TestAReclaimedPVIsToldWhyItsDataIsKept(t *testing.T) {
	for want, why := range map[string]change{
		"PV w names the same volume": secondPV, "PV w uses its directory": plainPV, "ConfigMap localpath-eject-w": journal,
	} {
		notices := Decide(bound(reclaimed, why)).Notices
		require.Len(t, notices, 1)
		require.Contains(t, notices[0].Message, want)
	}
}

func TestASnapshotIsDeletedOnlyWithItsLastContent(t *testing.T) {
	taken := &api.LocalPathSnapshot{}
	taken.Spec.Stage, taken.Status.Incarnation = api.StageBound, "inc"
	deletes, retains, live := Content{Released: true, Deletes: true}, Content{Released: true}, Content{Deletes: true}

	require.Equal(t, deleteIt, snapshotOrder(taken, []Content{deletes}))
	require.Equal(t, noOrder, snapshotOrder(taken, []Content{deletes, live}))
	require.Equal(t, noOrder, snapshotOrder(taken, []Content{retains}))
	require.Equal(t, noOrder, snapshotOrder(taken, nil))

	taken.Spec.Stage = api.StageRequested
	require.Equal(t, abandonIt, snapshotOrder(taken, nil))
}

func TestNoOrderIsGivenDuringACutover(t *testing.T) {
	moving := func(f *Facts) { f.Volume.Spec.Cutover = true }
	require.Equal(t, deleteIt, Decide(bound(reclaimed)).State.Order)
	require.Equal(t, Step{Action: Wait}, Decide(bound(reclaimed, moving)))
	require.Equal(t, Step{Action: Wait}, Decide(bound(noPV, moving, reports(api.PhaseUnavailable, api.ReasonMoved))))
}

func TestAnObjectTakesNoPoolFromAPVThatACutoverHasWritten(t *testing.T) {
	elsewhere := func(f *Facts) { f.PVs[0].PoolUUID = "other" }
	require.Equal(t, "other", Decide(bound(elsewhere)).State.PoolUUID)
	require.Equal(t, Wait, Decide(bound(elsewhere, func(f *Facts) { f.PVs[0].HasMoved = true })).Action)
}

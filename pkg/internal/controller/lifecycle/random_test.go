package lifecycle

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// model is a cluster with one volume, on which users, Kubernetes, a node and the lifecycle act in any order.
// It says in its own terms who wants the data, so that the check does not lean on the code under test.
type model struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	steps  []string

	object *api.LocalPathVolume
	// pvs and claims are by the PV's name.
	pvs    map[string]*PV
	claims map[string]*Claim
	// replacing holds the PVs that are absent in mid-replacement, and plain those that have been ejected.
	replacing map[string]*PV
	plain     sets.Set[string]
	goneSince time.Time

	hadPV, hasRecord, hasData bool
}

var pvNames = []string{"v", "w", "x"}

func newModel(t *testing.T, seed uint64) *model {
	t.Helper()
	return &model{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: noon, object: bound(requested).Volume,
		pvs: map[string]*PV{}, claims: map[string]*Claim{"v": {ObjectReference: ourClaim}},
		replacing: map[string]*PV{}, plain: sets.New[string](), hasRecord: true, hasData: true,
	}
}

func (m *model) facts() Facts {
	f := Facts{
		Now: m.now, Volume: m.object, Node: Node{Name: "n1", GoneSince: m.goneSince},
		Journals: slices.Sorted(maps.Keys(m.replacing)), PlainPVs: sets.List(m.plain),
	}
	for _, name := range pvNames {
		if pv := m.pvs[name]; pv != nil {
			f.PVs = append(f.PVs, *pv)
		}
		if claim := m.claims[name]; claim != nil {
			claim.HasPV = m.pvs[name] != nil || m.plain.Has(name)
			f.Claims = append(f.Claims, *claim)
		}
	}
	return f
}

// wantedBy names whoever wants the data, or is "".
func (m *model) wantedBy() string {
	for _, name := range pvNames {
		pv, claim := m.pvs[name], m.claims[name]
		switch {
		case pv != nil && !pv.Reclaimed:
			return "PV " + name
		case m.replacing[name] != nil:
			return "the journal of " + name
		case m.plain.Has(name):
			return "the plain PV " + name
		// Of a static PV that was deleted under its claim, only the object can know.
		case claim != nil && (name == "v" || (m.object != nil && m.object.Spec.Claim.UID == claim.UID)):
			return "the claim of " + name
		}
	}
	return ""
}

func (m *model) isFree(name string) bool {
	return m.pvs[name] == nil && m.replacing[name] == nil && !m.plain.Has(name)
}

func (m *model) addPV(name string) {
	if m.claims[name] == nil {
		uid := types.UID(fmt.Sprint("claim-", name, m.random.Uint32()))
		m.claims[name] = &Claim{ObjectReference: api.ObjectReference{Namespace: "shop", Name: name, UID: uid}}
	}

	m.claims[name].VolumeName = name
	m.pvs[name] = new(livePV(name))
	m.pvs[name].Claim = m.claims[name].ObjectReference
	m.hadPV = true
}

// actions are all that can happen around the lifecycle. Each does nothing where it cannot happen.
func (m *model) actions(name string) map[string]func() {
	pv := m.pvs[name]
	when := func(possible bool, do func()) func() {
		if possible {
			return do
		}
		return func() {}
	}

	return map[string]func(){
		"provision": when(!m.hadPV && m.claims["v"] != nil && m.object != nil && MayCommit(m.object), func() {
			m.object.Spec.Stage = api.StageCommitted
			m.addPV("v")
		}),
		"write a static PV": when(m.hadPV && m.isFree(name), func() { m.addPV(name) }),
		"delete the claim":  func() { delete(m.claims, name) },
		"set Delete":        when(pv != nil && m.claims[name] == nil, func() { pv.Reclaimed, pv.Bound = true, false }),
		"set Retain":        when(pv != nil, func() { pv.Reclaimed = false }),
		"delete the PV":     func() { delete(m.pvs, name) },
		"begin a replacement": when(pv != nil && !pv.Reclaimed, func() {
			m.replacing[name] = pv
			delete(m.pvs, name)
		}),
		"end a repin": when(m.replacing[name] != nil, func() {
			m.pvs[name] = m.replacing[name]
			delete(m.replacing, name)
		}),
		"end an eject": when(m.replacing[name] != nil && m.object != nil, func() {
			m.plain.Insert(name)
			m.object.Annotations = map[string]string{requestAnnotation: string(Disown)}
			delete(m.replacing, name)
		}),
		"delete the plain PV": func() { m.plain.Delete(name) },
		"delete the object":   when(m.random.IntN(5) == 0, func() { m.object = nil }),
		"lose the node":       when(m.random.IntN(3) == 0, func() { m.goneSince = m.now }),
		"regain the node":     func() { m.goneSince = time.Time{} },
		"wait":                func() { m.now = m.now.Add(7 * time.Minute) },
		"the node works":      m.runNode,
	}
}

func (m *model) runNode() {
	if m.object == nil || !m.goneSince.IsZero() {
		return
	}

	order, status := m.object.Spec.Order, &m.object.Status.DataStatus
	switch {
	case order == nil && m.hasRecord:
		*status = api.DataStatus{Phase: api.PhaseReady, Incarnation: "inc", PoolUUID: "pool", Path: "/pool/v"}
	case order == nil:
		status.Phase, status.Reason = api.PhaseUnavailable, api.ReasonDataMissing
	case order.Incarnation == "" && order.Action != api.ActionAbandon && m.hasRecord:
		status.Phase, status.Reason, status.Incarnation = api.PhaseUnavailable, api.ReasonMismatch, "inc"
	default:
		m.hasData = m.hasData && (order.Action == api.ActionDisown || !m.hasRecord)
		m.hasRecord = false
		status.Phase, status.Reason = api.PhaseDeleted, ""
	}
}

// settle runs the lifecycle until it waits, and checks the invariant.
func (m *model) settle() {
	for range 10 {
		step := Decide(m.facts())
		if step.Action == Wait {
			m.checkNoOrderWhileWanted()
			return
		}
		m.steps = append(m.steps, "lifecycle: "+string(step.Action))
		m.apply(step)
	}
	require.Fail(m.t, "the lifecycle does not come to rest", "%s", strings.Join(m.steps, "\n"))
}

func (m *model) apply(step Step) {
	switch step.Action {
	case Rebuild:
		m.object = &api.LocalPathVolume{ObjectMeta: metav1.ObjectMeta{Name: "v"}}
		m.object.Spec.Handle = "v"
		step.State.WriteTo(m.object)
	case Update:
		step.State.WriteTo(m.object)
		m.checkNoOrderWhileWanted()
	case DropPVs:
		require.Empty(m.t, m.wantedBy(), "%s", strings.Join(m.steps, "\n"))
		clear(m.pvs)
	case Remove, SetAside:
		m.object = nil
	case Wait:
	}
}

func (m *model) checkNoOrderWhileWanted() {
	if m.object == nil || m.object.Spec.Order == nil || m.object.Spec.Order.Action == api.ActionDisown {
		return
	}

	history := strings.Join(m.steps, "\n")
	require.Empty(m.t, m.wantedBy(), "there is an order to %s after:\n%s", m.object.Spec.Order.Action, history)
	if m.object.Spec.Order.Action == api.ActionAbandon {
		require.False(m.t, m.hadPV, "a volume that has had a PV is abandoned after:\n%s", history)
	}
}

func TestNoOrderWhileAnythingWantsTheData(t *testing.T) {
	deletions, reclaims := 0, 0
	for seed := range uint64(3000) {
		m := newModel(t, seed)
		for range 60 {
			name := pvNames[m.random.IntN(len(pvNames))]
			actions := m.actions(name)
			titles := slices.Sorted(maps.Keys(actions))
			title := titles[m.random.IntN(len(titles))]

			m.steps = append(m.steps, fmt.Sprintf("seed %d, %s: %s", seed, name, title))
			actions[title]()
			m.settle()
		}

		if !m.hasData {
			deletions++
		}
		if m.hasRecord && len(m.pvs) > 0 && len(m.replacing) == 0 && m.plain.Len() == 0 && m.object.Spec.Order == nil {
			m.requireReclaimable()
			reclaims++
		}
	}

	// A lifecycle that never deleted anything would keep the invariant too.
	require.Greater(t, deletions, 100)
	require.Greater(t, reclaims, 100)
}

// requireReclaimable lets go of everything, after which the data, the PVs and the object must all go.
func (m *model) requireReclaimable() {
	clear(m.claims)
	m.goneSince = time.Time{}
	for _, pv := range m.pvs {
		pv.Reclaimed = true
	}

	for range 3 {
		m.settle()
		m.runNode()
	}
	m.settle()

	history := strings.Join(m.steps, "\n")
	require.False(m.t, m.hasData, history)
	require.Empty(m.t, m.pvs, history)
	require.Nil(m.t, m.object, history)
}

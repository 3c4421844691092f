//go:build !race

package simulation

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// safeguard names one that a run leaves out, to show that the histories would find the lack of it.
type safeguard string

const (
	holds             safeguard = "a held replica refuses mounts"
	epochsOfPVs       safeguard = "a replica is not mounted for a PV of a higher epoch"
	instants          safeguard = "a follower that is being filled shows no instant"
	notReadyIsNotLost safeguard = "a NotReady node may still write"
	freezes           safeguard = "a source freezes its pods when its lease ends"
	waitsOutLeases    safeguard = "a standby waits out its last grant"
	swaps             safeguard = "a source disarms only by a swap in the API"
	sharedInstants    safeguard = "a pod's standbys share each round"
	deadNodesAreSeen  safeguard = "the report of a dead node does not count"
)

// round gives each part a turn, in any order. One that is slow loses its turn. It reports whether anything has changed.
func (w *world) round(mayBeSlow bool) bool {
	turns := []func(){w.runKubernetes, w.reconcileMove, w.intrude, w.fillCache}
	if w.protection != unprotected {
		turns = append(turns, w.reconcileStandbys)
	}
	for _, handle := range handles {
		turns = append(turns, func() { w.reconcileReplicas(handle) })
	}
	for _, handle := range volumes {
		turns = append(turns, func() { w.reconcileLifecycle(handle) }, func() { w.replacePV(handle) })
	}
	for _, n := range w.nodes {
		turns = append(turns, func() { w.runDriver(n) }, func() { w.runAgent(n) }, func() { w.runKubelet(n) })
		if w.protection != unprotected {
			turns = append(turns, func() { w.runRounds(n) }, func() { w.runLeases(n) })
		}
	}

	w.random.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	w.isChanged = false
	for _, turn := range turns {
		if !mayBeSlow || w.random.IntN(5) > 0 {
			turn()
		}
	}
	w.tick(100 * time.Millisecond)
	return w.isChanged
}

func (w *world) fillCache() { w.cache = w.api.clone() }

// runFor lets the clock run ahead when all has been still for a while.
func (w *world) runFor(rounds int) {
	for still := 0; rounds > 0; rounds-- {
		if still++; w.round(true) {
			still = 0
		}
		if still > 3 && !w.round(false) {
			w.pass([]time.Duration{5, 20}[w.random.IntN(2)] * time.Second)
		}
	}
}

// settle runs until nothing changes, however long one waits.
func (w *world) settle() {
	waits := []time.Duration{0, 0, 35 * time.Second, 35 * time.Second, 8 * 24 * time.Hour, 0, 0}
	for still, rounds := 0, 0; still < len(waits) && w.failure == ""; rounds++ {
		w.pass(waits[still])
		if still++; w.round(false) {
			still = 0
		}
		if rounds > 2000 {
			w.fail("the cluster does not come to rest")
		}
	}
}

func simulate(seed uint64, without safeguard) *world {
	w := newWorld(seed, without)
	w.runFor(4)
	if w.protection != unprotected {
		w.runFor(w.random.IntN(60))
	}
	if w.protection == unprotected || w.random.IntN(2) == 0 {
		w.askForMove(w.nodes[1])
	}
	for range 1 + w.random.IntN(8) {
		if w.random.IntN(2) == 0 {
			w.runFor(w.random.IntN(30))
			w.backup = new(w.api.clone())
		}
		w.runFor(w.random.IntN(70))
		w.happen()
	}
	w.runFor(w.random.IntN(40))

	w.mend()
	w.checkRest()
	w.checkStandbyAtRest()
	return w
}

// mend ends the faults, and then does only what doctor would advise.
func (w *world) mend() {
	w.isLinkCut = false
	for _, n := range w.nodes {
		w.bringBack(n)
		w.giveUp(n, replicas.Gone)
	}
	w.settle()
	w.failOver(false)
	w.settle()
	if w.protection != unprotected {
		// Standbys of two instants need that.
		w.failOver(true)
		w.settle()
	}

	if data := w.api.dataOf("data"); data != nil && !w.isClaimDeleted {
		w.askForMove(w.node(data.NodeID))
	}
	// The move's end can bring another copy to light that only an admin removes.
	for range 2 {
		w.purge()
		w.settle()
	}
}

// purge removes the copies that doctor names.
func (w *world) purge() {
	// A copy that turns up after its volume's deletion has no order.
	isLeftOver := func(handle string) bool { return w.hasLostObjects && w.isClaimDeleted && w.api.dataOf(handle) == nil }

	for _, r := range slices.Clone(w.api.replicas) {
		if (r.Spec.Diverged || isLeftOver(r.Spec.Handle)) && w.factsOf(r.Spec.Handle, w.api).WhyNot(r, api.RequestDiscard) == "" {
			w.ask(r, api.RequestDiscard)
		}
	}
	for _, n := range w.nodes {
		for _, reported := range w.api.reports[n.id] {
			if reported.Role == api.RoleServing && isLeftOver(reported.Handle) {
				n.remove(n.serving(reported.Handle))
				w.note("ADMIN: purge", reported.Handle, "on", n.id)
			}
		}
	}
}

// checkRest is the last rule: every wait has had an exit.
func (w *world) checkRest() {
	if w.api.runningMove() != nil {
		w.fail("the move has not ended")
	}

	canRun := !w.isClaimDeleted
	for _, handle := range handles {
		if data := w.api.dataOf(handle); data != nil && data.Spec.Cutover {
			w.fail("the cutover of %s has not ended", handle)
		}

		good, all := w.copiesLeft(handle)
		copies, objects := 1, 0
		if w.factsOf(handle, w.api).Standby() != nil {
			copies, objects = 2, 2
		}
		switch {
		case w.isClaimDeleted && handle != snapshotHandle:
			if all > 0 && !w.mayHaveLost {
				w.fail("a copy of the deleted %s is left", handle)
			}
		case good == 0:
			canRun = canRun && handle == snapshotHandle
		case all > copies || len(w.api.replicasOf(handle)) > objects:
			w.fail("%s has %d copies and %d objects left", handle, all, len(w.api.replicasOf(handle)))
		}
	}

	if p := w.api.pod; canRun && (p == nil || w.node(cmp.Or(p.node, "a")).running != p.uid) {
		w.fail("both volumes have a good copy, and the pod does not run")
	}
}

func (w *world) copiesLeft(handle string) (good, all int) {
	for _, n := range w.nodes {
		for _, c := range n.disk {
			if c.Handle != handle || n.isOff {
				continue
			}
			all++
			if c.Role == api.RoleServing || c.instant != nil {
				good++
			}
		}
	}
	return good, all
}

func histories(t *testing.T) uint64 {
	t.Helper()
	if testing.Short() {
		return 100
	}
	count, err := strconv.ParseUint(cmp.Or(os.Getenv("LOCALPATH_HISTORIES"), "2000"), 10, 64)
	require.NoError(t, err)
	return count
}

func TestEveryHistoryHasOneWriterKeepsItsDataAndComesToRest(t *testing.T) {
	t.Parallel()
	seen := sets.New[string]()
	for seed := range histories(t) {
		w := simulate(seed, "")
		if w.failure != "" {
			t.Fatalf("In history %d, %s:\n%s", seed, w.failure, w.story())
		}
		seen = seen.Union(w.seen)
	}

	if !testing.Short() {
		require.Subset(t, sets.List(seen), []string{
			"Done", "Failed", "HandOver", "Supersede", "Promote", "Discard", "FailedOver", "NeedsFailover", "Restored",
			"Follow", "LostLease", "Disarmed",
		})
	}
}

func TestSomeHistoryFailsWithoutEachSafeguard(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("It takes thousands of histories.")
	}
	for without, harm := range map[safeguard]string{
		holds:             "lacks acknowledged writes",
		epochsOfPVs:       "has served",
		instants:          "is served from a partial copy",
		notReadyIsNotLost: "has two writers",
		freezes:           "has two writers",
		waitsOutLeases:    "has two writers",
		swaps:             "has two writers",
		sharedInstants:    "two instants",
		deadNodesAreSeen:  "the last good copy",
	} {
		var failure string
		var seed uint64
		for ; seed < histories(t) && !strings.Contains(failure, harm); seed++ {
			failure = simulate(seed, without).failure
		}
		assert.Contains(t, failure, harm, "no history needs this: %s", without)
		t.Logf("Unless %s, history %d fails: %s", without, seed-1, failure)
	}
}

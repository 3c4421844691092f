package moves_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// committed counts as a phase of its own here.
const committed api.MovePhase = "Committed"

var phases = []api.MovePhase{api.MovePlanned, api.MoveCopying, api.MoveSwitching, api.MoveFinishing, committed}

var faults = []string{"source", "destination", "controller", "link", "API server", "full disk", "claim"}

func phaseOf(status api.MoveStatus) api.MovePhase {
	if status.Committed && status.Ended == nil {
		return committed
	}
	return status.Phase
}

// trial is one move of a pod with a directory and an image, and one fault.
type trial struct {
	*site

	t        *testing.T
	random   *rand.Rand
	set      *appsv1.StatefulSet
	from, to *node
	pvs      []*corev1.PersistentVolume
}

func (r *trial) claim() string { return "data-" + r.set.Name + "-0" }

func TestMovesUnderFaultsLeaveOneCopyWithEveryWrite(t *testing.T) {
	h.Long(t)
	seed := h.Setting("SEED", 1)
	t.Logf("replay with: make soak SEED=%d", seed)
	s, a, b := start(t, "--transfer-rate=32Mi")
	r := &trial{site: s, t: t, random: rand.New(rand.NewPCG(uint64(seed), 0))}

	// Five phases and seven faults meet in every way within 35 moves.
	first := r.random.IntN(len(phases))
	hits, outcomes := map[string]int{}, map[api.MovePhase]int{}
	for round := range h.Setting("MOVES", len(faults)) {
		if r.set == nil {
			r.set = s.statefulSet(fmt.Sprint("db", round), 1, a, []h.Claim{template("data", "localpath"), template("wal", "localpath-strict")})
			h.Run(t, "dd", "if=/dev/urandom", "of="+s.Volume(s.Bound(r.claim())).Status.Path+"/rest", "bs=1M", "count=8")
		}
		r.from, r.to = a, b
		if s.ready(r.set.Name+"-0") == b {
			r.from, r.to = b, a
		}
		r.pvs = []*corev1.PersistentVolume{s.Bound(r.claim()), s.Bound("wal-" + r.set.Name + "-0")}

		fault := faults[round%len(faults)]
		hit, outcome := r.run(phases[(first+round)%len(phases)], fault)
		t.Logf("%d: %s in %s: %s", round, fault, hit, outcome)
		hits[fault+" in "+string(hit)]++
		outcomes[outcome]++
		if fault == "claim" {
			r.checkDeleted()
		} else {
			r.checkOneCopy(outcome)
		}
		s.awaitNothingLeft()
		require.False(t, t.Failed())
	}
	t.Log(outcomes, hits)
}

// run returns the phase that the fault has met, and that in which the move has ended.
func (r *trial) run(aim api.MovePhase, fault string) (hit, outcome api.MovePhase) {
	move := r.moveOf(r.claim())
	move.Spec = api.MoveSpec{
		Claims: []api.ObjectReference{{Namespace: r.Name, Name: r.claim()}}, Node: r.to.name,
		MoveOptions: api.MoveOptions{KeepFor: &metav1.Duration{}},
	}
	changes, err := r.Watch(r.t.Context(), &api.LocalPathMoveList{}, client.MatchingFields{"metadata.name": move.Name})
	require.NoError(r.t, err)
	defer changes.Stop()
	// The controller goes by the node's last report, which a full disk may have left out of date.
	h.Eventually(r.t, func(c *assert.CollectT) {
		var own api.LocalPathNode
		r.Read(c, r.to.ID, &own)
		assert.Greater(c, own.Status.Pools[0].Reservable, 256*h.MiB)
	})
	r.Add(move)

	giveUp := time.AfterFunc(h.Patience, changes.Stop)
	defer giveUp.Stop()
	for event := range changes.ResultChan() {
		now, _ := event.Object.(*api.LocalPathMove)
		require.NotNil(r.t, now, event.Object)
		require.Nil(r.t, now.Status.Ended, now.Status.Message)
		hit = phaseOf(now.Status)
		if slices.Index(phases, hit) >= slices.Index(phases, aim) {
			break
		}
	}
	require.Equal(r.t, aim, hit)
	r.pause(map[api.MovePhase]int{api.MoveCopying: 200, api.MoveSwitching: 100, api.MoveFinishing: 150}[aim] + 15)
	r.Read(r.t, move.Name, move)
	hit = phaseOf(move.Status)
	r.inject(fault)

	r.awaitMove(r.claim(), func(c *assert.CollectT, status api.MoveStatus) {
		outcome = status.Phase
		assert.NotNil(c, status.Ended, "%s: %s", status.Phase, status.Message)
	})
	r.Remove(move)
	return hit, outcome
}

// pause lets the seed pick a moment within so many milliseconds.
func (r *trial) pause(most int) {
	time.Sleep(time.Duration(r.random.IntN(most*1000)) * time.Microsecond)
}

func (r *trial) inject(fault string) {
	restart := func(p *h.Process) {
		p.Kill()
		r.pause(1000)
		p.Start()
	}
	switch fault {
	case "source":
		restart(r.from.Process)
	case "destination":
		restart(r.to.Process)
	case "controller":
		restart(r.controller.Process)
	case "link":
		mend := r.cut(r.to, [][]string{resetting, {"DROP"}}[r.random.IntN(2)]...)
		r.pause(3000)
		mend()
	case "API server":
		r.Do(r.t, "stop", "cp", "apiserver")
		r.pause(1000)
		r.Do(r.t, "start", "cp", "apiserver")
		h.Eventually(r.t, func(c *assert.CollectT) { r.Kubectl(c, "get", "--raw", "/readyz") })
	case "full disk":
		free := h.Fill(r.t, r.to.pools["default"])
		time.Sleep(time.Second)
		r.pause(2000)
		free()
	case "claim":
		require.NoError(r.t, r.DeleteAllOf(r.t.Context(), &h.Claim{}, client.InNamespace(r.Name)))
		r.pause(500)
		require.NoError(r.t, r.Delete(r.t.Context(), r.set))
	}
}

func (r *trial) checkOneCopy(outcome api.MovePhase) {
	holder, other := r.to, r.from
	if outcome != api.MoveDone {
		require.Equal(r.t, api.MoveFailed, outcome)
		holder, other = r.from, r.to
	}
	require.Equal(r.t, holder, r.ready(r.set.Name+"-0"))
	r.awaitNothingLeft()

	for _, before := range r.pvs {
		pv := r.Bound(before.Spec.ClaimRef.Name)
		require.Equal(r.t, corev1.PersistentVolumeReclaimDelete, pv.Spec.PersistentVolumeReclaimPolicy)
		require.Equal(r.t, holder.ID, pv.Labels[api.NodeIDLabel])
		require.Equal(r.t, holder.name, r.Volume(pv).Spec.NodeName)
		require.NoError(r.t, canMount(holder, pv))
		require.Error(r.t, canMount(other, pv))
		require.Error(r.t, canMount(other, before))
	}
	require.Equal(r.t, ".localpath\nlost+found", listPool(r.t, other.pools["default"]))
}

// checkDeleted allows for a claim that went while its PV was being replaced. That PV is left as Retain, with its data.
func (r *trial) checkDeleted() {
	h.Eventually(r.t, func(c *assert.CollectT) {
		// The StatefulSet may have made its claims anew before it was deleted.
		require.NoError(c, r.DeleteAllOf(r.t.Context(), &h.Claim{}, client.InNamespace(r.Name)))
		assert.Empty(c, r.Kubectl(c, "-n", r.Name, "get", "pods,pvc", "-o", "name"))
	})
	for _, before := range r.pvs {
		pv := &corev1.PersistentVolume{}
		err := r.Get(r.t.Context(), client.ObjectKeyFromObject(before), pv)
		if apierrors.IsNotFound(err) || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			continue
		}
		r.t.Log("  its PV is left as Retain")
		r.awaitNothingLeft()
		holder := r.from
		if pv.Labels[api.NodeIDLabel] == r.to.ID {
			holder = r.to
		}
		v := h.VolumeOf(pv)
		target := holder.driver.Publish(v)
		require.NoError(r.t, r.kubelet.ledgerOf(before.Spec.ClaimRef.UID).verify(target))
		holder.driver.Unpublish(v, target)
		r.Merge(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	}

	h.Eventually(r.t, func(c *assert.CollectT) {
		// The StatefulSet's controller may have been in the middle of making them, after all seemed gone.
		require.NoError(c, r.DeleteAllOf(r.t.Context(), &h.Claim{}, client.InNamespace(r.Name)))
		assert.Empty(c, r.Kubectl(c, "get", "pv,localpathvolumes", "-o", "name"))
		for _, n := range r.nodes {
			assert.Equal(c, ".localpath\nlost+found", listPool(c, n.pools["default"]))
		}
	})
	r.set = nil
}

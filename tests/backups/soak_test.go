package backups_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const sumFiles = `cd "$0"; sha256sum file*`

var victims = []string{"driver", "restic", "controller"}

// trial has one claim, whose backups are made, restored and deleted under kills.
type trial struct {
	*site

	t      *testing.T
	random *rand.Rand
	// sums has what each ready backup must hold, and order their names from the oldest.
	sums  map[string]string
	order []string
	// hits counts the kills by what restic was doing, and locksLeft those that left one of its locks behind.
	hits      map[string]int
	locksLeft int

	store      *h.Store
	repository string
}

func TestKilledBackupsRestoresAndPrunesHarmNoBackup(t *testing.T) {
	h.Long(t)
	seed := h.Setting("SEED", 1)
	t.Logf("replay with: make soak SEED=%d", seed)
	r := &trial{site: start(t), t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), sums: map[string]string{}, hits: map[string]int{}}
	r.store = h.StartS3Store(t, "127.0.0.1")
	r.AddStore("s3", r.store.Settings)
	r.claimWith("data", randomFile("file0", 8))
	r.repository = r.Bound("data").Name
	r.keep(r.Backup("data")[0], r.in(r.a, "data", sumFiles))

	// Three steps and three victims meet in every way within nine rounds.
	steps := []func(name, victim string){r.backUp, r.restoreOne, r.prune}
	for round := range h.Setting("BACKUPS", 2*len(steps)) {
		steps[round%len(steps)](fmt.Sprint("round", round), victims[round/len(steps)%len(victims)])
	}

	r.awaitNothingLeft(r.a, r.b)
	for _, name := range r.order {
		r.requireWhole(r.restore("last-"+name, name), name)
	}
	require.Len(t, r.listed(t, "--store", "s3"), len(r.order))
	// A dead lock is dropped only when it is in the way, and only by its own node. So one may still be there.
	for _, repository := range []string{"_catalogue", r.repository} {
		require.Contains(t, r.store.Restic(t, repository, "check", "--read-data", "--no-lock"), "no errors were found")
	}
	t.Logf("%d backups are whole after these kills, of which %d left a lock: %v", len(r.order), r.locksLeft, r.hits)
}

func (r *trial) keep(name, sums string) {
	r.sums[name], r.order = sums, append(r.order, name)
}

// awaitWrites returns a node's restic once it runs the command and has made so many writes, to the store or to files.
// It returns 0 if that has ended sooner.
func (r *trial) awaitWrites(n *node, command string, writes int) (pid int) {
	for began := time.Now(); time.Since(began) < h.Patience; time.Sleep(time.Millisecond) {
		for _, child := range n.Children() {
			if words, _ := child.CmdLine(); !slices.Contains(words, command) {
				continue
			}
			for counts, err := child.IO(); err == nil; counts, err = child.IO() {
				if counts.SyscW >= uint64(writes) {
					return child.PID
				}
				time.Sleep(time.Millisecond)
			}
			return 0
		}
	}
	require.Fail(r.t, "restic never ran "+command)
	return 0
}

// strike kills the victim while restic is at work. The writes of each command are about as many as most.
func (r *trial) strike(victim string, n *node, command string, most int) {
	const toOpen = 5
	pid := r.awaitWrites(n, command, toOpen+r.random.IntN(most))
	if pid == 0 {
		command = "nothing"
	}
	r.hits[victim+" during "+command]++

	switch {
	case victim == "driver":
		n.Kill()
		defer n.driver.Restart()
	case victim == "controller":
		r.controller.Kill()
		defer r.controller.Start()
	case pid != 0:
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended since.
	}
	if victim != "controller" && r.store.Restic(r.t, r.repository, "list", "locks", "--no-lock") != "" {
		r.locksLeft++
	}
}

func (r *trial) change() string {
	return r.in(r.a, "data", randomFile(fmt.Sprint("file", r.random.IntN(3)), 8+r.random.IntN(12))+sumFiles)
}

func (r *trial) backUp(name, victim string) {
	sums := r.change()
	r.ask(name, "s3")
	r.strike(victim, r.a, "backup", 400)
	r.awaitStored(name)
	r.keep(name, sums)
}

func (r *trial) restoreOne(name, victim string) {
	backup := r.order[r.random.IntN(len(r.order))]
	claim := r.restore(name, backup)
	r.strike(victim, r.b, "restore", 20)
	r.requireWhole(claim, backup)
}

func (r *trial) requireWhole(claim *h.Claim, backup string) {
	require.Equal(r.t, r.sums[backup], r.in(r.b, claim.Name, sumFiles), backup)
	r.Remove(claim)
}

// prune lets the number of backups grow slowly.
func (r *trial) prune(name, victim string) {
	if len(r.order) < 2 || r.random.IntN(4) == 0 {
		sums := r.change()
		r.ask(name, "s3")
		r.awaitStored(name)
		r.keep(name, sums)
	}
	r.awaitNothingLeft(r.a)

	at := r.random.IntN(len(r.order))
	require.NoError(r.t, r.Delete(r.t.Context(), &snapshotv1.VolumeSnapshot{ObjectMeta: r.Meta(r.order[at])}))
	r.order = slices.Delete(r.order, at, at+1)
	r.strike(victim, r.a, "prune", 40)
	r.awaitNothingLeft(r.a)
}

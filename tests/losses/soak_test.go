package losses_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// The seed picks the work, the moment of the cut, and whether the node returns.
func TestPowerCutsInMovesAndRollbacksLoseNoWrite(t *testing.T) {
	seed := h.Setting("SEED", 1)
	t.Logf("replay with: make soak SEED=%d", seed)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	cluster.StartSnapshotController(t)
	s := newSite(t)
	s.start(s.doomed, "localpath")
	cut := func() {
		time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
		s.Do(t, "off", "n2")
	}

	for round := range h.Setting("NODE_CUTS", 2) {
		kept := s.requireCounting("", 0)
		if s.lastNode == s.doomed && round%2 == 0 {
			s.rollBackThrough(cut)
			continue
		}

		s.copyTo(map[string]string{safe: s.doomed, s.doomed: safe}[s.lastNode], "--keep-for=0")()
		cut()
		s.powerOn()
		s.awaitMove("^(Done|Failed)")
		s.requireCounting("", kept)
		s.awaitOneCopy("n1", "n2")
	}

	t.Log("The last destination never returns.")
	s.Localpath("move", "-n", s.Name, "data-db-0", "--to", safe, "--keep-for=0")
	s.awaitOneCopy("n1", "n2")
	kept := s.requireCounting(safe, 0)
	s.copyTo(s.doomed)()
	cut()
	s.deleteNode()
	s.awaitMove("^(Done|Failed)")
	if output, _ := s.CLI("doctor", "-n", s.Name); strings.Contains(output, "localpath failover -n") {
		s.Localpath("failover", "node/"+s.doomed)
	}
	s.requireCounting(safe, kept)
}

func (s *site) powerOn() {
	s.Do(s.t, "on", "n2")
	s.awaitDriver()
}

// rollBackThrough checks that both claims are rolled back, or neither.
func (s *site) rollBackThrough(cut func()) {
	s.In("db-0", "echo old | tee /data/state >/log/state; sync")
	kept := s.requireCounting(s.doomed, 0)
	taken := regexp.MustCompile(`snapshot (data-\S+) is ready`).FindStringSubmatch(s.Localpath("snapshot", "-n", s.Name, "pod/db-0"))
	s.In("db-0", "echo new | tee /data/state >/log/state; sync")

	s.Localpath("rollback", "-n", s.Name, "data-db-0", "--to", taken[1], "--restart-pods", "--wait=false")
	cut()
	s.powerOn()
	var phase string
	h.Eventually(s.t, func(c *assert.CollectT) {
		phase = s.Kubectl(c, "get", "localpathrollbacks", "-o", "jsonpath={.items[*].status.phase}")
		assert.Contains(c, []string{"Done", "Refused"}, phase)
	})

	s.requireCounting(s.doomed, kept)
	require.Equal(s.t, map[string]string{"Done": "old\nold", "Refused": "new\nnew"}[phase], s.In("db-0", "cat /data/state /log/state"))
	s.Kubectl(s.t, "delete", "localpathrollbacks", "--all")
	s.Kubectl(s.t, "-n", s.Name, "delete", "volumesnapshots", "--all")
}

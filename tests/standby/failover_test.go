package standby_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestDatabasesSurviveAPowerCutWithNobodysHelp(t *testing.T) {
	s := newSite(t)
	claims := []string{"data-pg-0", "wal-pg-0", "data-maria-0"}
	for _, claim := range claims {
		s.Claim(claim, "localpath-standby", "256Mi", h.On(nameOf("n2")))
	}
	pg := s.StartPostgres("pg", "localpath-standby", h.WithWALClaim, h.OnRootMismatch)
	maria := s.StartMariaDB("maria", "localpath-standby")
	maria.Acknowledged()
	s.awaitStandbys("n3", claims...)
	s.Listed(`data-pg-0 +n3\S* .* Standby,Lag=\d+s`)
	s.Localpath("doctor", "-n", s.Name)
	before := s.Bound(claims[0])

	s.Do(t, "off", "n2")
	cutAt := time.Now()
	pg.StopLoad()
	maria.StopLoad()
	for _, name := range []string{pg.Pod, maria.Pod} {
		h.Eventually(t, func(c *assert.CollectT) {
			var pod h.Pod
			s.Read(c, name, &pod)
			assert.Equal(c, nameOf("n3"), pod.Spec.NodeName)
		})
	}
	pg.Ready()
	maria.Ready()
	t.Logf("Both serve again %s after the cut.", time.Since(cutAt).Round(time.Second))

	instant := s.instantOfFailover(claims[0])
	require.Equal(t, instant, s.instantOfFailover(claims[1]))
	pg.RequireRows(pg.AcknowledgedBefore(instant))
	s.In(pg.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
	maria.RequireRows(maria.AcknowledgedBefore(s.instantOfFailover(claims[2])))
	require.Regexp(t, `status\s+OK`, maria.Query("CHECK TABLE commits EXTENDED"))
	after := s.Bound(claims[0])
	require.Equal(t, []string{before.Name, before.Spec.CSI.VolumeHandle}, []string{after.Name, after.Spec.CSI.VolumeHandle})
	s.Listed(`data-pg-0 .*Ready,NoStandby`)
	s.Event(claims[0], "no standby, since")
	_, err := s.CLI("standby", "-n", s.Name, claims[0], "--off")
	require.ErrorContains(t, err, "since claim "+claims[1])

	t.Log("The node returns. It keeps its old copies, and gets the new standbys.")
	s.powerOn("n2")
	pg.ResumeLoad()
	s.awaitStandbys("n2", claims[:2]...)
	s.Diagnosis("localpath import --replica")
	s.Listed(`data-maria-0 +n2\S* .* Fenced,Diverged`)
	s.Localpath("import", "--replica", s.Name+"/data-maria-0", "--claim", s.Name+"/old")
	s.Shell(t, "n2", "ls "+s.Volume(s.Bound("old")).Status.Path+"/mysql/shop/commits.ibd")
	s.Localpath("purge", "--replicas", "-n", s.Name, claims[0], claims[1])
	s.replicasOf(t, claims[0])
}

func TestOnAPersonsWordAStandbyTakesOver(t *testing.T) {
	s := newSite(t)
	s.startCounter("localpath", "localpath-strict")
	require.Contains(t, s.Follow("docs/standby.md", "localpath standby"), "its standby is on node n3")
	s.awaitStandbys("n3", counted...)
	_, err := s.CLI("failover", "-n", s.Name, counted[0])
	require.ErrorContains(t, err, "use localpath move")

	t.Log("A switchover, and the old source follows.")
	inode := func(claim string) string { return s.Shell(t, "n2", "stat -c %i "+s.Volume(s.Bound(claim)).Status.Path) }
	before := inode(counted[0])
	require.Contains(t, s.Localpath("move", "-n", s.Name, counted[0]), "its standby is there")
	s.awaitCounting("n3")
	s.awaitStandbys("n2", counted...)

	s.Do(t, "off", "n3")
	s.AwaitFailoverAdvice(counted[0])
	s.Follow("docs/standby.md", "localpath failover")
	s.awaitCounting("n2")
	require.Equal(t, before, inode(counted[0]), "the data is back in its first directory")
	s.powerOn("n3")
	s.awaitStandbys("n3", counted...)
	s.requireOneWriterAtATime(2)

	_, err = s.CLI("standby", "-n", s.Name, counted[0], "--off")
	require.ErrorContains(t, err, "would keep its standby, since claim "+counted[1])
	s.Localpath("standby", "-n", s.Name, "pod/db-0", "--off")
	s.Localpath("purge", "--replicas", "-n", s.Name, counted[0], counted[1])
	h.Eventually(t, func(c *assert.CollectT) {
		assert.NotContains(c, s.Kubectl(c, "get", "localpathreplicas"), s.Bound(counted[0]).Name)
	})
}

func TestASwitchoverLosesNothingWhileAnEarlierNodeIsStillDead(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	class := s.Class(map[string]string{"standby": "true"})
	s.startCounter(class, class)
	s.awaitStandbys("n3", counted...)
	s.Do(t, "off", "n2")
	s.AwaitFailoverAdvice(counted[0])
	s.Localpath("failover", "-n", s.Name, "statefulset/db")
	s.awaitCounting("n3")

	s.Kubectl(t, "taint", "node", nameOf("n1"), controllerOnly+"-")
	t.Cleanup(func() { s.Kubectl(t, "taint", "node", nameOf("n1"), controllerOnly) })
	s.awaitStandbys("n1", counted...)
	require.Contains(t, s.Localpath("move", "-n", s.Name, counted[0]), "its standby is there")
	s.awaitCounting("n1")

	logged := func(machine, command string) (count int) {
		var at float64
		_, err := fmt.Sscan(s.Shell(t, machine, command+" "+s.logDir()+"/writes"), &at, &count)
		require.NoError(t, err)
		return count
	}
	require.Greater(t, logged("n1", "head -n 1"), logged("n3", "tail -n 1"), "the counter has gone back")

	s.awaitStandbys("n3", counted...)
	s.powerOn("n2")
	s.awaitOldCopies()
	s.Localpath("purge", "--replicas", "-n", s.Name, counted[0], counted[1])
}

func TestASnapshotThatWaitsForADeadNodeIsTakenWhereTheVolumeGoesOn(t *testing.T) {
	h.Long(t)
	cluster.StartSnapshotController(t)
	s := newSite(t)
	s.startCounter(s.Class(map[string]string{"standby": "true"}), "localpath")
	s.awaitStandbys("n3", counted...)

	s.Do(t, "off", "n2")
	s.Snapshot("due", counted[0], "required")
	s.AwaitFailoverAdvice(counted[0])
	require.Contains(t, s.Kubectl(t, "get", "localpathsnapshots"), nameOf("n2"))
	s.Localpath("failover", "-n", s.Name, "statefulset/db")

	_, taken := s.Taken("due")
	require.Equal(t, nameOf("n3"), taken.Spec.NodeName)
	s.powerOn("n2")
	s.awaitOldCopies()

	t.Log("An imported copy goes by its new claim's name, and so do its own replicas.")
	s.Localpath("import", "--replica", s.Name+"/"+counted[0], "--claim", s.Name+"/old")
	s.Bound("old")
	s.Localpath("standby", "-n", s.Name, "old")
	s.Listed(`old +n3\S* .*Standby`)
	s.Localpath("purge", "--replicas", "-n", s.Name, counted[1])
	s.Localpath("set", "-n", s.Name, "old", "--from-class")
	require.Equal(t, "true", s.Bound("old").Annotations["localpath.io/standby"])
}

func TestAStandbyTakesOverWhenTheNodeIsDeleted(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	class := s.Class(map[string]string{"standby": "true"})
	s.startCounter(class, class)
	s.awaitStandbys("n3", counted...)

	s.Do(t, "off", "n2")
	s.Kubectl(t, "delete", "node", nameOf("n2"))
	s.awaitCounting("n3")
	require.Equal(t, s.instantOfFailover(counted[0]), s.instantOfFailover(counted[1]))

	s.powerOn("n2")
	s.awaitOldCopies()
	s.awaitStandbys("n2", counted...)
	s.requireOneWriterAtATime(1)
	s.Localpath("purge", "--replicas", "-n", s.Name, counted[0], counted[1])
}

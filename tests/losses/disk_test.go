package losses_test

import (
	"testing"
)

func TestAPodWhoseDiskIsLostInARebootIsReplaced(t *testing.T) {
	const mount = "mkdir -p /mnt/scratch; mount -t tmpfs -o size=256m none /mnt/scratch"
	s := newSite(t)
	s.Shell(t, "n2", mount)
	s.start(s.doomed, s.Class(map[string]string{"pool": "scratch", "nodeLoss": "recreate", "nodeLossGrace": "20s"}))
	before := s.Running("db-0")

	s.Do(t, "off", "n2")
	s.Do(t, "on", "n2")
	s.Shell(t, "n2", mount)
	s.Event("db-0", "FailedMount.*no empty one is made")

	s.AwaitGone(before)
	s.requireCounting(s.doomed, 0)
}

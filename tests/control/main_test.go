// Package control_test runs the real controller and node processes against a real API server, controller manager
// and scheduler. Its Nodes have no kubelets, so a test can have as many as it likes, under any name.
package control_test

import (
	"testing"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

var cluster *h.Cluster

func TestMain(m *testing.M) {
	h.Main(func() int { return h.Share(m, &cluster, 0, (*h.Cluster).Install) })
}

// start returns a namespace with a controller and one node, which is named after it.
func start(t *testing.T, room int64, args ...string) (*h.Space, h.Controller, *h.Machine) {
	t.Helper()
	s := newSpace(t)
	controller := s.StartController(args...)
	return s, controller, s.AddMachine(s.Name+"-a", room, nil)
}

func newSpace(t *testing.T) *h.Space {
	t.Helper()
	return cluster.NewBareSpace(t)
}

// Package simulation runs the deciding code of the controller and of three nodes through seeded histories, with a simulated
// clock, API server, disks and kubelets. It has only tests. They are too slow under the race detector, and need none.
package simulation

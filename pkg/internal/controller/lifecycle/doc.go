// Package lifecycle owns what happens to a volume once it has been asked for. It alone writes an object's stage and its
// order, for volumes and for snapshots. Other reconcilers create objects and leave requests on them.
//
//	facts ─▶ Decide ─▶ one step ─▶ apply
//
// Decide is pure. A step towards losing data is decided twice: on the cache, and then on facts read from the API server.
// The states are drawn in docs/architecture.md.
package lifecycle

// Package wire carries a mirror over a connection. Who may connect is its caller's business, and what a name may
// lead to is the destination's.
//
//	sender                         receiver
//	Offer                     ─▶
//	                          ◀─   Answer
//	a mirror's steps, Finish  ─▶   only a trial, a question, a sync and Finish get a reply
//	Outcome                   ─▶
//	                          ◀─   the copy is in place
//
// A standby is never finished. In place of Finish and Outcome, each of its rounds ends with Prepare and Commit.
//
// Messages are gobs, so they grow by adding fields. A receiver that fails replies with the error, and hangs up.
package wire

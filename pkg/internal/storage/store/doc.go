// Package store is the door to a node's storage. It makes, publishes, grows, snapshots and deletes volumes, and runs each
// pool's upkeep: janitor empties the trash, sampler measures volumes, and overrunWatch stops those that take too much.
// The disk says what exists: all that is in memory is read from the pools, and all that is mounted is asked of the kernel.
//
// It stands on these packages, each of which imports only those before it: pool, index, keeper, archive, builder, and
// side by side replica and rollback. It leaves roles to package replica, and the swapping of data to package rollback.
//
// # Lock order
//
// A goroutine takes these in this order, and may skip any:
//
//  1. An item's lock (Keeper.Lock), for the length of an operation. Several are taken in one call.
//     Under its sources' locks, a copy also takes the lock of each cgroup that it pauses.
//  2. Pool.Checking, while the pool's marker is read or written, and while the pool is loaded.
//  3. Location.Records, for reading across a change to both a record and the index, and for writing while the pool is loaded.
//  4. Location.Parents, for reading while a volume's directory is put in place, and for writing while empty parents are removed.
//  5. Keeper.naming, for writing while pools get their names, and for reading while a pool's memory is read or changed.
//  6. The state directory's own lock, while node.json is written.
//  7. Index.mu, Builder.mu or Manager.mu, and last a pool's stall.Monitor.
//
// The first four belong to one item or one pool, and only they are held while a pool's disk is touched.
// All pools share the rest. Under 5 and 6 only the state directory is written, and under 7 nothing is.
package store

// Package store keeps a node's pools and the volumes and snapshots in them. The disk says what exists:
// all that is in memory is read from the pools, and all that is mounted is asked of the kernel.
//
// Its parts are:
//
//   - Store, which has the operations on volumes and snapshots;
//   - keeper, which takes pools online and offline, and waits for their disks only so long;
//   - index, which is all that is known in memory, room included, and never touches a disk;
//   - janitor, which empties the trash, and sampler, which measures volumes;
//   - jobs, the running copies, and the feeds of followers.
//
// What differs between kinds of storage is behind package backend, and all copying is in package copies.
//
// # Lock order
//
// A goroutine takes these in this order, and may skip any:
//
//  1. An item's lock (Store.locks), for the length of an operation. Several are taken at once, by lockAll.
//     Under its sources' locks, a copy also takes the lock of each cgroup that it pauses.
//  2. pool.checking, while the pool's marker is read or written, and while the pool is loaded.
//  3. site.records, for reading across a change to both a record and the index, and for writing while the pool is loaded.
//  4. site.parents, for reading while a volume's directory is put in place, and for writing while empty parents are removed.
//  5. keeper.naming, for writing while pools get their names, and for reading while a pool's memory is read or changed.
//  6. The state directory's own lock, while node.json is written.
//  7. index.mu or jobs.mu, and last a pool's stall.Monitor.
//
// The first four belong to one item or one pool, and only they are held while a pool's disk is touched.
// All pools share the rest. Under 5 and 6 only the state directory is written, and under 7 nothing is.
package store

// Package mirror makes a destination equal to a directory tree, in passes. The first pass sends everything, and each
// later one what has changed. All copying of data is here: an image is a tree of one sparse file.
//
// It keeps owners, modes, times, extended attributes, ACLs, chattr flags, hard links, symlinks, FIFOs and holes. It reads by file
// descriptor, follows no link and crosses no mount, while a pod rearranges the tree under it.
//
// It asks a changes.Source what to read. With the scan, it looks at every entry and reads each changed file whole.
//
// It pauses nobody. Its caller says what the writers are doing, and learns from each pass when the tree last changed.
//
// # How the scan finds changes
//
//   - A changed entry: by an 8-byte fingerprint of each settled entry's path, inode and ctime.
//   - A change within a clock tick: a pass waits for the next tick before it looks.
//   - A direct write that lands late: a file is settled only SettleTime after its last change.
//   - A write through mmap: a file is written back before it settles, so that the next write changes its ctime.
//   - A changed block of a large file: by a keyed 64-bit sum of each 8 KiB, against the sums of what was last sent.
//   - What an earlier connection has left: by the SHA-256 of each 256 KiB of large files, and a digest for each directory.
//   - A change under the last pass: each ctime is read again after its entry. If none is later than the pass's start, the copy is of that instant.
package mirror

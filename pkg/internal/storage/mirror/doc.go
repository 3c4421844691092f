// Package mirror makes a destination equal to a directory tree, in passes. The first pass sends everything, and each
// later one what has changed. All copying of data is here: an image is a tree of one sparse file.
//
// It keeps owners, modes, times, extended attributes, ACLs, chattr flags, hard links, symlinks, FIFOs and holes. It reads by file
// descriptor, follows no link and crosses no mount, while a pod rearranges the tree under it.
//
// It asks a changes.Source what to read. With the scan, it looks at every entry and reads each changed file whole.
//
// It pauses nobody. Its caller says what the writers are doing, and learns from each pass when the tree last changed.
package mirror

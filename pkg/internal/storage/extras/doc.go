// Package extras carries, in one file beside a backup's data, what restic would lose or change: sockets, hard links
// between entries that are not regular files, chattr flags, unusual times and attribute names, and holes.
//
// Restic alone still restores every file's contents. Most trees have no extras, and their backups no such file.
package extras

// FileName is the file's name in a backup. It holds one JSON object a line, compressed by gzip.
const FileName = "extras.json.gz"

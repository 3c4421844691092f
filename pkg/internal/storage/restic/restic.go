// Package restic runs the stock program on one repository. It knows nothing of volumes.
//
// Credentials reach it only through its environment, and are taken out of all that it says.
package restic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Program is restic on this node.
type Program struct {
	Path string
	// Host is the name in restic's locks. It must outlive the pod, as restic drops a dead lock at once only if it has that name.
	Host string
	// TempDir holds the packs that are being uploaded.
	TempDir string
}

// Access is what opens a store's repositories.
type Access struct {
	// Environment holds NAME=VALUE pairs.
	Environment []string
	// CACert and ClientCert are PEM, or empty.
	CACert, ClientCert []byte
	// Secrets are the texts that no error may show.
	Secrets []string
}

// Repository is one repository. Of the calls that write, a node must make one at a time.
type Repository struct {
	Program
	Access
	// Location is as RESTIC_REPOSITORY has it.
	Location string
	// CacheDir, if set, keeps the snapshots and indexes that restic has read, so that it fetches each once.
	CacheDir string
	// Troubled, if set, is told the cause when restic retries a request, and nil when one has then succeeded.
	Troubled func(cause error)
}

// Snapshot is what a repository tells of one of its snapshots.
type Snapshot struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Tags    []string  `json:"tags"`
	Summary Summary   `json:"summary"`
}

// Summary counts the regular files that a snapshot holds. Each name of a file counts.
type Summary struct {
	Files    int64 `json:"total_files_processed"`
	Bytes    int64 `json:"total_bytes_processed"`
	Uploaded int64 `json:"data_added_packed"`
}

// snapshotHost is the same on every node, so that restic shows a volume's snapshots as one series.
const snapshotHost = "localpath"

// Init makes the repository, unless it is there. With ErrHalfMade its location can never be used.
func (r Repository) Init(ctx context.Context) (isNew bool, err error) {
	err = r.run(ctx, call{args: []string{"init"}})
	if errors.Is(err, errExists) {
		return false, nil
	}
	return err == nil, err
}

// RepairIndex makes the index agree with the packs that the store has. A backup uploads nothing that the index lists.
func (r Repository) RepairIndex(ctx context.Context) error {
	return r.write(ctx, call{args: []string{"repair", "index"}})
}

// CheckIndex is RepairIndex for a store that deletes nothing. It finds what that would mend, and calls it damage.
func (r Repository) CheckIndex(ctx context.Context) error {
	return r.write(ctx, call{args: []string{"check"}, reads: true})
}

// DropDamage reads every pack, and takes the blocks that are corrupt out of the index, so that a backup uploads them again.
func (r Repository) DropDamage(ctx context.Context) error {
	if err := r.RepairIndex(ctx); err != nil {
		return err
	}
	var broken []string
	note := func(l line) { broken = append(broken, l.BrokenPacks...) }
	err := r.write(ctx, call{args: []string{"check", "--read-data"}, reads: true, onLine: note})
	if len(broken) == 0 {
		// Old snapshots that lack blocks fail the check, and harm no new one.
		if errors.Is(err, volume.ErrBadBackup) {
			return nil
		}
		return err
	}

	// Restic leaves a copy of each broken pack where it runs.
	dir, err := os.MkdirTemp(r.TempDir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return r.write(ctx, call{args: append([]string{"repair", "packs", "--"}, broken...), dir: dir})
}

// Snapshots takes no lock, so it works in a store that is full or read-only.
// If some cannot be read, it returns the others along with volume.ErrBadBackup.
func (r Repository) Snapshots(ctx context.Context, tags ...string) ([]Snapshot, error) {
	return r.list(ctx, tagFlags(tags))
}

// Holds reports whether one snapshot can be read.
func (r Repository) Holds(ctx context.Context, id string) bool {
	found, err := r.list(ctx, []string{"--", id})
	return err == nil && len(found) == 1
}

func (r Repository) list(ctx context.Context, filter []string) (found []Snapshot, err error) {
	var output bytes.Buffer
	args := append([]string{"snapshots", "--no-lock"}, filter...)
	err = r.run(ctx, call{args: args, output: &output})
	if err != nil && !errors.Is(err, errSkipped) {
		return nil, err
	}
	if err := json.Unmarshal(output.Bytes(), &found); err != nil {
		return nil, fmt.Errorf("read restic's list of snapshots: %w", err)
	}
	return found, err
}

// TestWriting writes a lock, and removes it.
func (r Repository) TestWriting(ctx context.Context) error {
	return r.write(ctx, call{args: []string{"snapshots", "--latest", "1"}})
}

// Source is a directory that does not change while it is read.
type Source struct {
	// Parent holds the Names, which are also their names in the snapshot.
	Parent string
	Names  []string
	Time   time.Time
	Tags   []string
}

// Backup reads every file. Each local copy has new inodes and change times, so nothing is known to be unchanged.
func (r Repository) Backup(ctx context.Context, source Source, progress func(bytes int64)) (made Snapshot, err error) {
	args := []string{
		"backup", "--force", "--no-scan", "--with-atime", "--host", snapshotHost,
		"--time", source.Time.UTC().Format(time.DateTime),
	}
	args = slices.Concat(args, tagFlags(source.Tags), source.Names)

	err = r.write(ctx, call{args: args, dir: source.Parent, onLine: func(l line) {
		progress(l.BytesDone)
		if l.Type == "summary" {
			made = Snapshot{ID: l.SnapshotID, Time: source.Time, Tags: source.Tags, Summary: l.Summary}
		}
	}})
	if err == nil && made.ID == "" {
		err = errors.New("restic has not said which snapshot it made")
	}
	return made, err
}

// Note stores a snapshot that has only its tags to tell.
func (r Repository) Note(ctx context.Context, tags []string) error {
	args := append([]string{"backup", "--force", "--host", snapshotHost, "--stdin"}, tagFlags(tags)...)
	return r.write(ctx, call{args: args, input: "See the tags.\n"})
}

// Forget removes snapshots, and leaves their data.
func (r Repository) Forget(ctx context.Context, ids []string) error {
	return r.write(ctx, call{args: append([]string{"forget", "--"}, ids...)})
}

// Prune removes the data that no snapshot needs. It can be killed at any point without harm to a snapshot.
func (r Repository) Prune(ctx context.Context) error {
	return r.write(ctx, call{args: []string{"prune"}, reads: true})
}

// PruneInPlace only deletes, and so needs next to no room in the store.
func (r Repository) PruneInPlace(ctx context.Context) error {
	return r.write(ctx, call{args: []string{"prune", "--max-repack-size", "0"}})
}

// write first clears away the locks of this node's dead processes, if they are in the way.
func (r Repository) write(ctx context.Context, c call) error {
	err := r.run(ctx, c)
	if !errors.Is(err, errLocked) {
		return err
	}
	// Restic tells a dead process by sending it SIGHUP. Among the host's processes, another may have its id by now.
	if err := r.run(ctx, call{args: []string{"unlock"}, ownProcessIDs: true}); err != nil {
		return err
	}
	return r.run(ctx, c)
}

func tagFlags(tags []string) (flags []string) {
	for _, tag := range tags {
		flags = append(flags, "--tag="+tag)
	}
	return flags
}

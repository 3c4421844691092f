package restic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// stopPatience is how long an interrupted restic may take to remove its lock.
	stopPatience = 5 * time.Second
	// Restic keeps buffers for each core, and shares the node with the databases.
	maxCores = 4
)

// passedPath leads to the first of a command's extra files.
const passedPath = "/proc/self/fd/3"

// call is one run of the program.
type call struct {
	args       []string
	dir, input string
	// At most one of output and onLine is set.
	output io.Writer
	onLine func(line)
	// reads is set on a call that reads what snapshots hold. Only such a call can find damage.
	reads bool
	// passed is a directory that restic finds at passedPath.
	passed *os.File
	// ownProcessIDs hides all other processes from restic.
	ownProcessIDs bool
}

// line has the fields that are used of restic's JSON messages.
type line struct {
	Type          string `json:"message_type"`
	BytesDone     int64  `json:"bytes_done"`
	BytesRestored int64  `json:"bytes_restored"`
	SnapshotID    string `json:"snapshot_id"`
	Summary

	BrokenPacks []string `json:"broken_packs"`
	Message     string   `json:"message"`
	Item        string   `json:"item"`
	Error       struct {
		Message string `json:"message"`
	} `json:"error"`
}

func (r Repository) run(ctx context.Context, c call) error {
	running, stop := context.WithCancel(ctx)
	defer stop()

	// With a cache of each repository, a node's disk would fill with the metadata of every volume that it has ever had.
	cache := "--no-cache"
	if r.CacheDir != "" {
		cache = "--cache-dir=" + r.CacheDir
	}
	cmd := exec.CommandContext(running, r.Path, slices.Concat([]string{"--json", cache}, c.args)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay, cmd.Dir, cmd.Stdin, cmd.Stdout = stopPatience, c.dir, strings.NewReader(c.input), c.output
	cmd.Env = append(slices.Clone(r.Environment), "RESTIC_REPOSITORY="+r.Location, "TMPDIR="+r.TempDir, "TZ=UTC",
		"RESTIC_PROGRESS_FPS=1", fmt.Sprint("GOMAXPROCS=", min(runtime.GOMAXPROCS(0), maxCores)))

	complaints := &complaints{redact: r.redact, troubled: r.Troubled, giveUp: stop}
	cmd.Stderr = &lineWriter{each: func(text []byte) { complaints.hear(string(text), time.Now()) }}
	if c.onLine != nil {
		cmd.Stdout = &lineWriter{each: func(text []byte) {
			var l line
			if json.Unmarshal(text, &l) == nil {
				c.onLine(l)
			}
		}}
	}

	if c.passed != nil {
		cmd.ExtraFiles = []*os.File{c.passed}
	}
	closeFiles, err := r.passCertificates(cmd)
	defer closeFiles()
	if err != nil {
		return err
	}

	err = runApart(cmd, r.Host, c.ownProcessIDs)
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil && c.output != nil && complaints.skipped != "":
		return volume.Errorf(errSkipped, "a snapshot is DAMAGED, or cannot be read (restic: %s)", brief(complaints.skipped))
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case complaints.gaveUp:
		return explain(complaints.cause)
	case exited:
		return complaints.explainExit(exit.ExitCode(), c.reads)
	}
	return fmt.Errorf("run restic: %w", err)
}

// passCertificates gives restic files that are on no disk.
func (r Repository) passCertificates(cmd *exec.Cmd) (closeFiles func(), err error) {
	others := len(cmd.ExtraFiles)
	closeFiles = func() {
		for _, file := range cmd.ExtraFiles[others:] {
			_ = file.Close()
		}
	}
	for variable, pem := range map[string][]byte{"RESTIC_CACERT": r.CACert, "RESTIC_TLS_CLIENT_CERT": r.ClientCert} {
		if len(pem) == 0 {
			continue
		}
		file, err := memoryFile(pem)
		if err != nil {
			return closeFiles, err
		}
		const firstExtraFile = 3
		cmd.Env = append(cmd.Env, fmt.Sprintf("%s=/proc/self/fd/%d", variable, firstExtraFile+len(cmd.ExtraFiles)))
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	return closeFiles, nil
}

func (a Access) redact(text string) string {
	// One secret may be part of another.
	longestFirst := slices.SortedFunc(slices.Values(a.Secrets), func(x, y string) int { return len(y) - len(x) })
	for _, secret := range longestFirst {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// lineWriter hands on each whole line.
type lineWriter struct {
	each    func(text []byte)
	pending []byte
}

func (w *lineWriter) Write(more []byte) (int, error) {
	w.pending = append(w.pending, more...)
	for {
		text, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole {
			return len(more), nil
		}
		w.each(text)
		w.pending = rest
	}
}

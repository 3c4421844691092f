package restic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var (
	// ErrNoRepository means that the store answers, and has nothing at the location.
	ErrNoRepository = fmt.Errorf("%w: no repository", volume.ErrStore)
	// ErrHalfMade is a location at which an init was cut short. Restic neither uses it nor starts over there.
	ErrHalfMade = fmt.Errorf("%w: half made", volume.ErrStore)

	// ErrRefused is a request that the server does not permit. An append-only store answers so to a deletion.
	ErrRefused = fmt.Errorf("%w: refused", volume.ErrStore)

	errExists  = fmt.Errorf("%w: made already", volume.ErrStore)
	errSkipped = fmt.Errorf("%w: skipped", volume.ErrBadBackup)
	errNoTar   = fmt.Errorf("%w: no tar", volume.ErrUnsupported)
	errLocked  = fmt.Errorf("%w: locked", volume.ErrStore)
)

// Restic's exit codes.
const (
	exitNoRepository  = 10
	exitLocked        = 11
	exitWrongPassword = 12
)

// retryPatience is how long restic may retry with no success. By itself it would for a quarter of an hour.
const retryPatience = time.Minute

var retryLine = regexp.MustCompile(`^(.*) returned error, retrying after \S+: (.*)$`)

// complaints follows what restic writes to its standard error.
type complaints struct {
	redact   func(string) string
	troubled func(cause error)
	giveUp   func()

	// cause is why the last request is being retried, and since when there has been no success.
	cause          string
	since          time.Time
	configFailures int
	gaveUp         bool
	// first and last are the first error about a file, and the last word.
	first, last string
	// item is the file that first is about. Its name is a user's text, and says nothing of the cause.
	item string
	// skipped tells of a snapshot that a list has left out, which restic counts as no failure.
	skipped string
}

func (c *complaints) hear(text string, now time.Time) {
	var l line
	isJSON := json.Unmarshal([]byte(text), &l) == nil
	retry := retryLine.FindStringSubmatch(text)
	switch {
	case c.gaveUp:
	case isJSON && l.Type == "error":
		c.noteError(c.redact(strings.TrimSpace(cmp.Or(l.Error.Message, l.Message))), c.redact(l.Item))
	case isJSON:
		c.last = c.redact(l.Message)
	case retry != nil:
		c.noteRetry(retry[1], c.redact(retry[2]), now)
	case strings.HasPrefix(text, "Ignoring "), strings.HasPrefix(text, "could not load snapshots"):
		c.skipped = c.redact(text)
	case strings.Contains(text, "operation successful after"):
		c.cause, c.since = "", time.Time{}
		c.tell(nil)
	case strings.TrimSpace(text) != "":
		c.last = c.redact(text)
	}
}

func (c *complaints) noteError(message, item string) {
	switch {
	case c.first == "":
		c.first, c.item = message, item
	case strings.HasSuffix(c.first, ":"):
		// A check gives a heading, and the cause as an error of its own.
		c.first += " " + message
	}
}

func (c *complaints) noteRetry(request, cause string, now time.Time) {
	c.cause = cause
	if c.since.IsZero() {
		c.since = now
	}
	c.tell(explain(cause))

	// The config is read first, so giving up on it loses no work.
	if strings.Contains(request, "<config/") {
		c.configFailures++
	}
	if c.configFailures >= 2 || now.Sub(c.since) > retryPatience {
		c.gaveUp = true
		c.giveUp()
	}
}

func (c *complaints) tell(cause error) {
	if c.troubled != nil {
		c.troubled(cause)
	}
}

func (c *complaints) explainExit(code int, reads bool) error {
	said := cmp.Or(c.first, c.last, c.cause)
	switch {
	case code == exitNoRepository:
		return volume.Errorf(ErrNoRepository, "there is no repository")
	case code == exitWrongPassword:
		return volume.Errorf(volume.ErrStore, "the password is wrong: set RESTIC_PASSWORD to the one that the backups were made with")
	case code == exitLocked:
		return volume.Errorf(errLocked, "another machine has locked the repository. If that one has died, its lock lapses "+
			"after 30 minutes (restic: %s)", brief(said))
	case code < 0:
		return volume.Errorf(volume.ErrStore, "restic was killed: see that the node's driver pod has enough memory")
	case strings.Contains(said, "archive/tar: "):
		return volume.Errorf(errNoTar, "restic cannot list the backup's extended attributes: %s", brief(said))
	case strings.Contains(said, "already contains keys"):
		return volume.Errorf(ErrHalfMade, "the repository has keys, but no config")
	case strings.Contains(said, "config file already exists"), strings.Contains(said, "already initialized"):
		return volume.Errorf(errExists, "the repository exists")
	}
	return c.sort(said, reads)
}

// sort decides whether a failure is damage, is final, or is the store's and so may pass.
func (c *complaints) sort(said string, reads bool) error {
	cause := said
	if len(c.item) > 1 {
		// Restic gives a path in full, or from the directory that it runs in.
		cause = strings.ReplaceAll(said, strings.TrimPrefix(c.item, "/"), "")
		if cause == said {
			said = c.item + ": " + said
		}
	}
	// While a backup is read, only the volume that is being filled can run out.
	for _, full := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT} {
		if c.item != "" && reads && strings.Contains(cause, full.Error()) {
			return fmt.Errorf("restic: %w", full)
		}
	}
	if known := explainKnown(cause, said); known != nil {
		return known
	}
	switch {
	case reads && damageText.MatchString(cause):
		return volume.Errorf(volume.ErrBadBackup, "the backup is DAMAGED: use another one (restic: %s)", brief(said))
	case c.item != "" && !strings.Contains(cause, "<data/"):
		return volume.Errorf(volume.ErrUnsupported, "restic cannot copy one of the files: %s", brief(said))
	}
	return explain(said)
}

// damageText is what restic says of data that fails its checksum, or that the store has lost.
var damageText = regexp.MustCompile(`ciphertext verification failed|(decrypting|decompressing) blob|(wrong|invalid) data returned|` +
	`not found in (repository|index)|no matching ID found|[Ii]ntegrity check failed|data seems to be missing|repository contains errors|` +
	`(<(data|index|snapshot)/|pack ).*(does not exist|no such file|\(404\)|too short|unexpected EOF|Range Not Satisfiable|\(416\))`)

var refusalText = regexp.MustCompile(`(?i)access key|signature|access denied|\(40[13]\)|unauthorized|forbidden`)

// Restic has one exit code for all of these, so they can be told only by their text.
var knownCauses = []struct {
	text  *regexp.Regexp
	words string
}{
	{regexp.MustCompile(`(?i)bucket does not exist`), "the bucket is missing: create it, or correct RESTIC_REPOSITORY"},
	{regexp.MustCompile(`x509:`), "the server's certificate is not trusted: put its CA in the Secret as ca.crt, and use a name that it has"},
	{regexp.MustCompile(`server gave HTTP response`), "the server does not speak TLS: turn that on, or write http:// in RESTIC_REPOSITORY"},
	{
		regexp.MustCompile(`dial tcp|no such host|i/o timeout|connection re(fused|set)`),
		"the host is unreachable: see that the server runs and that node pods may reach it, or correct RESTIC_REPOSITORY",
	},
	{
		refusalText,
		"the server refuses the credentials: correct them in the Secret, or give them the right to read, write and delete",
	},
	{regexp.MustCompile(`(?i)insufficient storage|\(507\)|quota|no space left`), "the store is full: give it more room, or delete backups"},
}

// explainKnown leads with the cause in our words. It returns nil if that is not known.
func explainKnown(cause, said string) error {
	for _, known := range knownCauses {
		if !known.text.MatchString(cause) {
			continue
		}
		kind := volume.ErrStore
		if known.text == refusalText {
			kind = ErrRefused
		}
		return volume.Errorf(kind, "%s (restic: %s)", known.words, brief(said))
	}
	return nil
}

// explain is for a failure of the store.
func explain(said string) error {
	return cmp.Or(explainKnown(said, said), volume.Errorf(volume.ErrStore, "restic: %s", brief(said)))
}

func brief(text string) string {
	const longest = 400
	return volume.Shorten(strings.Join(strings.Fields(text), " "), longest)
}

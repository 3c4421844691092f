package harness

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

// sqlLoad commits numbered rows from outside the cluster, and remembers those that the server acknowledged.
type sqlLoad struct {
	space *Space
	pod   string
	sqlClient
	// No number is sent twice, since a commit that was cut off may have happened.
	sent int
	stop func()

	mu           sync.Mutex
	acknowledged []string
	// times has the moment of each acknowledgement.
	times     []time.Time
	lastError error
}

// sqlClient is how to talk to one kind of server.
type sqlClient struct {
	command []string
	// insert is given a row's number. It has the client echo that, which it does only once the commit has succeeded.
	insert string
}

func startSQLLoad(s *Space, pod string, client sqlClient) *sqlLoad {
	load := &sqlLoad{space: s, pod: pod, sqlClient: client}
	load.start()
	s.T.Cleanup(func() { load.stop() })
	return load
}

// awaitMore returns all rows that were acknowledged, once there are some more.
func (l *sqlLoad) awaitMore() (rows []string) {
	l.space.T.Helper()
	before, _ := l.progress()
	Eventually(l.space.T, func(c *assert.CollectT) {
		var lastError error
		rows, lastError = l.progress()
		assert.GreaterOrEqual(c, len(rows), len(before)+10, "the client's last error: %v", lastError)
	})
	return rows
}

func (l *sqlLoad) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, l.connect, time.Second) })
	l.stop = func() {
		cancel()
		running.Wait()
	}
}

// StopLoad stops the client.
func (p *Postgres) StopLoad() { p.load.stop() }

// ResumeLoad starts it again. It still remembers its commits.
func (p *Postgres) ResumeLoad() { p.load.start() }

func (l *sqlLoad) progress() (acknowledged []string, lastError error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.acknowledged), l.lastError
}

func (l *sqlLoad) before(instant time.Time) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	count, _ := slices.BinarySearchFunc(l.times, instant, time.Time.Compare)
	return slices.Clone(l.acknowledged[:count])
}

// AcknowledgedBefore returns the rows that the server had acknowledged by an instant.
func (p *Postgres) AcknowledgedBefore(instant time.Time) []string { return p.load.before(instant) }

// AcknowledgedBefore returns the rows that the server had acknowledged by an instant.
func (m *MariaDB) AcknowledgedBefore(instant time.Time) []string { return m.load.before(instant) }

// connect commits rows through one connection, until it breaks.
func (l *sqlLoad) connect(ctx context.Context) {
	err := l.runClient(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastError = err
}

func (l *sqlLoad) runClient(ctx context.Context) error {
	var stderr bytes.Buffer
	client := Command(filepath.Join(l.space.State, "bin", "kubectl"), append([]string{
		"--kubeconfig", l.space.Kubeconfig(), "--cache-dir", filepath.Join(l.space.State, "cache"),
		"-n", l.space.Name, "exec", "-i", l.pod, "-c", "main", "--",
	}, l.command...)...)
	client.Stderr = &stderr

	statements, err := client.StdinPipe()
	if err != nil {
		return err
	}
	answers, err := client.StdoutPipe()
	if err != nil {
		return err
	}
	if err := client.Start(); err != nil {
		return err
	}

	// A node that loses power closes no connection, so a client that hears nothing gives up.
	kill := func() { _ = client.Process.Kill() }
	silence := time.AfterFunc(Patience/4, kill)
	defer silence.Stop()
	defer context.AfterFunc(ctx, kill)()

	l.commitRows(statements, answers, func() { silence.Reset(Patience / 4) })
	kill()
	err = client.Wait()
	return fmt.Errorf("the client ended: %w: %s", err, &stderr)
}

func (l *sqlLoad) commitRows(statements io.Writer, answers io.Reader, heard func()) {
	fmt.Fprintln(statements, "CREATE TABLE IF NOT EXISTS commits (id int PRIMARY KEY, body text);")
	lines := bufio.NewScanner(answers)

	for range time.Tick(50 * time.Millisecond) {
		l.sent++
		id := strconv.Itoa(l.sent)
		fmt.Fprintf(statements, l.insert, id)
		if !lines.Scan() || lines.Text() != id {
			return
		}
		heard()

		l.mu.Lock()
		l.acknowledged, l.times = append(l.acknowledged, id), append(l.times, time.Now())
		l.mu.Unlock()
	}
}

func missingRows(acknowledged []string, stored string) []string {
	present := sets.New(strings.Fields(stored)...)
	return slices.DeleteFunc(slices.Clone(acknowledged), present.Has)
}

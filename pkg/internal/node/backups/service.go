// Package backups is a node's work in backup stores: uploads, the reading of restores, and LocalPathStoreTasks.
//
// A store has one restic repository for each volume, and a catalogue that lists them. All work runs in the background,
// and each store has its own lanes, so one that is slow or away holds up nothing else.
package backups

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Options configure a Service.
type Options struct {
	Program restic.Program
	// Client reads from the cache, and Server past it.
	Client              client.Client
	Server              client.Reader
	NodeName, Namespace string
	Store               *store.Store
	// Changed is called when there is news of a snapshot's upload.
	Changed func(snapshot string)
	Log     *slog.Logger
}

// Service does the work.
type Service struct {
	Options
	uploads runner[api.Backup]
	tasks   runner[api.StoreTaskStatus]
	trigger kube.Trigger

	writing lock.Set[repositoryKey]

	mu    sync.Mutex
	lanes map[laneKey]*semaphore.Weighted
	// deletions counts the backups that are yet to be removed from each repository.
	deletions map[deletionKey]int

	// appendOnly has the locations of the stores that have refused a deletion. Each refused repair leaves an index there.
	appendOnly sync.Map
}

// New removes the packs that a killed predecessor was uploading.
func New(options Options) (*Service, error) {
	if err := os.RemoveAll(options.Program.TempDir); err != nil {
		return nil, err
	}
	s := &Service{Options: options, lanes: map[laneKey]*semaphore.Weighted{}, deletions: map[deletionKey]int{}}
	s.uploads.changed, s.uploads.log = options.Changed, options.Log
	s.tasks.changed, s.tasks.log = s.trigger.Pull, options.Log
	return s, os.MkdirAll(options.Program.TempDir, 0o700)
}

// Wait returns when all work has seen its context end, and has let go of its locks.
func (s *Service) Wait() {
	s.uploads.all.Wait()
	s.tasks.all.Wait()
}

// lane keeps a restore from queueing behind backups and checks, and a look behind any of them.
type lane int

const (
	toWrite lane = iota
	toRead
	toCheck
	toLook
)

// laneWidth bounds the memory that restic takes. The lane to write has one more turn, so that no namespace can take all.
const laneWidth = 2

type repositoryKey struct{ location, name string }

func (k repositoryKey) String() string { return "repository " + k.name }

type laneKey struct {
	store string
	lane  lane
	// namespace is set on the queue in which one namespace's uploads wait for the lane.
	namespace string
}

// inStore runs work once it has its turn. The Secret is read each time, so a change to it needs no restart.
func (s *Service) inStore(ctx context.Context, name string, l lane, troubled func(error), work func(opened) error) error {
	turn := s.laneOf(laneKey{store: name, lane: l})
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)

	settings, err := backup.ReadStore(ctx, s.Server, s.Namespace, name)
	// The right to read a Secret comes a moment after the Secret.
	for tries := 0; errors.Is(err, backup.ErrForbidden) && tries < 3; tries++ {
		time.Sleep(time.Second)
		settings, err = backup.ReadStore(ctx, s.Server, s.Namespace, name)
	}
	if err != nil {
		return err
	}
	err = settings.Authorize(os.Getenv)
	if err == nil {
		err = work(opened{Service: s, settings: settings, troubled: troubled})
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, volume.ErrStore) && settings.Slip() != nil && !errors.Is(err, settings.Slip()):
		return fmt.Errorf("store %s: %w. Perhaps for that reason, %w", settings, settings.Slip(), err)
	}
	return fmt.Errorf("store %s: %w", settings, err)
}

func (s *Service) laneOf(key laneKey) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[key] == nil {
		width := int64(laneWidth)
		if key.lane == toWrite && key.namespace == "" {
			width++
		}
		s.lanes[key] = semaphore.NewWeighted(width)
	}
	return s.lanes[key]
}

package backups

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Work that fails rests for half a second at first, and for up to a minute. Work that fails late rests as long as it has
// run, up to longestRest, so that it does not keep the node's disk and link busy.
var retries = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: time.Minute}

const longestRest = 30 * time.Minute

// State is how background work stands.
type State[T any] struct {
	// Result is nil until the work has succeeded.
	Result  *T
	Percent int32
	// Problem is why the last try failed, or why this one is held up.
	Problem error
	// IsFinal means that the problem cannot pass, so there is no further try.
	IsFinal bool
}

// runner does work in the background, again and again for as long as it fails in a way that may pass.
type runner[T any] struct {
	changed func(name string)
	log     *slog.Logger
	all     sync.WaitGroup

	mu   sync.Mutex
	runs map[string]*run[T]
}

type run[T any] struct {
	uid     types.UID
	cancel  context.CancelFunc
	done    chan struct{}
	changed func()
	// hurried cuts a rest short.
	hurried chan struct{}

	mu    sync.Mutex
	state State[T]
}

type work[T any] func(ctx context.Context, r *run[T]) (T, error)

// follow starts the work for an object, unless it has been started.
func (r *runner[T]) follow(ctx context.Context, name string, uid types.UID, try work[T]) State[T] {
	r.mu.Lock()
	defer r.mu.Unlock()

	earlier := r.runs[name]
	if earlier != nil && earlier.uid == uid {
		earlier.mu.Lock()
		defer earlier.mu.Unlock()
		return earlier.state
	}
	if earlier != nil {
		earlier.cancel()
	}

	ctx, cancel := context.WithCancel(ctx)
	next := &run[T]{uid: uid, cancel: cancel, done: make(chan struct{}), hurried: make(chan struct{}, 1)}
	next.changed = func() { r.changed(name) }
	if r.runs == nil {
		r.runs = map[string]*run[T]{}
	}
	r.runs[name] = next
	r.all.Go(func() { next.repeat(ctx, try, r.log.With("work", name)) })
	return State[T]{}
}

// stop returns once the work has ended, and forgets its result.
func (r *runner[T]) stop(name string) {
	r.mu.Lock()
	running := r.runs[name]
	delete(r.runs, name)
	r.mu.Unlock()

	if running != nil {
		running.cancel()
		<-running.done
	}
}

// hurry has all work that has failed try again now.
func (r *runner[T]) hurry() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, running := range r.runs {
		select {
		case running.hurried <- struct{}{}:
		default:
		}
	}
}

func (r *run[T]) repeat(ctx context.Context, try work[T], log *slog.Logger) {
	defer close(r.done)
	pauses := retries
	for {
		began := time.Now()
		result, err := try(ctx, r)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			r.edit(func(state *State[T]) { *state = State[T]{Result: &result} })
			return
		case volume.OutlookOf(err) != volume.MayPass:
			log.Warn("Work in a backup store has failed for good", "err", err)
			r.edit(func(state *State[T]) { *state = State[T]{Problem: err, IsFinal: true} })
			return
		}

		rest := max(pauses.Step(), min(time.Since(began), longestRest))
		log.Warn("Work in a backup store has failed, and is tried again", "after", rest.Round(time.Second), "err", err)
		r.edit(func(state *State[T]) { *state = State[T]{Problem: err} })
		select {
		case <-ctx.Done():
			return
		case <-r.hurried:
		case <-time.After(rest):
		}
	}
}

func (r *run[T]) edit(change func(*State[T])) {
	r.mu.Lock()
	change(&r.state)
	r.mu.Unlock()
	r.changed()
}

// troubled takes nil when the trouble has passed.
func (r *run[T]) troubled(err error) {
	r.edit(func(state *State[T]) { state.Problem = err })
}

// advance also takes back the last try's problem, as this one has come further.
func (r *run[T]) advance(done, total int64) {
	percent := int32(min(100*float64(done)/float64(max(total, 1)), 99))
	r.mu.Lock()
	isNews := percent > r.state.Percent
	r.mu.Unlock()
	if isNews {
		r.edit(func(state *State[T]) { *state = State[T]{Percent: percent} })
	}
}

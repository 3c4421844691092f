package lifecycle

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

// survey is every PV and journal as the API server had them. The server cannot select PVs by handle or by path.
type survey struct {
	client.Reader

	began      time.Time
	byHandle   map[string][]PV
	plain      []corev1.PersistentVolume
	names      sets.Set[string]
	unfinished []replacement.Journal
}

func (s *survey) pvsWithHandle(_ context.Context, handle string) []PV { return s.byHandle[handle] }
func (s *survey) plainPVs(context.Context) []corev1.PersistentVolume  { return s.plain }
func (s *survey) hasPV(_ context.Context, name string) bool           { return s.names.Has(name) }
func (s *survey) journals(context.Context) []replacement.Journal      { return s.unfinished }

// surveyor lets the deletions of a burst share their surveys.
type surveyor struct {
	server    client.Reader
	namespace string

	mu     sync.Mutex
	latest *survey
}

// fresh returns a survey that began after this call did.
func (s *surveyor) fresh(ctx context.Context) (*survey, error) {
	asked := time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()

	if s.latest != nil && s.latest.began.After(asked) {
		return s.latest, nil
	}

	var err error
	s.latest, err = s.take(ctx)
	return s.latest, err
}

// take reads the journals both before and after the PVs. A PV that is absent in between is then in one of the two lists.
func (s *surveyor) take(ctx context.Context) (*survey, error) {
	next := &survey{Reader: s.server, began: time.Now(), byHandle: map[string][]PV{}, names: sets.New[string]()}

	before, err := replacement.Unfinished(ctx, s.server, s.namespace)
	if err != nil {
		return nil, err
	}

	if err := next.readPVs(ctx); err != nil {
		return nil, err
	}

	after, err := replacement.Unfinished(ctx, s.server, s.namespace)
	if err != nil {
		return nil, err
	}

	next.unfinished = slices.Concat(before, after)
	return next, nil
}

func (s *survey) readPVs(ctx context.Context) error {
	return kube.EachPage(ctx, s.Reader, func(page *corev1.PersistentVolumeList) {
		for i := range page.Items {
			s.add(&page.Items[i])
		}
	})
}

func (s *survey) add(pv *corev1.PersistentVolume) {
	s.names.Insert(pv.Name)

	handle := kube.HandleOf(pv)
	if handle != "" {
		s.byHandle[handle] = append(s.byHandle[handle], pvFacts(pv))
	}

	if kube.HostPathOf(pv) != "" {
		pv.ManagedFields = nil
		s.plain = append(s.plain, *pv)
	}
}

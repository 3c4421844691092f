package keeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// walkTime bounds the walks of one survey, since an admin waits for it.
const walkTime = 10 * time.Second

type surveyor struct {
	index.Survey

	pool *pool.Pool
	pace tree.Pace
}

// surveyPool only reads. Before is the index as it was on the former filesystem, if this process has served from that.
func surveyPool(ctx context.Context, p *pool.Pool, before map[record.Ref]tree.Usage, expected map[record.Ref]int64) index.Survey {
	ctx, cancel := context.WithTimeout(ctx, walkTime)
	defer cancel()
	s := surveyor{pool: p, pace: ctx.Err}

	refs, err := record.List(p.Path)
	if err != nil {
		s.doubt("not all records could be listed: %v", err)
	}
	listed := map[record.Ref]bool{}
	for _, ref := range refs {
		listed[ref] = true
		s.inspect(ref, before[ref], expected[ref])
	}

	for _, ref := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(expected)) {
		if !listed[ref] {
			listed[ref] = true
			s.doubt("%s has no record here", ref)
		}
	}
	slices.Sort(s.Doubts)
	return s.Survey
}

func (s *surveyor) doubt(format string, args ...any) {
	s.Doubts = append(s.Doubts, fmt.Sprintf(format, args...))
}

func (s *surveyor) inspect(ref record.Ref, sampled tree.Usage, reported int64) {
	rec, err := loadRecord(s.pool, ref)
	if err != nil {
		s.doubt("the record of %s cannot be used: %v", ref, err)
		return
	}

	i := pool.Item{Record: rec, Ref: ref, Pool: s.pool}
	if err := i.CheckData(); errors.Is(err, volume.ErrDataLost) {
		s.doubt("the data of %s is missing from %s", ref, i.Dir())
		return
	} else if err != nil {
		s.doubt("the data of %s cannot be read: %v", ref, err)
		return
	}
	s.Found++

	if live, _ := i.Live(); len(live) > 0 {
		s.doubt("%s is still mounted at %s, and its pod writes to the former disk until it is restarted", ref, live[0].Target)
	}
	if file, ok := i.Backend().(backend.File); ok {
		s.compareFile(i, file.File(i.Data()))
		return
	}
	if ref.Snapshot {
		reported = rec.Footprint
	}
	s.compareTree(i, sampled, reported)
}

func (s *surveyor) compareFile(i pool.Item, path string) {
	info, err := os.Lstat(path)
	if err != nil {
		s.doubt("the image of %s cannot be read: %v", i.Ref, err)
		return
	}

	s.Compared++
	if info.Size() < i.Length() {
		s.doubt("the image of %s has %s of its %s", i.Ref, volume.FormatSize(info.Size()), volume.FormatSize(i.Length()))
	}
}

// compareTree prefers the number of files, since the same files take other room on another filesystem.
func (s *surveyor) compareTree(i pool.Item, sampled tree.Usage, reported int64) {
	// A sample of nothing but the root was taken before a pod had written.
	if sampled.Inodes <= 1 && reported == 0 {
		return
	}

	now, err := tree.Measure(i.Dir(), s.pace)
	if err != nil {
		if s.pace() == nil {
			s.doubt("the files of %s cannot be read: %v", i.Ref, err)
		}
		return
	}

	s.Compared++
	before := max(sampled.Bytes, reported)
	switch {
	case now.Inodes < sampled.Inodes:
		s.doubt("%s holds %d files, but held %d when last measured", i.Ref, now.Inodes-1, sampled.Inodes-1)
	case now.Bytes < before-before/10-volume.MiB:
		s.doubt("%s holds %s, but held %s when last measured", i.Ref, volume.FormatSize(now.Bytes), volume.FormatSize(before))
	}
}

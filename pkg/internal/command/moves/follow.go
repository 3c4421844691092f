package moves

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	pollInterval = 200 * time.Millisecond
	// progressInterval is how often a first pass is told of.
	progressInterval = 2 * time.Second
)

// seeThrough waits for a move's end, and then for its pods.
func (c Command) seeThrough(ctx context.Context, move *api.LocalPathMove) error {
	serving, err := moving.ServingClaims(ctx, c, move.Spec)
	if err != nil {
		return err
	}
	if err := c.follow(ctx, move); err != nil {
		return err
	}

	status := move.Status
	switch {
	case status.Phase == api.MoveFailed && !status.Committed:
		return fmt.Errorf("the data stays on node %s: %s", status.From.Name, status.Message)
	case status.Phase == api.MoveFailed || status.Phase == api.MoveRefused:
		return errors.New(status.Message)
	case !status.Committed:
		c.Say("Nothing is moved: %s.", status.Message)
		return nil
	}
	c.Say("Done: %s is on node %s, in pool %s.", moving.Describe(status.Members[0]), status.To.Name, status.Members[0].To.Name)
	return c.awaitPods(ctx, serving)
}

func (c Command) awaitPods(ctx context.Context, claims []api.ObjectReference) error {
	waiter := c.Admin
	waiter.Patience, waiter.Say = min(c.Patience, moving.PodPatience), func(string, ...any) {}
	var told []string
	for _, claim := range claims {
		err := waiter.Until(ctx, func() error {
			pod, err := moving.ReadyPod(ctx, c, claim)
			if pod == nil {
				return cmp.Or(err, admin.Waiting("a pod"))
			}
			if !slices.Contains(told, pod.Name) {
				told = append(told, pod.Name)
				c.Say("Pod %s is Ready on node %s.", pod.Name, pod.Spec.NodeName)
			}
			return nil
		})
		if err != nil {
			return moving.NoPodError(claim)
		}
	}
	return nil
}

// follow reads the request's last state into it.
func (c Command) follow(ctx context.Context, move *api.LocalPathMove) error {
	ctx, cancel := context.WithTimeout(ctx, c.Patience)
	defer cancel()

	var shown progress
	for began := time.Now(); ; {
		now, err := kube.Find[api.LocalPathMove](ctx, c, "", move.Name)
		var line string
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("stopped waiting, but the cluster goes on with the move. To follow it, run the same command again. "+
				"To cancel it: kubectl delete localpathmove %s", move.Name)
		case err != nil:
			line = shown.unlessSaid(fmt.Sprintf("the API server does not answer: %v", err))
		case now == nil || now.UID != move.UID:
			return moving.ErrDeleted
		case now.Status.Ended != nil:
			*move = *now
			return nil
		case now.Status.Phase != "":
			line = shown.next(now.Status, time.Now())
		case time.Since(began) > progressInterval:
			line = shown.unlessSaid("waiting for the controller: see that deployment " + c.Namespace + "/localpath-controller runs")
		}
		if line != "" {
			c.Say("%s", line)
		}

		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}

// progress is what has been shown of a move.
type progress struct {
	said string
	// bytes had been copied when they were last shown.
	bytes   int64
	shownAt time.Time
}

func (p *progress) unlessSaid(line string) string {
	if line == p.said {
		return ""
	}
	p.said = line
	return line
}

// next returns what there is to say, or "".
func (p *progress) next(status api.MoveStatus, now time.Time) string {
	line := fmt.Sprintf("%s: %s", status.Phase, status.Message)
	// A pass that has begun anew counts from the start.
	if status.Phase != api.MoveCopying || status.Obstacle != "" || status.Bytes <= p.bytes || p.shownAt.IsZero() {
		if line != p.said || p.shownAt.IsZero() {
			p.bytes, p.shownAt = status.Bytes, now
		}
		return p.unlessSaid(line)
	}

	took := now.Sub(p.shownAt)
	if took < progressInterval && status.Bytes < status.TotalBytes {
		return ""
	}
	rate := int64(float64(status.Bytes-p.bytes) / took.Seconds())
	p.said, p.bytes, p.shownAt = line, status.Bytes, now
	return fmt.Sprintf("%s: %s of %s, at %s/s", status.Phase, volume.FormatSize(status.Bytes), volume.FormatSize(status.TotalBytes), volume.FormatSize(rate))
}

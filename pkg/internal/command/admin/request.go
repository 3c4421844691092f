package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
)

// Request is an object whose work the controller does.
type Request[T any] interface {
	kube.Object[T]
	Progress() *api.Progress
}

// Submit makes a request, in place of an earlier one that has ended. If the same work is running, it reads that
// request into the given one instead.
func Submit[T any, P Request[T]](ctx context.Context, a Admin, request P, isSame func(earlier P) bool) error {
	err := a.Until(ctx, func() error {
		earlier, err := kube.Find[T, P](ctx, a, "", request.GetName())
		switch {
		case err != nil:
			return err
		case earlier == nil:
			return a.Create(ctx, request)
		case earlier.Progress().Phase.HasEnded():
			return cmp.Or(kube.DeleteByUID(ctx, a, earlier), Waiting("the earlier request to go"))
		case !isSame(earlier):
			return fmt.Errorf("a request with other options has not ended: wait for that, or stop it with kubectl delete %s %s",
				strings.ToLower(kindOf(request)), earlier.GetName())
		}
		a.Say("Joining the request that was made at %s", earlier.GetCreationTimestamp().Format("15:04:05"))
		*request = *earlier
		return nil
	})
	return ExplainNoAPI(request, err)
}

// Follow reads a request again and again, and calls show each time. It fails unless the request ends as Done.
func Follow[T any, P Request[T]](ctx context.Context, a Admin, request P, show func()) error {
	err := a.Until(ctx, func() error {
		exists, err := kube.Refresh[T, P](ctx, a, request)
		switch {
		case err != nil:
			return Waiting("the API server: %v", err)
		case !exists:
			return errors.New("someone has deleted the request, which stops the work: to go on, run the same command again")
		}
		show()

		switch progress := request.Progress(); progress.Phase {
		case "":
			return Waiting("the controller: see that deployment %s/localpath-controller runs", a.Namespace)
		case api.WorkWaiting, api.WorkRunning:
			return Waiting("%s", strings.TrimPrefix(progress.Message, "waiting for "))
		case api.WorkDone:
			if progress.Message != "" {
				a.Say("%s", progress.Message)
			}
			return nil
		default:
			return errors.New(progress.Message)
		}
	})
	if errors.Is(err, heal.ErrWaiting) || errors.Is(err, context.Canceled) {
		stop := fmt.Sprintf("kubectl delete %s %s", strings.ToLower(kindOf(request)), request.GetName())
		if namespace := request.GetNamespace(); namespace != "" {
			stop += " -n " + namespace
		}
		return fmt.Errorf("%w\nThe cluster goes on with the work. To stop it: %s", err, stop)
	}
	return err
}

// Package admin makes the command line's changes, with its user's own rights. For a PV's replacement or a release it
// asks the controller and waits. All else can be interrupted at any step, and finishes when it is run again. It deletes no data but what is in the trash.
package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const pollInterval = 200 * time.Millisecond

// Admin acts on one cluster.
type Admin struct {
	client.Client

	// Namespace is the one that localpath is installed in.
	Namespace string
	Affinity  topology.Form
	// IsAffinityGiven means that the user has chosen it. Otherwise the controller goes by its own setting.
	IsAffinityGiven bool
	// Patience bounds each wait.
	Patience time.Duration
	DryRun   bool
	// Tenant is set when the controller does a job for one namespace. The job may then choose only among that one's data.
	Tenant *inventory.Tenant
	// Say reports progress.
	Say func(format string, args ...any)
}

// Waiting returns the error by which a step of Until says what it waits for.
func Waiting(format string, args ...any) error {
	return fmt.Errorf("%w for %s", heal.ErrWaiting, fmt.Sprintf(format, args...))
}

// Until repeats a step while it waits or loses a race, and says what it is waiting for.
func (a Admin) Until(ctx context.Context, step func() error) error {
	start, said := time.Now(), ""
	for {
		err := step()
		switch {
		case !errors.Is(err, heal.ErrWaiting) && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err):
			return err
		case time.Since(start) > a.Patience:
			return fmt.Errorf("gave up after %s of %w: mend that, and run the same command again", a.Patience, err)
		case time.Since(start) > time.Second && err.Error() != said:
			said = err.Error()
			a.Say("  %s", said)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// ReadData reads the volumes and snapshots that the user may know of.
func (a Admin) ReadData(ctx context.Context) (*inventory.Cluster, error) {
	cluster, err := inventory.ReadInstalled(ctx, a, inventory.LocalNodes, inventory.LocalVolumes)
	if err != nil || a.Tenant == nil {
		return cluster, err
	}
	return cluster.Of(*a.Tenant), nil
}

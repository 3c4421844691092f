package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin" //nolint:depguard // These commands plan, so their test needs the same cluster.
	"github.com/localpath-csi/localpath/pkg/internal/command/moves" //nolint:depguard // These commands plan, so their test needs the same cluster.
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
)

// dryRun returns a command that changes nothing, and what it has said.
func (w *world) dryRun() (moves.Command, *strings.Builder) {
	said := &strings.Builder{}
	say := func(format string, args ...any) { fmt.Fprintf(said, format+"\n", args...) }
	return moves.Command{Admin: admin.Admin{Client: w.client(), DryRun: true, Say: say}}, said
}

func TestAMoveThatIsBeingCancelledIsNotJoined(t *testing.T) {
	w := newWorld()
	spec := api.MoveSpec{Claims: []api.ObjectReference{claimRef("data")}}
	earlier := add(w, &api.LocalPathMove{ObjectMeta: metav1.ObjectMeta{Name: moving.NameFor(spec)}, Spec: spec})
	request := moves.Request{Namespace: "shop", Target: "data"}

	command, said := w.dryRun()
	require.NoError(t, command.Move(t.Context(), request))
	require.Contains(t, said.String(), "Joining")

	earlier.Finalizers, earlier.DeletionTimestamp = []string{"example.test/hold"}, new(metav1.Now())
	command, _ = w.dryRun()
	require.ErrorContains(t, command.Move(t.Context(), request), "is being cancelled")
}

func TestStandbyOffSaysWhyAStandbyWouldStay(t *testing.T) {
	turnOff := func(w *world, names ...string) (string, error) {
		var claims []*corev1.PersistentVolumeClaim
		for _, name := range names {
			claims = append(claims, &corev1.PersistentVolumeClaim{ObjectMeta: meta(name), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + name}})
		}
		command, said := w.dryRun()
		err := command.Standby(t.Context(), claims, false, false)
		return said.String(), err
	}
	w := newWorld()
	for _, pv := range w.pvs {
		pv.Annotations = map[string]string{"localpath.io/standby": "true"}
	}

	_, err := turnOff(w, "data", "wal")
	require.NoError(t, err)
	_, err = turnOff(w, "data")
	require.ErrorContains(t, err, "claim wal of the same pod asks for one")

	w.volumes["wal"].Status.Phase = api.PhaseUnavailable
	said, err := turnOff(w, "data")
	require.NoError(t, err)
	require.Contains(t, said, "shop/data: any standby stays for now")
}

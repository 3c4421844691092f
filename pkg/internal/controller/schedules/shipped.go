package schedules

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Helm refuses an object whose CRD is in the same release. So the chart hands its schedules to the controller, which makes them.

// shippedLabel is on the schedules that the controller has made. It touches no other.
const shippedLabel = "localpath.io/from-chart"

// Shipped has the chart's schedules by name.
type Shipped map[string]api.ScheduleSpec

// Set reads JSON, so that this can be a flag.
func (s *Shipped) Set(text string) error { return json.Unmarshal([]byte(text), s) }

func (*Shipped) String() string { return "" }

// Type names the flag's value.
func (*Shipped) Type() string { return "JSON" }

type shipper struct {
	*cluster.View

	wanted Shipped
}

func addShipper(mgr manager.Manager, view *cluster.View, wanted Shipped) error {
	// The CSIDriver is always there, so it brings each name up once.
	everyName := kube.Names(func(context.Context, *storagev1.CSIDriver) []string { return slices.Collect(maps.Keys(wanted)) })
	return kube.NewController(mgr, "shipped-schedules", 1).
		Watches(&api.LocalPathSchedule{}, kube.Name(client.Object.GetName), cluster.Changes(client.Object.GetGeneration)).
		Watches(&storagev1.CSIDriver{}, everyName).
		Complete(kube.Step(shipper{View: view, wanted: wanted}.step))
}

func (s shipper) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	object, err := kube.Find[api.LocalPathSchedule](ctx, s, "", key.Name)
	spec, isWanted := s.wanted[key.Name]
	switch {
	case err != nil || (object == nil && !isWanted):
		return 0, err
	case object == nil:
		meta := metav1.ObjectMeta{Name: key.Name, Labels: map[string]string{shippedLabel: "true"}}
		return 0, s.Logging("Made a schedule", "the chart has it").Create(ctx, &api.LocalPathSchedule{ObjectMeta: meta, Spec: spec})
	case object.Labels[shippedLabel] == "" && isWanted:
		s.Events.Warn(object, "NotFromChart", "The chart has a schedule of this name, which is not used: delete this one, or rename the chart's")
		return 0, nil
	case object.Labels[shippedLabel] == "":
		return 0, nil
	case !isWanted:
		return 0, kube.DeleteByUID(ctx, s.Logging("Deleted a schedule", "the chart no longer has it"), object)
	}
	return 0, kube.Change(ctx, s.Logging("Changed a schedule", "the chart has it so"), object, func() { object.Spec = spec })
}

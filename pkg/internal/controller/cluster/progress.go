package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Request is an object whose work takes several steps.
type Request interface {
	client.Object
	Progress() *api.Progress
}

// Report records and logs how far a request has come. Further, unless nil, changes the rest of the status with it.
func (v *View) Report(ctx context.Context, request Request, phase api.WorkPhase, message string, further func()) error {
	progress := request.Progress()
	isNews := progress.Phase != phase || progress.Message != message
	err := kube.ChangeStatus(ctx, v, request, func() {
		if progress.Phase != phase {
			progress.Since = metav1.Now()
		}
		progress.Phase, progress.Message = phase, message
		kube.SetReady(&progress.Conditions, phase == api.WorkDone, string(phase), message)
		if further != nil {
			further()
		}
	})
	if err != nil || !isNews {
		return err
	}

	log.FromContext(ctx).Info("The request has come further", "phase", phase, "reason", message)
	if phase == api.WorkFailed {
		v.Events.Warn(request, string(phase), "%s", message)
	}
	return nil
}

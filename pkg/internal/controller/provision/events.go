package provision

import (
	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
)

// libraryEvents drops the library's Event that it is starting: it gets a claim only when the work is done.
// That of its success waits for a lull.
type libraryEvents struct {
	typedcorev1.EventInterface

	lull *cluster.Lull
}

func (c guardedCore) Events(namespace string) typedcorev1.EventInterface {
	return libraryEvents{c.CoreV1Interface.Events(namespace), c.guard.view.Lull}
}

func (e libraryEvents) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	create := e.EventInterface.CreateWithEventNamespace //nolint:staticcheck // This is the method that the library calls.
	switch event.Reason {
	case "Provisioning":
		return event, nil
	case "ProvisioningSucceeded":
		own := event.DeepCopy()
		e.lull.Later(func() { _, _ = create(own) }) // The claim's phase says the same.
		return event, nil
	}
	return create(event)
}

package provision

import (
	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// libraryEvents drops the library's Event that it is starting: it gets a claim only when the work is done.
type libraryEvents struct{ typedcorev1.EventInterface }

func (c guardedCore) Events(namespace string) typedcorev1.EventInterface {
	return libraryEvents{c.CoreV1Interface.Events(namespace)}
}

func (e libraryEvents) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	if event.Reason == "Provisioning" {
		return event, nil
	}
	return e.EventInterface.CreateWithEventNamespace(event) //nolint:staticcheck // This is the method that the library calls.
}

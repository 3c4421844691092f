package provision

import (
	"context"
	"fmt"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// guardedClient adds UID preconditions to the library's writes to PVs, which go by name alone.
// The library's other write by name, rescheduling, is never asked of it.
type guardedClient struct {
	kubernetes.Interface

	view *cluster.View
	// reclaimed maps the name of a PV whose data is gone to its UID.
	reclaimed sync.Map
}

type guardedCore struct {
	typedcorev1.CoreV1Interface

	guard *guardedClient
}

type guardedPVs struct {
	typedcorev1.PersistentVolumeInterface

	guard *guardedClient
}

func (g *guardedClient) CoreV1() typedcorev1.CoreV1Interface {
	return guardedCore{g.Interface.CoreV1(), g}
}

func (c guardedCore) PersistentVolumes() typedcorev1.PersistentVolumeInterface {
	return guardedPVs{c.CoreV1Interface.PersistentVolumes(), c.guard}
}

// Create names us as the provisioner also under rancher's class, so that the PV is ours whether or not we serve that name.
func (p guardedPVs) Create(ctx context.Context, pv *corev1.PersistentVolume, options metav1.CreateOptions) (*corev1.PersistentVolume, error) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned, volume.DriverName)
	return p.PersistentVolumeInterface.Create(ctx, pv, options)
}

func (p guardedPVs) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	stored, _ := p.guard.reclaimed.LoadAndDelete(name)
	uid, ok := stored.(types.UID)
	if !ok {
		return fmt.Errorf("PV %s is kept, since its data has not been deleted", name)
	}
	options.Preconditions = &metav1.Preconditions{UID: &uid}
	return client.IgnoreNotFound(p.PersistentVolumeInterface.Delete(ctx, name, options))
}

func (p guardedPVs) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*corev1.PersistentVolume, error) {
	// The library made its patch from this cache a moment ago.
	read := cluster.Peek[corev1.PersistentVolume](ctx, p.guard.view, name)
	if read == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("persistentvolumes"), name)
	}
	// Rancher's own PVs get no finalizer of ours: nothing might ever take it off.
	if kube.HandleOf(read) == "" {
		return read, nil
	}
	patch, err := jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"uid":%q}}`, read.UID))
	if err != nil {
		return nil, err
	}
	return p.PersistentVolumeInterface.Patch(ctx, name, kind, patch, options, subresources...)
}

// libraryEvents drops the library's Event that it is starting: it gets a claim only when the work is done.
// That of its success waits for a lull.
type libraryEvents struct {
	typedcorev1.EventInterface

	lull *cluster.DeferredWrites
}

func (c guardedCore) Events(namespace string) typedcorev1.EventInterface {
	return libraryEvents{c.CoreV1Interface.Events(namespace), c.guard.view.DeferredWrites}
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

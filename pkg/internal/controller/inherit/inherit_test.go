package inherit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func TestAPVOfRanchersGoesOnlyOnceItsDirectoryHas(t *testing.T) {
	const provisioner = "rancher.io/local-path"
	type pair struct {
		pv     *corev1.PersistentVolume
		object *api.LocalPathVolume
	}
	for name, c := range map[string]struct {
		change func(pair)
		stays  bool
	}{
		"its directory is gone":  {func(pair) {}, false},
		"its directory is there": {func(p pair) { p.object.Status.Phase, p.object.Status.Reason = api.PhaseReady, "" }, true},
		"its pool is away":       {func(p pair) { p.object.Status.Reason = api.ReasonPoolOffline }, true},
		"it is bound":            {func(p pair) { p.pv.Status.Phase = corev1.VolumeBound }, true},
		"it is retained":         {func(p pair) { p.pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }, true},
		"another has made it":    {func(p pair) { p.pv.Annotations = nil }, true},
		"it has been made anew":  {func(p pair) { p.pv.UID = "second" }, true},
	} {
		p := pair{
			pv:     &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv", UID: "first"}},
			object: &api.LocalPathVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv", CreationTimestamp: metav1.Now()}},
		}
		p.pv.Annotations = map[string]string{volumehelpers.AnnDynamicallyProvisioned: provisioner}
		p.pv.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/opt/local-path-provisioner/pv"}
		p.pv.Spec.PersistentVolumeReclaimPolicy, p.pv.Status.Phase = corev1.PersistentVolumeReclaimDelete, corev1.VolumeReleased
		p.object.Labels = map[string]string{lifecycle.InheritedLabel: "first"}
		p.object.Status.Phase, p.object.Status.Reason = api.PhaseRefused, api.ReasonDataMissing
		c.change(p)

		r := reconciler{clustertest.View(p.pv, p.object)}
		r.RancherFlag = provisioner
		_, err := r.step(t.Context(), client.ObjectKey{Name: "pv"})
		require.NoError(t, err, name)
		left, err := kube.Find[corev1.PersistentVolume](t.Context(), r, "", "pv")
		require.NoError(t, err, name)
		assert.Equal(t, c.stays, left != nil, name)
	}
}

package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// The annotations by which the scheduler asks for a volume on a node, and the controller manager hands a claim to a provisioner.
const (
	SelectedNode = "volume.kubernetes.io/selected-node"
	HandedTo     = "volume.kubernetes.io/storage-provisioner"
)

// Space is a test's own namespace.
type Space struct {
	*Cluster

	Name string
	T    testing.TB
}

// NewSpace makes a namespace. At the end its pods and claims are deleted, and if the test failed they are shown first.
func (c *Cluster) NewSpace(t testing.TB) *Space {
	t.Helper()
	s := &Space{Cluster: c, T: t, Name: "t" + strings.ToLower(rand.Text()[:6])}
	s.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}})
	Eventually(t, func(ct *assert.CollectT) { s.Read(ct, "default", &corev1.ServiceAccount{}) })
	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range [][]string{
				{"-n", s.Name, "get", "pods,pvc,events", "-o", "wide"}, {"get", "lpn,lps"},
				{"-n", System, "logs", "-l", "app.kubernetes.io/name=localpath", "--tail=8", "--prefix"},
			} {
				output, _ := c.Try(append([]string{"kubectl"}, args...)...)
				t.Log(output[max(len(output)-5000, 0):])
			}
		}
		for _, kind := range []client.Object{&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}} {
			_ = c.DeleteAllOf(context.Background(), kind, client.InNamespace(s.Name))
		}
	})
	return s
}

// Meta names an object in the namespace.
func (s *Space) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Name, Name: name}
}

// Add creates an object.
func (s *Space) Add(object client.Object) {
	s.T.Helper()
	require.NoError(s.T, s.Create(context.Background(), object))
}

// Read reads an object of the namespace, or one that has none.
func (s *Space) Read(t require.TestingT, name string, object client.Object) {
	require.NoError(t, s.Get(context.Background(), client.ObjectKey{Namespace: s.Name, Name: name}, object))
}

// Merge applies a JSON merge patch.
func (s *Space) Merge(object client.Object, format string, args ...any) {
	s.T.Helper()
	require.NoError(s.T, s.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// Remove deletes an object, and waits until it is gone.
func (s *Space) Remove(object client.Object, options ...client.DeleteOption) {
	s.T.Helper()
	require.NoError(s.T, s.Delete(context.Background(), object, options...))
	s.AwaitGone(object)
}

// AwaitGone waits until this very object no longer exists.
func (s *Space) AwaitGone(object client.Object) {
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		now := object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has its original's type.
		err := s.Get(context.Background(), client.ObjectKeyFromObject(object), now)
		replaced := err == nil && object.GetUID() != "" && now.GetUID() != object.GetUID()
		assert.True(c, apierrors.IsNotFound(err) || replaced, "%T %s is still there (%v)", object, object.GetName(), err)
	})
}

// Apply applies a file of examples, as it is.
func (s *Space) Apply(example string) {
	s.T.Helper()
	s.Kubectl(s.T, "-n", s.Name, "apply", "-f", Project("examples", example))
}

// Class makes a class, and returns its name.
func (s *Space) Class(parameters map[string]string, changes ...func(*storagev1.StorageClass)) string {
	s.T.Helper()
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{GenerateName: s.Name + "-"}, Provisioner: DriverName, Parameters: parameters,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}
	for _, change := range changes {
		change(class)
	}
	s.Add(class)
	s.T.Cleanup(func() { _ = s.Delete(context.Background(), class) })
	return class.Name
}

// Immediate is a change to a class.
func Immediate(class *storagev1.StorageClass) {
	class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
}

// Retain is a change to a class.
func Retain(class *storagev1.StorageClass) {
	class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
}

// Claim is the usual name of the type.
type Claim = corev1.PersistentVolumeClaim

// ClaimTemplate describes a claim that has no namespace yet.
func ClaimTemplate(name, class, size string, changes ...func(*Claim)) Claim {
	claim := Claim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
	}}
	for _, change := range changes {
		change(&claim)
	}
	return claim
}

// Claim makes a claim.
func (s *Space) Claim(name, class, size string, changes ...func(*Claim)) *Claim {
	s.T.Helper()
	claim := ClaimTemplate(name, class, size, changes...)
	claim.Namespace = cmp.Or(claim.Namespace, s.Name)
	s.Add(&claim)
	return &claim
}

// Annotated is a change to a claim.
func Annotated(key, value string) func(*Claim) {
	return func(claim *Claim) { metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, value) }
}

// On asks for a claim's volume on a node, as the scheduler would.
func On(node string) func(*Claim) { return Annotated(SelectedNode, node) }

// Block is a change to a claim.
func Block(claim *Claim) { claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }

// From fills a claim from a PersistentVolumeClaim or a VolumeSnapshot.
func From(kind, name string) func(*Claim) {
	return func(claim *Claim) {
		if claim.Spec.DataSource = (&corev1.TypedLocalObjectReference{Kind: kind, Name: name}); kind == "VolumeSnapshot" {
			claim.Spec.DataSource.APIGroup = new("snapshot.storage.k8s.io")
		}
	}
}

// Bound waits until a claim is bound, and returns its PV.
func (s *Space) Bound(name string) *corev1.PersistentVolume {
	s.T.Helper()
	pv := &corev1.PersistentVolume{}
	Eventually(s.T, func(c *assert.CollectT) {
		var claim Claim
		s.Read(c, name, &claim)
		require.Equal(c, corev1.ClaimBound, claim.Status.Phase, "claim %s", name)
		s.Read(c, claim.Spec.VolumeName, pv)
	})
	return pv
}

// Volume waits until a PV's object is ready, and returns it.
func (s *Space) Volume(pv *corev1.PersistentVolume) *api.LocalPathVolume {
	s.T.Helper()
	object := &api.LocalPathVolume{}
	Eventually(s.T, func(c *assert.CollectT) {
		s.Read(c, pv.Spec.CSI.VolumeHandle, object)
		assert.Equal(c, api.PhaseReady, object.Status.Phase)
		assert.Equal(c, api.StageBound, object.Spec.Stage)
	})
	return object
}

// Event waits for an Event on the named object that matches the pattern.
func (s *Space) Event(name, pattern string) {
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, s.List(context.Background(), &events, client.MatchingFields{"involvedObject.name": name}))
		var said []string
		for _, event := range events.Items {
			if namespace := event.InvolvedObject.Namespace; namespace == s.Name || namespace == "" || namespace == System {
				said = append(said, event.Reason+": "+event.Message)
			}
		}
		assert.Regexp(c, pattern, strings.Join(said, "\n"))
	})
}

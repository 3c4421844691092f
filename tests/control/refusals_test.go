package control_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestBadInputGetsAnEventAndNoVolume(t *testing.T) {
	s, _, m := start(t, 100*h.MiB)
	driverless := s.AddNode(s.Name+"-bare", nil)
	s.Claim("source", "localpath", "20Mi", h.On(m.Node.Name))
	s.Claim("unbound", "localpath", "1Mi")
	hostnameOnlyPV(s, "foreign", naming{name: m.Node.Name})
	s.Bound("foreign")
	s.Volume(s.Bound("source"))
	const claim = "PersistentVolumeClaim"
	cases := map[string]struct {
		class, size string
		change      func(*h.Claim)
		want        string
	}{
		"parameter": {class: s.Class(map[string]string{"sizelimit": "none"}), want: `unknown parameter "sizelimit": did you mean "sizeLimit"`},
		"option": {
			class: s.Class(nil, func(class *storagev1.StorageClass) { class.MountOptions = []string{"discard"} }), want: `mount option "discard"`,
		},
		"pool": {class: s.Class(map[string]string{"pool": "fast"}), want: `asks for pools \[fast\], and this node has \[default\]`},
		"size": {size: "1Gi", want: `1Gi is asked, but the most that is free is 80\.\d+Mi.*overcommit`},
		"huge": {size: "100Ei", want: "out of range"},
		"access": {
			change: func(c *h.Claim) { c.Spec.AccessModes[0] = corev1.ReadWriteMany }, want: "access mode ReadWriteMany is asked.*ReadWriteOnce",
		},
		"selector":  {change: func(c *h.Claim) { c.Spec.Selector = &metav1.LabelSelector{} }, want: "has a selector"},
		"sub-path":  {change: h.Annotated("localpath.io/sub-path", "../x"), want: "parent step"},
		"typo":      {change: h.Annotated("localpath.io/subpath", "x"), want: `did you mean "localpath.io/sub-path"`},
		"no-node":   {change: h.On("nowhere"), want: `node "nowhere" does not exist`},
		"no-driver": {change: h.On(driverless.Name), want: "has no localpath driver"},
		"populator": {want: "a Backup, which localpath does not handle", change: func(c *h.Claim) {
			c.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.test"), Kind: "Backup", Name: "b"}
		}},
		"no-api":    {change: h.From("VolumeSnapshot", "s"), want: "install the VolumeSnapshot CRDs"},
		"missing":   {change: h.From(claim, "nothing"), want: "nothing, does not exist"},
		"not-ready": {change: h.From(claim, "unbound"), want: "is not ready"},
		"driver":    {change: h.From(claim, "foreign"), want: "is of another driver"},
		"larger":    {change: h.From(claim, "source"), want: "has size 20Mi, but the claim asks for 1Mi"},
		"mode": {size: "20Mi", want: "volume mode Filesystem, but the claim asks for Block", change: func(c *h.Claim) {
			h.Block(c)
			h.From(claim, "source")(c)
		}},
	}
	for name, c := range cases {
		changes := []func(*h.Claim){h.On(m.Node.Name)}
		if c.change != nil {
			changes = append(changes, c.change)
		}
		s.Claim(name, cmp.Or(c.class, "localpath"), cmp.Or(c.size, "1Mi"), changes...)
	}
	for name, c := range cases {
		s.Event(name, c.want)
	}
	require.Len(t, m.Volumes(t), 1)
}

func TestAPodWithSourcesOnTwoNodesIsTold(t *testing.T) {
	s, controller, a := start(t, 10*h.MiB)
	for _, m := range []*h.Machine{a, s.AddMachine(s.Name+"-b", 10*h.MiB, nil)} {
		s.Claim(m.Node.Name, "localpath", "1Mi", h.On(m.Node.Name))
		s.Volume(s.Bound(m.Node.Name))
	}
	controller.Kill()
	s.Pod("pod", h.Using("x"), h.Using("y"))
	// The scheduler has been first, and has selected one node for both.
	s.Claim("x", "localpath", "1Mi", h.From("PersistentVolumeClaim", s.Name+"-a"), h.On(a.Node.Name))
	s.Claim("y", "localpath", "1Mi", h.From("PersistentVolumeClaim", s.Name+"-b"), h.On(a.Node.Name))
	controller.Start()
	s.Event("x", "PodCannotReachSource.*on node "+s.Name+"-a.*claim y.*on node "+s.Name+"-b")
	s.Event("y", "PodCannotReachSource.*on node "+s.Name+"-b.*claim x.*on node "+s.Name+"-a")
}

func TestWithTransfersOffACloneLiesBesideItsSource(t *testing.T) {
	s, _, a := start(t, 10*h.MiB)
	b := s.AddMachine(s.Name+"-b", 10*h.MiB, map[string]string{"side": "b"})
	s.Claim("source", "localpath", "1Mi", h.On(a.Node.Name))
	s.Volume(s.Bound("source"))

	s.Claim("clone", "localpath", "1Mi", h.From("PersistentVolumeClaim", "source"), h.On(b.Node.Name))
	s.Pod("stranded", h.Using("clone"), h.Needing("side", "b"))
	require.Equal(t, a.Node.Name, s.Volume(s.Bound("clone")).Spec.NodeName)
	s.Event("stranded", "PodCannotReachSource.*on node "+a.Node.Name+".*nodeSelector")
}

package control_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// startRancherMode returns a node whose name differs from its hostname label, with rancher's paths fast and bulk.
func startRancherMode(t *testing.T) (*h.Space, h.Controller, *h.Machine, *corev1.ConfigMap) {
	t.Helper()
	s := newSpace(t)
	s.ApplyChart("--set", "rancher.enabled=true")
	controller := s.StartController("--rancher-provisioner", h.RancherName)
	m := s.NewMachine(100 * h.MiB)
	addConfigMap(s, "localpath-config", map[string]string{"config.yaml": "pools: {}"})
	configMap := addConfigMap(s, "local-path-config", map[string]string{"config.json": fmt.Sprintf(
		`{"nodePathMap": [{"node": "%s.example.test", "paths": ["%[2]s/fast/", "%[2]s/bulk"]}], "cmdTimeoutSeconds": 60}`, s.Name, m.Pool)})
	joinWithConfigMap(m, s.Name+".example.test", map[string]string{corev1.LabelHostname: s.Name})
	return s, controller, m, configMap
}

// seed makes a PV's directory, with a file in it.
func seed(t *testing.T, dir string) (file string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o777))
	require.NoError(t, os.WriteFile(dir+"/proof", []byte("kept"), 0o600))
	return dir + "/proof"
}

func TestRanchersClassesAreServedUnchanged(t *testing.T) {
	s, controller, m, configMap := startRancherMode(t)
	on := h.On(m.Node.Name)
	rival := &appsv1.Deployment{ObjectMeta: s.Meta("local-path-provisioner")}
	s.Kubectl(t, "-n", s.Name, "create", "deployment", rival.Name, "--image=rancher/local-path-provisioner:v0.0.31")
	s.Claim("first", s.Class(nil, h.OfRancher), "1Ti")
	s.Event("first", "while rancher's own provisioner runs: remove deployment "+s.Name)
	controller.Blind(func() { s.Remove(rival) })

	plain := s.Claim("plain", s.Class(map[string]string{"nodePath": m.Pool + "/bulk", "userPattern": "999", "permPattern": "0750", "other": "x"}, h.OfRancher), "1Ti", on)
	pv := s.Bound("plain")
	path := s.Volume(pv).Status.Path
	require.Equal(t, fmt.Sprintf("%s/bulk/%s_%s_plain", m.Pool, pv.Name, s.Name), path)
	require.Equal(t, "999 750", h.Run(t, "stat", "-c", "%u %a", path))
	s.Remove(plain)
	s.AwaitGone(pv)
	require.NoDirExists(t, path)

	// A directory is reused when it was seeded, and again when its retained PV has been deleted.
	reusing := s.Class(map[string]string{"pathPattern": `{{ .PVC.Namespace }}/{{ .PVC.Name }}/{{ index .PVC.Annotations "dir" }}`}, h.OfRancher, h.Retain)
	proof := seed(t, filepath.Join(m.Pool, "bulk", s.Name, "data"))
	for range 2 {
		claim := s.Claim("data", reusing, "1Mi", on)
		pv := s.Bound("data")
		require.Equal(t, proof, s.Volume(pv).Status.Path+"/proof")
		s.Remove(claim)
		s.Remove(pv)
		s.Listed("data .* Unowned")
	}
	require.FileExists(t, proof)
	s.Claim("thief", reusing, "1Mi", on, h.Annotated("dir", "../../bank/data"))
	s.Event("thief", "leaves its namespace's directory")
	s.RancherPV("theirs", "", "", s.Name, func(pv *corev1.PersistentVolume) {
		pv.Spec.HostPath.Path = filepath.Join(m.Pool, "fast", s.Name, "twin")
	})
	s.Claim("twin", reusing, "1Mi", on)
	s.Event("twin", "overlaps that of PV")

	s.Merge(configMap, `{"data":{"setup":"xfs_quota -x"}}`)
	s.Diagnosis("does not take over the custom script setup")
	s.Claim("scripted", reusing, "1Mi")
	s.Event("scripted", "does not take over the custom script setup")
}

func TestRanchersReleasedPVsAreReclaimedOnlyInsideAPool(t *testing.T) {
	s, _, m, _ := startRancherMode(t)
	inside, outside := s.RancherPV("inside", "", m.Pool+"/fast", s.Name), s.RancherPV("outside", "", m.Pool+"/elsewhere", s.Name)
	shared := s.RancherPV("shared", "", m.Pool+"/fast", s.Name)
	s.RancherPV("sharer", "", "", s.Name, func(pv *corev1.PersistentVolume) { pv.Spec.HostPath.Path = shared.Spec.HostPath.Path })
	for name, pv := range map[string]*corev1.PersistentVolume{"inside": inside, "outside": outside, "shared": shared} {
		seed(t, pv.Spec.HostPath.Path)
		s.Remove(&h.Claim{ObjectMeta: s.Meta(name)})
	}
	s.AwaitGone(inside)
	require.NoDirExists(t, inside.Spec.HostPath.Path)
	s.Event(outside.Name, "is not inside a pool")
	s.Event(shared.Name, "overlaps that of PV")
	require.FileExists(t, outside.Spec.HostPath.Path+"/proof")
	require.FileExists(t, shared.Spec.HostPath.Path+"/proof")
}

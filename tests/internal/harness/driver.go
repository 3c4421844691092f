package harness

import (
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
)

// Driver is localpath node, with a CSI client.
type Driver struct {
	*Process
	csi.ControllerClient
	csi.GroupControllerClient
	csi.NodeClient

	// Dir stands in for kubelet's directory.
	Dir, Endpoint string

	t        testing.TB
	identity csi.IdentityClient
}

// StartDriver starts a driver with no Kubernetes. At the end it checks that no mount is left but the targets still published.
func StartDriver(t testing.TB, args ...string) *Driver {
	t.Helper()
	dir := TempDir(t)
	endpoint := "unix://" + filepath.Join(dir, "csi.sock")
	return connect(t, dir, endpoint, StartProcess(t, Binary(), append([]string{
		"node", "--standalone", "--endpoint", endpoint, "--node-name", "n1", "--state-dir", filepath.Join(dir, "state"),
		// It is shown only cgroups that a test has made.
		"--cgroup-root=",
	}, args...)...))
}

// Driver connects to the machine's driver, as its kubelet would.
func (m *Machine) Driver() *Driver {
	m.space.T.Helper()
	return connect(m.space.T, m.Dir, "unix://"+filepath.Join(m.Dir, "plugins", DriverName, "csi.sock"), m.Process)
}

func connect(t testing.TB, dir, endpoint string, process *Process) *Driver {
	t.Helper()
	d := &Driver{t: t, Dir: dir, Endpoint: endpoint, Process: process}
	conn := Dial(t, d.Endpoint)
	d.ControllerClient, d.NodeClient, d.identity = csi.NewControllerClient(conn), csi.NewNodeClient(conn), csi.NewIdentityClient(conn)
	d.GroupControllerClient = csi.NewGroupControllerClient(conn)
	t.Cleanup(func() {
		for _, mount := range d.Mounts() {
			assert.Contains(t, mount, "/pods/", "a mount leaked")
			_ = unix.Unmount(mount, unix.MNT_DETACH)
		}
	})
	d.Await()
	return d
}

// Restart kills the driver, if it runs, and starts it again.
func (d *Driver) Restart() {
	d.t.Helper()
	d.Kill()
	d.Start()
	d.Await()
}

// Await waits until the driver answers.
func (d *Driver) Await() {
	d.t.Helper()
	Eventually(d.t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_, err := d.identity.Probe(ctx, &csi.ProbeRequest{}, grpc.WaitForReady(true))
		assert.NoError(c, err)
	})
}

// Mounts returns the mount points under the driver's directory.
func (d *Driver) Mounts() []string { return MountsUnder(d.t, d.Dir) }

// Kind is a class, with the volume mode that goes with it.
type Kind struct {
	Parameters map[string]string
	Block      bool
}

// Kinds are the forms that a volume can take.
func Kinds() map[string]Kind {
	return map[string]Kind{"directory": {}, "ext4": Image("ext4"), "xfs": Image("xfs"), "block": {Block: true}}
}

// Image is the kind of image volumes with a filesystem.
func Image(fsType string) Kind {
	return Kind{Parameters: map[string]string{"sizeLimit": "required", "fsType": fsType}}
}

// Capability returns the kind's ReadWriteOnce capability.
func (k Kind) Capability() *csi.VolumeCapability {
	capability := &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
	}
	if k.Block {
		capability.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	}
	return capability
}

// Request returns the request for a volume of this kind.
func (k Kind) Request(name string, size int64) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name: name, Parameters: k.Parameters, CapacityRange: &csi.CapacityRange{RequiredBytes: size},
		VolumeCapabilities: []*csi.VolumeCapability{k.Capability()},
	}
}

// Volume is a volume that a driver has made.
type Volume struct {
	*csi.Volume
	Kind
}

// VolumeOf returns a PV's volume as kubelet would name it to a driver.
func VolumeOf(pv *corev1.PersistentVolume) Volume {
	return Volume{
		Volume: &csi.Volume{VolumeId: pv.Spec.CSI.VolumeHandle, VolumeContext: pv.Spec.CSI.VolumeAttributes},
		Kind:   Kind{Block: *pv.Spec.VolumeMode == corev1.PersistentVolumeBlock},
	}
}

// Create makes a volume, from a source if one is given.
func (d *Driver) Create(name string, kind Kind, size int64, source ...*csi.VolumeContentSource) Volume {
	d.t.Helper()
	request := kind.Request(name, size)
	if len(source) > 0 {
		request.VolumeContentSource = source[0]
	}
	response, err := d.CreateVolume(context.Background(), request)
	require.NoError(d.t, err)
	return Volume{Volume: response.GetVolume(), Kind: kind}
}

// PublishRequest returns kubelet's request for a new pod.
func (d *Driver) PublishRequest(v Volume) *csi.NodePublishVolumeRequest {
	uid := strings.ToLower(rand.Text()[:10])
	values := map[string]string{"csi.storage.k8s.io/pod.uid": uid, "csi.storage.k8s.io/pod.name": "pod-" + uid, "csi.storage.k8s.io/pod.namespace": "shop"}
	maps.Copy(values, v.GetVolumeContext())
	return &csi.NodePublishVolumeRequest{
		VolumeId: v.GetVolumeId(), VolumeCapability: v.Capability(), VolumeContext: values, TargetPath: filepath.Join(d.Dir, "pods", uid, "volumes", "mount"),
	}
}

// Publish publishes a volume for a new pod, and returns the target.
func (d *Driver) Publish(v Volume, changes ...func(*csi.NodePublishVolumeRequest)) string {
	d.t.Helper()
	request := d.PublishRequest(v)
	for _, change := range changes {
		change(request)
	}
	_, err := d.NodePublishVolume(context.Background(), request)
	require.NoError(d.t, err)
	return request.GetTargetPath()
}

// Unpublish takes a volume from a target.
func (d *Driver) Unpublish(v Volume, target string) {
	d.t.Helper()
	// A child that another test is starting can hold one of this process's files open for an instant.
	Eventually(d.t, func(c *assert.CollectT) {
		_, err := d.NodeUnpublishVolume(context.Background(), &csi.NodeUnpublishVolumeRequest{VolumeId: v.GetVolumeId(), TargetPath: target})
		assert.NoError(c, err)
	})
	require.NoFileExists(d.t, target)
	require.NoDirExists(d.t, target)
}

// Delete deletes a volume.
func (d *Driver) Delete(v Volume) {
	d.t.Helper()
	_, err := d.DeleteVolume(context.Background(), &csi.DeleteVolumeRequest{VolumeId: v.GetVolumeId()})
	require.NoError(d.t, err)
}

// Grow asks for a larger size.
func (d *Driver) Grow(v Volume, size int64) (*csi.ControllerExpandVolumeResponse, error) {
	return d.ControllerExpandVolume(context.Background(), &csi.ControllerExpandVolumeRequest{VolumeId: v.GetVolumeId(), CapacityRange: &csi.CapacityRange{RequiredBytes: size}})
}

// Snapshot takes a snapshot, and returns it as a source.
func (d *Driver) Snapshot(name string, v Volume, atomic string) (*csi.VolumeContentSource, error) {
	response, err := d.CreateSnapshot(context.Background(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: v.GetVolumeId(), Parameters: map[string]string{"atomic": atomic}})
	return FromSnapshot(response.GetSnapshot().GetSnapshotId()), err
}

// FromSnapshot returns a snapshot as the source of a volume.
func FromSnapshot(id string) *csi.VolumeContentSource {
	return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: id}}}
}

// AsSource returns the volume as the source of a clone.
func (v Volume) AsSource() *csi.VolumeContentSource {
	return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: v.GetVolumeId()}}}
}

// Room returns the room for directory volumes.
func (d *Driver) Room() int64 {
	d.t.Helper()
	response, err := d.GetCapacity(context.Background(), &csi.GetCapacityRequest{})
	require.NoError(d.t, err)
	return response.GetAvailableCapacity()
}

// RequireCode checks a call's code and message.
func RequireCode(t testing.TB, err error, code codes.Code, message string) {
	t.Helper()
	require.Equal(t, code, status.Code(err), "%v", err)
	require.ErrorContains(t, err, message)
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Fetch returns a page from a loopback address.
func Fetch(t require.TestingT, address, path string) (code int, body string) {
	response, err := http.Get("http://" + address + path) //nolint:noctx // The test's own timeout bounds it.
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// DialDriver connects to the driver inside a node, as its kubelet would.
func (s *Space) DialDriver(node string) *grpc.ClientConn {
	s.T.Helper()
	return Dial(s.T, "unix:///proc/"+s.pidOf(node)+"/root/var/lib/kubelet/plugins/"+DriverName+"/csi.sock")
}

// Dial connects to a CSI socket for the length of a test, and again at once when its driver restarts.
func Dial(t testing.TB, endpoint string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: 5 * time.Millisecond, MaxDelay: 5 * time.Millisecond}, MinConnectTimeout: Patience,
	}))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

package moves_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const oddFiles = `mkdir -p odd/deep; cd odd; echo text >file; ln file deep/link; ln -s /etc/passwd symlink; mkfifo fifo
truncate -s 20M sparse; echo end >>sparse; chown 12:34 file; chmod 4750 file; touch -d 2001-02-03 deep`

func listing(t *testing.T, dir string) string {
	t.Helper()
	return h.Run(t, "sh", "-ec", `cd "$0"/odd; find . -printf '%p %y %m %U:%G %n %T@ %l\n' | sort; du -sk sparse; cat sparse file | sha256sum`, dir)
}

func TestEveryKindMovesWithItsPodAndBack(t *testing.T) {
	s := newSite(t)
	a, b := s.addNode(ext4(t, "default", "second")), s.addNode(map[string]string{"default": h.NewDisk(t, "xfs", 2*h.GiB).Path})
	s.startKubelet()

	adopted := filepath.Join(a.pools["default"], s.Name, "old")
	require.NoError(t, os.MkdirAll(adopted, 0o700))
	s.statefulSet("db", 1, a, []h.Claim{
		template("data", s.Class(map[string]string{"pool": "default"})),
		template("unlimited", s.Class(map[string]string{"sizeLimit": "none"})),
		template("image", "localpath-strict"),
		template("block", "localpath", h.Block),
		template("sub", "localpath", h.Annotated("localpath.io/sub-path-expr", "of/$(POD_NAME)")),
		template("adopted", s.Class(map[string]string{"pool": "default", "pathPattern": "{{.PVC.Namespace}}/old", "reuseExisting": "true"})),
	})
	names := []string{"data-db-0", "unlimited-db-0", "image-db-0", "block-db-0", "sub-db-0", "adopted-db-0"}
	pvs, objects := map[string]*corev1.PersistentVolume{}, map[string]*api.LocalPathVolume{}
	for _, name := range names {
		pvs[name] = s.Bound(name)
		objects[name] = s.Volume(pvs[name])
	}
	h.Run(t, "sh", "-ec", `cd "$0"; `+oddFiles, objects["data-db-0"].Status.Path)
	require.NoError(t, unix.Setxattr(objects["data-db-0"].Status.Path+"/odd/file", "user.note", []byte("kept"), 0))
	files := listing(t, objects["data-db-0"].Status.Path)

	requireOn := func(n *node, starts int) {
		t.Helper()
		require.Equal(t, n, s.ready("db-0"))
		require.Equal(t, starts, s.kubelet.starts(), "each move evicts the pod once")
		for _, name := range names {
			pv := s.Bound(name)
			before, object := pvs[name], s.Volume(pv)
			assert.Equal(t, n.ID, pv.Labels[api.NodeIDLabel], name)
			assert.Equal(t, n.name, object.Spec.NodeName, name)
			assert.Equal(t, object.Status.PoolUUID, pv.Spec.CSI.VolumeAttributes["localpath.io/pool-uuid"], name)
			assert.Equal(t, []string{before.Name, string(before.Spec.ClaimRef.UID), before.Spec.CSI.VolumeHandle, "Delete"},
				[]string{pv.Name, string(pv.Spec.ClaimRef.UID), pv.Spec.CSI.VolumeHandle, string(pv.Spec.PersistentVolumeReclaimPolicy)})
			was := objects[name].Status
			assert.Equal(t, []string{was.Form, was.Size.String(), filepath.Base(was.Path)},
				[]string{object.Status.Form, object.Status.Size.String(), filepath.Base(object.Status.Path)})
			assert.Equal(t, was.Enforced, object.Status.Enforced, name)
		}
		dir, note := s.Volume(s.Bound("data-db-0")).Status.Path, make([]byte, 4)
		require.Equal(t, files, listing(t, dir))
		_, err := unix.Getxattr(dir+"/odd/file", "user.note", note)
		require.NoError(t, err)
		require.Equal(t, "kept", string(note))
		require.FileExists(t, s.Volume(s.Bound("sub-db-0")).Status.Path+"/of/db-0/blocks")
	}

	plan := s.run("move", "data-db-0", "--dry-run")
	require.Len(t, regexp.MustCompile("goes from .* to pool default of node "+b.name).FindAllString(plan, -1), len(names))
	require.Empty(t, s.Kubectl(t, "get", "localpathmoves", "-o", "name"))

	require.Regexp(t, `(?s)Done: claim \S+ is on node `+b.name+`.*Pod db-0 is Ready`, s.run("move", "data-db-0"))
	requireOn(b, 2)
	s.Listed(`data-db-0.*` + a.name + `.*Fenced`)
	require.Contains(t, s.run("move", "pod/db-0", "--to", b.name), "Nothing is moved")

	t.Log("It goes back while its fenced copies are still kept there, and grows afterwards.")
	s.run("move", "pod/db-0", "--to", a.name, "--keep-for=0")
	requireOn(a, 3)
	s.Merge(&h.Claim{ObjectMeta: s.Meta("block-db-0")}, `{"spec":{"resources":{"requests":{"storage":"48Mi"}}}}`)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, 48*h.MiB, s.Volume(s.Bound("block-db-0")).Status.Size.Value())
	})
	objects["block-db-0"] = s.Volume(s.Bound("block-db-0"))

	t.Log("Within the node, only the named claim changes disks.")
	s.run("move", "data-db-0", "--pool", "second", "--keep-for=0")
	requireOn(a, 4)
	require.Equal(t, "second", s.Volume(s.Bound("data-db-0")).Status.Pool)
	require.Equal(t, "default", s.Volume(s.Bound("image-db-0")).Status.Pool)

	t.Log("Deleting the claims takes their fenced copies too.")
	s.Kubectl(t, "-n", s.Name, "delete", "statefulsets,pvc", "--all", "--timeout=3m")
	s.awaitNothingLeft()
	for _, pool := range []string{a.pools["default"], a.pools["second"], b.pools["default"]} {
		h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, ".localpath\nlost+found", listPool(c, pool)) })
	}
}

// listPool names lost+found on every filesystem.
func listPool(t require.TestingT, pool string) string {
	output, err := h.Output(h.Command("sh", "-ec", `(ls -A "$0"; echo lost+found) | LC_ALL=C sort -u`, pool))
	require.NoError(t, err)
	return output
}

func (s *site) budget(app string) *policyv1.PodDisruptionBudget {
	s.T.Helper()
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta(app), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
	}}
	s.Add(budget)
	return budget
}

func TestAMoveWaitsWithoutTouchingThePod(t *testing.T) {
	s, a, b := start(t)
	s.database(a)
	pv := s.Bound("data-db-0")
	requireUntouched := func() {
		t.Helper()
		require.Equal(t, pv.UID, s.Bound("data-db-0").UID)
		require.Equal(t, 1, s.kubelet.starts())
		require.Equal(t, a, s.ready("db-0"))
	}

	t.Log("A peer that cannot be reached is an Event with both addresses and the port.")
	mend := s.cut(b, resetting...)
	budget := s.budget("db")
	move := []string{"move", "data-db-0", "--to", b.name}
	s.run(append(move, "--wait=false")...)
	s.Event("data-db-0", "PeerUnreachable: .*node "+a.name+" at "+a.ip+" cannot reach node "+b.name+" at "+b.ip+":"+port)
	requireUntouched()
	mend()

	s.awaitMessage("data-db-0", "the disruption budget of pod db-0 does not allow")
	s.Listed(`data-db-0.*Moving`)
	s.Listed(`data-db-0.*Incoming`)
	s.Diagnosis("its move waits, since .*disruption budget db needs", "-n", s.Name, "pvc/data-db-0")
	s.refused("is being moved", "eject", pv.Name, "--restart-pods")
	s.refused("another move of it has not ended", "move", "data-db-0", "--pool", "default")
	requireUntouched()

	t.Log("Deleting the request cancels it.")
	s.Remove(s.moveOf("data-db-0"))
	s.awaitNothingLeft()
	requireUntouched()

	t.Log("The move goes on when its command has died, and the same command joins it.")
	command := h.StartProcess(t, h.Binary(), append(move, "-n", s.Name, "--kubeconfig", s.Kubeconfig())...)
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "disruption budget db needs") })
	command.Kill()
	command.Start()
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "Joining") })
	command.Kill()
	s.Remove(budget)
	s.awaitDone("data-db-0")
	require.Equal(t, b, s.ready("db-0"))
	s.Event("data-db-0", "ReplacingPV: .*may report ClaimLost .* no data is lost")
}

func TestPodsThatShareAVolumeMoveTogether(t *testing.T) {
	s, a, b := start(t)
	s.Claim("shared", "localpath", "32Mi", h.On(a.name))
	s.Bound("shared")
	s.statefulSet("web", 2, a, []h.Claim{template("own", "localpath")}, h.Using("shared"))
	budget := s.budget("web")

	s.run("move", "own-web-0", "--wait=false")
	s.awaitMessage("own-web-0", "2 pods share the data and must be down together")
	s.Remove(budget)
	s.awaitDone("own-web-0")
	require.Equal(t, []*node{b, b}, []*node{s.ready("web-0"), s.ready("web-1")})

	t.Log("The claims of a StatefulSet that is scaled down stay together too.")
	s.Kubectl(t, "-n", s.Name, "scale", "statefulset/web", "--replicas=0")
	h.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.Kubectl(c, "-n", s.Name, "get", "pods", "-o", "name")) })
	s.run("move", "own-web-0")
	require.Equal(t, a.ID, s.Bound("shared").Labels[api.NodeIDLabel])
	require.Equal(t, a.ID, s.Bound("own-web-1").Labels[api.NodeIDLabel])
}

// holdMoveAfterEviction starts a database and its move, which evicts the pod and then cannot be committed until unmount is called.
func (s *site) holdMoveAfterEviction(source *node) (unmount func()) {
	s.T.Helper()
	s.database(source)
	budget := s.budget("db")
	s.run("move", "data-db-0", "--wait=false")
	s.awaitMessage("data-db-0", "disruption budget")

	// A mount that no pod owns keeps the last pass from running.
	v := h.VolumeOf(s.Bound("data-db-0"))
	target := source.driver.Publish(v)
	s.Remove(budget)
	h.Eventually(s.T, func(c *assert.CollectT) { assert.Equal(c, 2, s.kubelet.starts()) })
	return func() { source.driver.Unpublish(v, target) }
}

func TestACancelAfterTheEvictionBringsThePodBack(t *testing.T) {
	s, a, b := start(t)
	unmount := s.holdMoveAfterEviction(a)
	require.Equal(t, b.name, s.Scheduled("db-0"))

	s.Remove(s.moveOf("data-db-0"))
	require.Equal(t, a, s.ready("db-0"))
	require.Equal(t, corev1.PersistentVolumeReclaimDelete, s.Bound("data-db-0").Spec.PersistentVolumeReclaimPolicy)
	unmount()
	s.awaitNothingLeft()
}

func TestAMoveThatIsAskedForRightAfterACancelWaitsItsTurn(t *testing.T) {
	s, a, b := start(t)
	unmount := s.holdMoveAfterEviction(a)

	s.Remove(s.moveOf("data-db-0"))
	s.run("move", "data-db-0", "--to", b.name, "--keep-for=0", "--wait=false")
	unmount()
	s.awaitDone("data-db-0")
	require.Equal(t, b, s.ready("db-0"))
	s.awaitNothingLeft()
}

func TestAMoveIsRefusedWithItsCause(t *testing.T) {
	s := newSite(t)
	a := s.addNode(ext4(t, "default"))
	b := s.addNode(map[string]string{"default": h.NewDisk(t, "btrfs", 256*h.MiB, "noacl").Path})
	off := s.addNode(ext4(t, "default"), "--transfer-port=0")
	s.startKubelet()
	s.database(a)
	toB := func(claim string, more ...string) []string {
		return append([]string{"move", claim, "--to", b.name}, more...)
	}

	s.refused("there is no claim typo", toB("typo")...)
	s.refused(`there is no node "typo"`, "move", "data-db-0", "--to", "typo")
	s.refused("it has no pool typo", toB("data-db-0", "--pool", "typo")...)
	s.refused("--to is empty", "move", "data-db-0", "--to", "")
	s.refused("node "+off.name+" has its transfers off", "move", "data-db-0", "--to", off.name)

	s.Volume(s.Bound(s.Claim("large", "localpath", "600Mi", h.On(a.name)).Name))
	s.refused("no node can take it: .*there is no room in pool default, which has .* free for its 600Mi", "move", "large")

	s.Merge(b.Node, `{"spec":{"taints":[{"key":"other","effect":"NoSchedule"}]}}`)
	s.refused("pod db-0 cannot run on node "+b.name+": .*taint other", toB("data-db-0")...)
	s.Merge(b.Node, `{"spec":{"taints":null}}`)

	s.statefulSet("rival", 1, b, []h.Claim{template("data", "localpath")}, func(pod *h.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
		}}}}
	})
	s.refused("anti-affinity keeps it away from pod .*rival-0", toB("data-db-0")...)

	t.Log("A request that is written by hand is refused in the same way.")
	byHand := s.moveOf("data-db-0")
	byHand.Spec = api.MoveSpec{Claims: []api.ObjectReference{{Namespace: s.Name, Name: "data-db-0", UID: s.Bound("data-db-0").Spec.ClaimRef.UID}}, Node: b.name}
	s.Add(byHand)
	s.Event("data-db-0", "MoveRefused: .*anti-affinity")

	dir := s.Volume(s.Bound(s.Claim("bare", "localpath", "32Mi", h.On(a.name)).Name)).Status.Path
	pod := s.Pod("bare", h.Using("bare"))
	s.ready("bare")
	s.refused("nothing would make it again .* give --force", toB("bare")...)

	t.Log("An ACL that the destination cannot keep is found before any pod is touched.")
	file := filepath.Join(dir, "guarded")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	const aclWithOneUser = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x07\x00\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	require.NoError(t, unix.Setxattr(file, "system.posix_acl_access", []byte(aclWithOneUser), 0))
	s.refused(`the destination's filesystem cannot keep "guarded" .*"system.posix_acl_access"`, toB("bare", "--force")...)
	require.Equal(t, a, s.ready("bare"))
	s.awaitNothingLeft()

	require.NoError(t, os.Remove(file))
	require.Contains(t, s.run(toB("bare", "--force")...), "NOTHING MAKES IT AGAIN")
	s.AwaitGone(pod)
}

func TestAFullDiskIsRelieved(t *testing.T) {
	s, a, b := start(t)
	dir := s.Volume(s.Bound(s.Claim("data", "localpath", "32Mi", h.On(a.name)).Name)).Status.Path
	h.Run(t, "sh", "-ec", `cd "$0"; `+oddFiles, dir)
	files := listing(t, dir)
	h.Fill(t, a.pools["default"])
	s.Diagnosis("is full.*localpath evacuate "+a.name+" --pool default", "node/"+a.name)

	s.run("move", "data", "--to", b.name, "--keep-for=0")
	require.Equal(t, files, listing(t, s.Volume(s.Bound("data")).Status.Path))
	s.awaitNothingLeft()
}

func TestAMoveOverItsBudgetKeepsCopyingAndHoldsUpNothing(t *testing.T) {
	s, a, b := start(t)
	s.database(a)
	move := []string{"move", "data-db-0", "--to", b.name, "--keep-for=0"}
	// So many files take a pass some milliseconds on any machine.
	h.Run(t, "sh", "-ec", `cd "$0"; seq 2000 | xargs touch`, s.Volume(s.Bound("data-db-0")).Status.Path)

	s.run(append(move, "--max-downtime=1us", "--wait=false")...)
	s.awaitMessage("data-db-0", "the budget is 1µs")
	s.Diagnosis("its move waits, since the pods would be down .* --max-downtime", "-n", s.Name, "pvc/data-db-0")

	s.Merge(&h.Claim{ObjectMeta: s.Meta("data-db-0")}, `{"spec":{"resources":{"requests":{"storage":"48Mi"}}}}`)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, 48*h.MiB, s.Volume(s.Bound("data-db-0")).Status.Size.Value())
	})
	require.Equal(t, 1, s.kubelet.starts())

	require.Contains(t, s.run(append(move, "--max-downtime=1m")...), "Joining")
	s.Kubectl(t, "wait", "--for=condition=Ready", "localpathmove/"+s.moveOf("data-db-0").Name)
	require.Equal(t, b, s.ready("db-0"))
	require.Equal(t, 48*h.MiB, s.Volume(s.Bound("data-db-0")).Status.Size.Value())
	s.awaitNothingLeft()
}

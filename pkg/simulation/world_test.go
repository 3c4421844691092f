//go:build !race

package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

const (
	snapshotHandle = "snapshot"
	incarnation    = "incarnation"
	// noticeTime is how long Kubernetes takes to call a silent node NotReady.
	noticeTime = 40 * time.Second
)

// One pod uses both volumes.
var (
	volumes = []string{"data", "log"}
	handles = []string{"data", "log", snapshotHandle}
)

// etcd holds objects that are never changed in place. So a copy of it is cheap, and a pointer serves as a resourceVersion.
type etcd struct {
	replicas []*api.LocalPathReplica
	data     map[string]*api.LocalPathVolume
	pvs      map[string]*pv
	// journals have the PVs that are about to be written.
	journals map[string]*pv
	reports  map[string][]api.Replica
	move     *api.LocalPathMove
	pod      *pod
}

type pv struct {
	replicas.PV
	isReclaimed bool
}

type pod struct {
	uid                 types.UID
	node                string
	isRunning, isEnding bool
}

func (e etcd) clone() etcd {
	e.replicas = slices.Clone(e.replicas)
	e.data, e.pvs, e.journals, e.reports = maps.Clone(e.data), maps.Clone(e.pvs), maps.Clone(e.journals), maps.Clone(e.reports)
	return e
}

func (e etcd) replicaNamed(name string) *api.LocalPathReplica {
	if at := slices.IndexFunc(e.replicas, func(r *api.LocalPathReplica) bool { return r.Name == name }); at >= 0 {
		return e.replicas[at]
	}
	return nil
}

func (e etcd) replicasOf(handle string) (found []*api.LocalPathReplica) {
	for _, r := range e.replicas {
		if r.Spec.Handle == handle {
			found = append(found, r)
		}
	}
	return found
}

func (e etcd) dataOf(handle string) *replicas.Data {
	object := e.data[handle]
	if object == nil {
		return nil
	}
	data := replicas.DataOf(object)
	data.IsSnapshot = handle == snapshotHandle
	return data
}

func (e etcd) runningMove() *api.LocalPathMove {
	if e.move == nil || !e.move.IsRunning() {
		return nil
	}
	return e.move
}

// world is one history.
type world struct {
	random *rand.Rand
	// without is the safeguard that is taken out, if any.
	without    safeguard
	protection protection
	now        time.Time
	// api is what the API server has, and cache what the controller has seen of it.
	api, cache etcd
	backup     *etcd
	nodes      []*node
	isLinkCut  bool
	// stalledSince is the move controller's memory.
	stalledSince time.Time

	// acknowledged has each volume's writes, and promoted the highest epoch that has served.
	acknowledged map[string]history
	promoted     map[string]int64
	// mayHaveLost means that a node or a disk has been given up. mayLoseWrites holds from then until the volumes have recovered.
	mayHaveLost, mayLoseWrites, wasForced, isClaimDeleted bool
	// hasLostObjects means that the controller may have deleted a volume without knowing of all its copies.
	hasLostObjects bool

	serial    int
	isChanged bool
	seen      sets.Set[string]
	log       []string
	failure   string
}

// history is the last of a chain of writes.
type history struct{ *write }

type write struct {
	before *write
	number int
}

func (h history) add() history {
	if h.write == nil {
		return history{&write{}}
	}
	return history{&write{before: h.write, number: h.number + 1}}
}

func (h history) includes(other history) bool {
	for w := h.write; w != nil; w = w.before {
		if w == other.write {
			return true
		}
	}
	return false
}

func newWorld(seed uint64, without safeguard) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), without: without, now: time.Unix(1e9, 0),
		acknowledged: map[string]history{}, promoted: map[string]int64{}, seen: sets.New[string](),
		api: etcd{data: map[string]*api.LocalPathVolume{}, pvs: map[string]*pv{}, journals: map[string]*pv{}, reports: map[string][]api.Replica{}},
	}
	for _, id := range []string{"a", "b", "c"} {
		w.nodes = append(w.nodes, &node{id: id, ends: map[string]*end{}, leases: w.newLeases()})
	}
	w.protection = []protection{unprotected, withFailover, withStandby, withFailover, unprotected}[seed%5]

	home := w.nodes[0]
	for _, handle := range handles {
		w.acknowledged[handle] = history{}.add()
		home.disk = append(home.disk, &copyOnDisk{writes: w.acknowledged[handle], Replica: api.Replica{
			Handle: handle, Snapshot: handle == snapshotHandle, Incarnation: incarnation, PoolUUID: home.id, Role: api.RoleServing,
		}})
		w.api.data[handle] = newData(handle, home.place())
		w.api.data[handle].Status.DataStatus = home.statusOf(handle, api.DataStatus{})
	}
	for _, handle := range volumes {
		w.api.pvs[handle] = &pv{PV: replicas.PV{Name: handle, Place: home.place(), Incarnation: incarnation}}
	}
	w.cache = w.api.clone()
	return w
}

func newData(handle string, place replicas.Place) *api.LocalPathVolume {
	return &api.LocalPathVolume{
		ObjectMeta: metav1.ObjectMeta{Name: handle, Labels: map[string]string{api.NodeIDLabel: place.NodeID}},
		Spec:       api.VolumeSpec{DataSpec: api.DataSpec{Handle: handle, NodeName: place.NodeID, Stage: api.StageBound, PoolUUID: place.PoolUUID}},
	}
}

func (w *world) node(id string) *node { return w.nodes[id[0]-'a'] }

func (w *world) nextUID() types.UID {
	w.serial++
	return types.UID(strconv.Itoa(w.serial))
}

// note records a change.
func (w *world) note(words ...string) {
	w.isChanged = true
	if w.failure == "" {
		w.log = append(w.log, strings.Join(words, " "))
	}
}

// story is what has happened up to a failure, and what was left.
func (w *world) story() string {
	lines := w.log
	for _, r := range w.api.replicas {
		spec := r.Spec
		lines = append(lines, fmt.Sprintf("left: %s on %s is to be %s at %d (held %t, retired %t, discard %t, diverged %t), and is %s at %d (whole %t)",
			spec.Handle, spec.NodeName, spec.Role, spec.Epoch, spec.Held, spec.RetiredAt != nil, spec.Discard, spec.Diverged,
			r.Status.Role, r.Status.Epoch, r.Status.Instant != nil))
	}
	for _, handle := range handles {
		f := w.factsOf(handle, w.api)
		lines = append(lines, fmt.Sprintf("left: %s has the PVs %v, and is %s", handle, f.PVs, replicas.Decide(f).Reason))
	}
	return strings.Join(lines, "\n")
}

func (w *world) fail(format string, args ...any) {
	w.failure = cmp.Or(w.failure, fmt.Sprintf(format, args...))
}

// swapReplica is a write that fails if the object has changed since it was read. Either object may be nil.
func (w *world) swapReplica(read, next *api.LocalPathReplica) bool {
	if w.api.replicaNamed(cmp.Or(read, next).Name) != read {
		return false
	}
	w.api.replicas = slices.DeleteFunc(w.api.replicas, func(r *api.LocalPathReplica) bool { return r == read })
	if next != nil {
		w.api.replicas = append(w.api.replicas, next)
	}
	return true
}

func (w *world) changeData(read *api.LocalPathVolume, change func(*api.LocalPathVolume)) bool {
	if w.api.data[read.Name] != read {
		return false
	}
	next := read.DeepCopy()
	change(next)
	w.api.data[read.Name] = next
	return true
}

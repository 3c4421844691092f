package inventory

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// HostState says why a node id is not served.
type HostState string

const (
	// Serving means that nothing speaks against the node's last report.
	Serving HostState = ""
	// NodeGone means that the Node is deleted, or that another machine has its name.
	NodeGone HostState = "NodeGone"
	// NodeRenamed means that the id has turned up under another name, to which it is not bound yet.
	NodeRenamed HostState = "NodeRenamed"
	// NodeNotReady means that the Node's kubelet does not answer.
	NodeNotReady HostState = "NodeNotReady"
	// NoDriver means that the Node is alive, but localpath does not run on it.
	NoDriver HostState = "NoDriver"
)

// Host is the machine behind a node id.
type Host struct {
	ID string
	// Name is its Node's name, or the last that it had. It is "" if nothing knows the id.
	Name  string
	State HostState
	// Node and Local are nil if they do not exist.
	Node  *corev1.Node
	Local *api.LocalPathNode
}

// Host finds the machine with an id. LastName is the name that a PV or a volume remembers, if any. Localpath's own
// objects go with an uninstall, so their absence alone never makes a node gone.
func (c *Cluster) Host(id, lastName string) Host {
	host := Host{ID: id, Name: lastName, Local: c.localNodes[id]}
	boundTo := ""
	if host.Local != nil {
		boundTo = host.Local.Spec.NodeName
		host.Name = cmp.Or(boundTo, lastName)
	}

	if slices.Contains(c.Forbidden, Nodes) {
		if host.Local != nil && host.Local.Spec.GoneSince != nil {
			host.State = NodeGone
		}
		return host
	}

	host.Node = c.nodeOf(host)
	if host.Node == nil {
		host.State = NodeGone
		return host
	}

	host.Name = host.Node.Name
	host.State = c.stateOf(host)
	if boundTo != "" && boundTo != host.Name {
		host.State = NodeRenamed
	}
	return host
}

// HostOn returns the machine that a Node is now.
func (c *Cluster) HostOn(node *corev1.Node) Host {
	host := Host{ID: kube.NodeIDOf(node), Name: node.Name, Node: node}
	local := c.localNodes[host.ID]
	if local != nil && local.Spec.NodeName == node.Name {
		host.Local = local
	}

	host.State = c.stateOf(host)
	return host
}

// nodeOf returns the Node that has a host's disks, or nil.
func (c *Cluster) nodeOf(host Host) *corev1.Node {
	named := c.nodes[host.Name]
	bound := host.Local != nil && host.Local.Spec.NodeName != "" && host.Local.Spec.GoneSince == nil
	if named != nil && (bound || !c.servesAnother(named, host.ID)) {
		return named
	}

	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node != named && host.ID != "" && kube.NodeIDOf(node) == host.ID {
			return node
		}
	}

	if host.Local == nil {
		return nil
	}
	for _, applicant := range host.Local.Status.Applicants {
		node := c.nodes[applicant.NodeName]
		if node != nil && node != named && !c.servesAnother(node, host.ID) {
			return node
		}
	}
	return nil
}

// servesAnother reports whether a Node is known to be a machine with another id.
func (c *Cluster) servesAnother(node *corev1.Node, id string) bool {
	label := kube.NodeIDOf(node)
	if label != "" && label != id {
		return true
	}
	return slices.ContainsFunc(c.LocalNodes, func(other api.LocalPathNode) bool {
		return other.Name != id && other.Spec.NodeName == node.Name && other.Spec.GoneSince == nil
	})
}

func (c *Cluster) stateOf(host Host) HostState {
	switch {
	case !kube.IsReady(host.Node):
		return NodeNotReady
	case host.Local == nil || kube.NodeIDOf(host.Node) == "" || c.driverIsDown(host.Name):
		return NoDriver
	}
	return Serving
}

// driverIsDown asks both kubelet and the driver's pod, since a driver that crashes may stay registered.
func (c *Cluster) driverIsDown(nodeName string) bool {
	if c.LacksDriver(nodeName, volume.DriverName) {
		return true
	}

	pods := c.driverPodsByNode[nodeName]
	if len(pods) == 0 {
		return c.NoCSIDriver
	}
	return !slices.ContainsFunc(pods, kube.IsPodReady)
}

// LacksDriver reports whether a Node's kubelet is known not to have registered a CSI driver.
func (c *Cluster) LacksDriver(nodeName, driverName string) bool {
	isIt := func(driver storagev1.CSINodeDriver) bool { return driver.Name == driverName }
	csiNode := c.csiNodes[nodeName]
	return csiNode != nil && !slices.ContainsFunc(csiNode.Spec.Drivers, isIt)
}

// DriverPod returns the driver's pod on a Node, or nil.
func (c *Cluster) DriverPod(nodeName string) *corev1.Pod {
	pods := c.driverPodsByNode[nodeName]
	if len(pods) == 0 {
		return nil
	}
	return pods[0]
}

// PoolOf returns the pool that holds some data, or nil.
func (h Host) PoolOf(spec api.DataSpec, status api.DataStatus) *api.Pool {
	if h.Local == nil {
		return nil
	}

	uuid := cmp.Or(status.PoolUUID, spec.PoolUUID)
	pools := h.Local.Status.Pools
	at := slices.IndexFunc(pools, func(pool api.Pool) bool { return uuid != "" && pool.UUID == uuid })
	if at < 0 {
		at = slices.IndexFunc(pools, func(pool api.Pool) bool { return pool.Name == status.Pool })
	}
	if at < 0 {
		return nil
	}
	return &pools[at]
}

// problem says in a sentence why the host's reports cannot be trusted, or is "".
func (h Host) problem() string {
	switch h.State {
	case NodeGone:
		return "node " + cmp.Or(h.Name, h.ID) + " is gone"
	case NodeRenamed:
		return "node " + h.Name + " has been renamed, and the controller has not caught up"
	case NodeNotReady:
		return "node " + h.Name + " is NotReady"
	case NoDriver:
		return "the driver is not running on node " + h.Name
	}
	return ""
}

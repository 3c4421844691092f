package provision

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func explainNoRoom(hosts []topology.Host, req *request) string {
	asked := volume.FormatSize(req.spec.Size)
	most, where := int64(-1), ""
	for _, host := range hosts {
		spec, offers := req.class.On(host, req.spec)
		_, largest := volume.Capacity(spec, offers)
		if len(offers) > 0 && largest > most && isOpen(host.Node, nil) {
			most, where = largest, host.Node.Name
		}
	}
	switch {
	case most >= req.spec.Size:
		return fmt.Sprintf("%s is asked and node %s has %s free, but the claim's pod can run on no node with room: loosen its node affinity or tolerations",
			asked, where, volume.FormatSize(most))
	case most >= 0:
		return fmt.Sprintf("%s is asked, but the most that is free is %s, on node %s: %s", asked, volume.FormatSize(most), where, volume.RoomAdvice)
	case len(hosts) == 0:
		return asked + " is asked, but no node runs the localpath driver yet: see the pods of daemonset/localpath-node"
	}
	return fmt.Sprintf("%s is asked, but no Ready, schedulable node offers a pool for class %s. %s",
		asked, req.class.Name, explainHost(hosts[0], req))
}

// explainHost says why a host offers no pool.
func explainHost(host topology.Host, req *request) string {
	name := host.Node.Name
	spec, offers := req.class.On(host, req.spec)
	_, largest := volume.Capacity(spec, offers)
	switch {
	case !req.class.Admits(host.Node):
		return fmt.Sprintf("Node %s is outside the allowedTopologies of class %s, %v: choose another node or class",
			name, req.class.Name, req.class.AllowedTopologies)
	case len(offers) > 0 && largest >= req.spec.Size && !isOpen(host.Node, nil):
		return fmt.Sprintf("Node %s is NotReady or cordoned", name)
	case len(offers) > 0:
		return fmt.Sprintf("Node %s has %s free, but %s is asked, with the pod's other new claims on top: %s",
			name, volume.FormatSize(largest), volume.FormatSize(req.spec.Size), volume.RoomAdvice)
	case host.Disks.Status.OS == "windows" && !spec.FitsWindows():
		return fmt.Sprintf("Node %s runs Windows, which has no sizeLimit: required, volume mode Block, uid, gid or mode: use a Linux node", name)
	}
	var pools []string
	for _, pool := range host.Disks.Status.Pools {
		switch {
		case pool.Offline != "" && spec.Allows(pool.Name):
			pools = append(pools, pool.Offline)
		case !pool.Schedulable:
			pools = append(pools, pool.Name+" (schedulable: false, or evacuated)")
		default:
			pools = append(pools, pool.Name)
		}
	}

	asked := cmp.Or(strings.Join(spec.Pools, " or "), "(any)")
	offered := cmp.Or(strings.Join(pools, "; "), "none")
	return fmt.Sprintf("The class asks for pool %s, and node %s has: %s", asked, name, offered)
}

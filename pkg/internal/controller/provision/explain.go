package provision

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func explainNoRoom(sites []placement.Site, r *request) string {
	asked := volume.FormatSize(r.spec.Size)
	most, where := int64(-1), ""
	for _, site := range sites {
		spec, offers := r.class.On(site, r.spec)
		_, largest := volume.Capacity(spec, offers)
		if len(offers) > 0 && largest > most && isOpen(site.Node, nil) {
			most, where = largest, site.Node.Name
		}
	}
	switch {
	case most >= r.spec.Size:
		return fmt.Sprintf("%s is asked and node %s has %s free, but the claim's pod can run on no node with room: loosen its node affinity or tolerations",
			asked, where, volume.FormatSize(most))
	case most >= 0:
		return fmt.Sprintf("%s is asked, but the most that is free is %s, on node %s: %s", asked, volume.FormatSize(most), where, volume.RoomAdvice)
	case len(sites) == 0:
		return asked + " is asked, but no node runs the localpath driver yet: see the pods of daemonset/localpath-node"
	}
	return fmt.Sprintf("%s is asked, but no Ready, schedulable node offers a pool for class %s. %s",
		asked, r.class.Name, explainSite(sites[0], r))
}

// explainSite says why a site offers no pool.
func explainSite(site placement.Site, r *request) string {
	name := site.Node.Name
	spec, offers := r.class.On(site, r.spec)
	_, largest := volume.Capacity(spec, offers)
	switch {
	case !r.class.Admits(site.Node):
		return fmt.Sprintf("Node %s is outside the allowedTopologies of class %s, %v: choose another node or class",
			name, r.class.Name, r.class.AllowedTopologies)
	case len(offers) > 0 && largest >= r.spec.Size && !isOpen(site.Node, nil):
		return fmt.Sprintf("Node %s is NotReady or cordoned", name)
	case len(offers) > 0:
		return fmt.Sprintf("Node %s has %s free, but %s is asked, with the pod's other new claims on top: %s",
			name, volume.FormatSize(largest), volume.FormatSize(r.spec.Size), volume.RoomAdvice)
	case site.Disks.Status.OS == "windows" && !spec.FitsWindows():
		return fmt.Sprintf("Node %s runs Windows, which has no sizeLimit: required, volume mode Block, uid, gid or mode: use a Linux node", name)
	}
	var pools []string
	for _, pool := range site.Disks.Status.Pools {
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

// Package placement says where a class can put a volume, and where a pod can run. It only looks at the objects that it is given.
package placement

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Class is a StorageClass that we serve, parsed.
type Class struct {
	*storagev1.StorageClass

	Settings volume.Parameters
	// Invalid says what is wrong with the class, or is nil.
	Invalid error
	// rancher is set on a class of rancher's provisioner.
	rancher *rancher.Class
}

// ParseClass returns nil for a class that does not name our provisioner.
func ParseClass(class *storagev1.StorageClass) *Class {
	if class == nil || class.Provisioner != volume.DriverName {
		return nil
	}

	settings, err := volume.ParseParameters(class.Parameters)
	if err == nil {
		_, err = volume.ParseMountOptions(class.MountOptions)
	}

	parsed := &Class{StorageClass: class, Settings: settings}
	if err != nil {
		parsed.Invalid = fmt.Errorf("StorageClass %s: %w (a class cannot be edited: delete it and create it again)", class.Name, err)
	}
	return parsed
}

// ParseRancherClass parses a class of rancher's provisioner.
func ParseRancherClass(class *storagev1.StorageClass, config *rancher.Config) *Class {
	theirs, err := config.Class(class.Name, class.Parameters, class.Annotations)
	if err != nil {
		return InvalidClass(class, err)
	}
	return &Class{StorageClass: class, Settings: theirs.Settings, rancher: theirs}
}

// InvalidClass returns a class that cannot be served, with the reason.
func InvalidClass(class *storagev1.StorageClass, why error) *Class {
	return &Class{StorageClass: class, Invalid: fmt.Errorf("StorageClass %s: %w", class.Name, why)}
}

// Shape gives a claim's spec what the class works out for each claim: its directory, and on rancher's classes its owner.
func (c *Class) Shape(spec *volume.Spec, claim *corev1.PersistentVolumeClaim) error {
	data := volume.TemplateData{PVName: spec.Name, PVC: volume.ClaimMeta{
		Name: claim.Name, Namespace: claim.Namespace, UID: string(claim.UID), GenerateName: claim.GenerateName,
		Labels: claim.Labels, Annotations: claim.Annotations,
	}}
	if c.Invalid != nil {
		return c.Invalid
	}
	if c.rancher != nil {
		if err := c.rancher.SetOwner(&spec.Owner, data); err != nil {
			return err
		}
	}
	return c.Settings.Naming.Apply(spec, data)
}

// IsRanchers reports whether the class names rancher's provisioner.
func (c *Class) IsRanchers() bool { return c.Provisioner != volume.DriverName }

// WaitsForPod reports whether the scheduler chooses the node.
func (c *Class) WaitsForPod() bool {
	return c.VolumeBindingMode != nil && *c.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// Admits reports whether allowedTopologies lets the class's volumes lie on a node.
func (c *Class) Admits(node *corev1.Node) bool {
	if len(c.AllowedTopologies) == 0 {
		return true
	}
	selector := &corev1.NodeSelector{}
	for _, allowed := range c.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, e := range allowed.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOpIn, Values: e.Values})
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	matches, _ := corev1helpers.MatchNodeSelectorTerms(node, selector)
	return matches
}

// On returns a volume's spec as it is on a host, and the pools in which that host would make it.
func (c *Class) On(host topology.Host, spec volume.Spec) (volume.Spec, []volume.Offer) {
	if !c.Admits(host.Node) || (host.Disks.Status.OS == "windows" && !spec.FitsWindows()) {
		return spec, nil
	}
	if c.rancher != nil {
		spec.Pools = host.PoolsAt(c.rancher.Paths(host.Node.Name))
		if len(spec.Pools) == 0 {
			return spec, nil
		}
	}
	var offers []volume.Offer
	for _, pool := range host.Disks.Status.Pools {
		if pool.Schedulable && pool.Offline == "" && spec.Allows(pool.Name) {
			offers = append(offers, volume.Offer{Pool: pool.Name, Disk: pool.Disk, Room: volume.Room{Reservable: pool.Reservable, Free: pool.Free}})
		}
	}
	return spec, offers
}

// VolumeType returns the kind of PV that rancher would write for a claim, or "" in a class of our own.
func (c *Class) VolumeType(claim *corev1.PersistentVolumeClaim) rancher.VolumeType {
	if !c.IsRanchers() || kube.IsBlock(claim.Spec.VolumeMode) {
		return ""
	}
	return rancher.TypeFor(c.StorageClass, claim.Annotations)
}

// KeepsOwnership reports whether kubelet is to apply no fsGroup to a claim's volume.
func (c *Class) KeepsOwnership(claim *corev1.PersistentVolumeClaim) bool {
	return c.VolumeType(claim).KeepsOwnership()
}

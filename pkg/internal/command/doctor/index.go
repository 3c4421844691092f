package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// index finds the namespaced facts by name.
type index struct {
	pods     map[client.ObjectKey]*corev1.Pod
	claims   map[client.ObjectKey]*corev1.PersistentVolumeClaim
	classes  map[string]*storagev1.StorageClass
	warnings map[types.UID][]*corev1.Event
	// users holds, by claim, the pods that name it and have not ended.
	users      map[client.ObjectKey][]*corev1.Pod
	volumes    []inventory.Volume
	namespaces map[string]*corev1.Namespace
	// schedules are those that can be used.
	schedules []*schedule.Schedule
	// reach remembers the nodes that each PV's affinity matches, which takes a walk over all nodes.
	reach map[*corev1.PersistentVolume][]string
}

func indexOf(facts *Facts) index {
	x := index{
		pods:       map[client.ObjectKey]*corev1.Pod{},
		claims:     map[client.ObjectKey]*corev1.PersistentVolumeClaim{},
		classes:    inventory.ByName(facts.Classes),
		warnings:   inventory.GroupBy(facts.Warnings, func(event *corev1.Event) types.UID { return event.InvolvedObject.UID }),
		users:      map[client.ObjectKey][]*corev1.Pod{},
		namespaces: inventory.ByName(facts.Namespaces),
		schedules:  facts.usableSchedules(),
		volumes:    facts.Volumes(),
		reach:      map[*corev1.PersistentVolume][]string{},
	}

	for i := range facts.Claims {
		x.claims[client.ObjectKeyFromObject(&facts.Claims[i])] = &facts.Claims[i]
	}
	for i := range facts.Pods {
		pod := &facts.Pods[i]
		x.pods[client.ObjectKeyFromObject(pod)] = pod
		if kube.HasPodEnded(pod) {
			continue
		}
		for _, name := range kube.ClaimsOf(pod) {
			key := client.ObjectKey{Namespace: pod.Namespace, Name: name}
			x.users[key] = append(x.users[key], pod)
		}
	}
	return x
}

func (x *index) claimNamed(namespace, name string) *corev1.PersistentVolumeClaim {
	return x.claims[client.ObjectKey{Namespace: namespace, Name: name}]
}

// claimsOf returns those of a pod's claims that exist.
func (x *index) claimsOf(pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for _, name := range kube.ClaimsOf(pod) {
		claim := x.claimNamed(pod.Namespace, name)
		if claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// usersOf takes nil for no claim.
func (x *index) usersOf(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	if claim == nil {
		return nil
	}
	return x.users[client.ObjectKeyFromObject(claim)]
}

// claimBoundTo returns the very claim that a PV is bound to, or nil.
func (x *index) claimBoundTo(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil
	}

	claim := x.claimNamed(ref.Namespace, ref.Name)
	if claim == nil || !volumehelpers.IsVolumeBoundToClaim(pv, claim) {
		return nil
	}
	return claim
}

// classOf returns a claim's class, or nil if that is missing or names another provisioner.
func (x *index) classOf(claim *corev1.PersistentVolumeClaim) *placement.Class {
	return placement.ParseClass(x.classes[volumehelpers.GetPersistentVolumeClaimClass(claim)])
}

// isOurs reports whether localpath holds a claim's data, or is to.
func (e *exam) isOurs(claim *corev1.PersistentVolumeClaim) bool {
	if claim.Spec.VolumeName == "" {
		return e.classOf(claim) != nil
	}
	return kube.HandleOf(e.PV(claim.Spec.VolumeName)) != ""
}

func hasInlineVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.CSI != nil && volume.IsDriver(v.CSI.Driver)
	})
}

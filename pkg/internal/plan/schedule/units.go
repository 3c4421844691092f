package schedule

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Unit is claims of one namespace that are to show one instant, in order of name.
type Unit struct {
	Claims []*corev1.PersistentVolumeClaim
	// Owners are the controllers of the pods that use them. Two units of one owner are never paused together.
	Owners []types.UID
}

// Key is the same for as long as the unit's first claim is.
func (u Unit) Key() client.ObjectKey { return client.ObjectKeyFromObject(u.Claims[0]) }

// Use is some claims of a namespace that belong together.
type Use struct {
	Namespace string
	Claims    []string
	// Owner is "" for a pod that has none.
	Owner types.UID
}

// useOf returns the claims that a pod uses. It has none if the pod has ended.
func useOf(pod *corev1.Pod) Use {
	if kube.HasPodEnded(pod) {
		return Use{}
	}
	use := Use{Namespace: pod.Namespace, Claims: kube.ClaimsOf(pod)}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		use.Owner = owner.UID
	}
	return use
}

// Units groups claims. Those of one pod go together, and so do those of two pods that share a claim.
// A claim that no pod uses stays with those that it was last copied with, since its pod may be about to return.
func Units(claims []*corev1.PersistentVolumeClaim, uses, earlier []Use) []Unit {
	g := grouping{leaders: map[client.ObjectKey]client.ObjectKey{}}
	for _, claim := range claims {
		key := client.ObjectKeyFromObject(claim)
		g.leaders[key] = key
	}

	used := sets.New[client.ObjectKey]()
	for _, use := range uses {
		g.join(g.keysOf(use))
		used.Insert(g.keysOf(use)...)
	}
	for _, use := range earlier {
		g.join(slices.DeleteFunc(g.keysOf(use), used.Has))
	}

	byLeader := map[client.ObjectKey]*Unit{}
	for _, claim := range claims {
		leader := g.leaderOf(client.ObjectKeyFromObject(claim))
		byLeader[leader] = cmp.Or(byLeader[leader], &Unit{})
		byLeader[leader].Claims = append(byLeader[leader].Claims, claim)
	}
	for _, use := range uses {
		if keys := g.keysOf(use); len(keys) > 0 && use.Owner != "" {
			unit := byLeader[g.leaderOf(keys[0])]
			unit.Owners = append(unit.Owners, use.Owner)
		}
	}

	var units []Unit
	for _, unit := range byLeader {
		slices.SortFunc(unit.Claims, func(a, b *corev1.PersistentVolumeClaim) int { return cmp.Compare(a.Name, b.Name) })
		units = append(units, *unit)
	}
	slices.SortFunc(units, func(a, b Unit) int { return cmp.Compare(a.Key().String(), b.Key().String()) })
	return units
}

// grouping is a union-find over claims: each has a leader, and the last leader in a chain stands for the group.
type grouping struct {
	leaders map[client.ObjectKey]client.ObjectKey
}

// keysOf leaves out the claims that are not being grouped.
func (g grouping) keysOf(use Use) (keys []client.ObjectKey) {
	for _, name := range use.Claims {
		key := client.ObjectKey{Namespace: use.Namespace, Name: name}
		if _, isGrouped := g.leaders[key]; isGrouped {
			keys = append(keys, key)
		}
	}
	return keys
}

func (g grouping) leaderOf(key client.ObjectKey) client.ObjectKey {
	if g.leaders[key] != key {
		g.leaders[key] = g.leaderOf(g.leaders[key])
	}
	return g.leaders[key]
}

func (g grouping) join(keys []client.ObjectKey) {
	for _, key := range keys {
		g.leaders[g.leaderOf(key)] = g.leaderOf(keys[0])
	}
}

// ReadUses reads the pods of the claims' namespaces, a page at a time.
func ReadUses(ctx context.Context, server client.Reader, claims []*corev1.PersistentVolumeClaim) (uses []Use, err error) {
	namespaces := sets.New[string]()
	for _, claim := range claims {
		namespaces.Insert(claim.Namespace)
	}

	addUses := func(pods *corev1.PodList) {
		for i := range pods.Items {
			uses = append(uses, useOf(&pods.Items[i]))
		}
	}
	for namespace := range namespaces {
		if err := kube.EachPage(ctx, server, addUses, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
	}
	return uses, nil
}

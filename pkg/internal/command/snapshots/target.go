// Package snapshots takes and prunes snapshots, and asks for rollbacks, with its user's own rights.
// It makes ordinary VolumeSnapshots, and the controller does the work.
package snapshots

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Kind is what can be snapshotted.
type Kind string

// The kinds, as kubectl names them.
const (
	Claim       Kind = "pvc"
	Pod         Kind = "pod"
	StatefulSet Kind = "statefulset"
	Deployment  Kind = "deployment"
	// Selection is the claims that a label selector picks. The target's name is the selector, and its namespace "" for all.
	Selection Kind = "claims"
)

var kindsByWord = map[string]Kind{
	"pvc": Claim, "persistentvolumeclaim": Claim, "persistentvolumeclaims": Claim,
	"po": Pod, "pod": Pod, "pods": Pod,
	"sts": StatefulSet, "statefulset": StatefulSet, "statefulsets": StatefulSet, "statefulset.apps": StatefulSet,
	"deploy": Deployment, "deployment": Deployment, "deployments": Deployment, "deployment.apps": Deployment,
}

// Target is what a user names.
type Target struct {
	Kind            Kind
	Namespace, Name string
}

func (t Target) String() string { return string(t.Kind) + "/" + t.Name }

// ParseTarget reads CLAIM or KIND/NAME.
func ParseTarget(namespace, text string) (Target, error) {
	word, name, qualified := strings.Cut(text, "/")
	if !qualified {
		word, name = string(Claim), text
	}

	kind, known := kindsByWord[strings.ToLower(word)]
	if !known || name == "" || strings.Contains(name, "/") {
		return Target{}, fmt.Errorf("%q is none of CLAIM, pvc/NAME, pod/NAME, statefulset/NAME and deployment/NAME; give a namespace with -n", text)
	}
	return Target{Kind: kind, Namespace: namespace, Name: name}, nil
}

// unit is the claims that are to show one instant.
type unit struct {
	// name is that of their pod, or of the one claim.
	name, namespace string
	claims          []string
}

// Command acts on one cluster.
type Command struct{ admin.Admin }

func (c Command) unitsOf(ctx context.Context, target Target) ([]unit, error) {
	missing := fmt.Errorf("there is no %s in namespace %s: correct that, or give its namespace with -n", target, target.Namespace)
	switch target.Kind {
	case Pod:
		pod, err := kube.Find[corev1.Pod](ctx, c, target.Namespace, target.Name)
		if pod == nil {
			return nil, cmp.Or(err, missing)
		}
		return []unit{{name: target.String(), namespace: target.Namespace, claims: kube.ClaimsOf(pod)}}, nil
	case StatefulSet:
		set, err := kube.Find[appsv1.StatefulSet](ctx, c, target.Namespace, target.Name)
		if set == nil {
			return nil, cmp.Or(err, missing)
		}
		if ptr.Deref(set.Spec.Replicas, 1) == 0 {
			return nil, fmt.Errorf("%s has no replicas: name its claims instead", target)
		}
		return replicasOf(set), nil
	case Deployment:
		deployment, err := kube.Find[appsv1.Deployment](ctx, c, target.Namespace, target.Name)
		if deployment == nil {
			return nil, cmp.Or(err, missing)
		}
		return []unit{{name: target.String(), namespace: target.Namespace, claims: sharedClaimsOf(deployment)}}, nil
	case Selection:
		return c.selected(ctx, target)
	case Claim:
	}
	return []unit{{name: target.String(), namespace: target.Namespace, claims: []string{target.Name}}}, nil
}

// sharedClaimsOf leaves out ephemeral claims, which go with each pod.
func sharedClaimsOf(deployment *appsv1.Deployment) []string {
	names := sets.New[string]()
	for _, v := range deployment.Spec.Template.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names.Insert(v.PersistentVolumeClaim.ClaimName)
		}
	}
	return sets.List(names)
}

// replicasOf goes by the set's templates, so that a replica whose pod is being replaced is not missed.
func replicasOf(set *appsv1.StatefulSet) (units []unit) {
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for n := range ptr.Deref(set.Spec.Replicas, 1) {
		pod := kube.StatefulSetPod(set, int(first+n))
		units = append(units, unit{name: "pod/" + pod.Name, namespace: set.Namespace, claims: kube.ClaimsOf(pod)})
	}
	return units
}

// ownClaims returns those of a unit's claims that are localpath's, and says which it leaves out.
func (c Command) ownClaims(ctx context.Context, u unit) (own []*corev1.PersistentVolumeClaim, err error) {
	namespace := u.namespace
	for _, name := range slices.Sorted(slices.Values(u.claims)) {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, c, namespace, name)
		if err != nil {
			return nil, err
		}
		if claim == nil {
			return nil, fmt.Errorf("there is no claim %s in namespace %s: give its namespace with -n, or write pod/NAME or statefulset/NAME", name, namespace)
		}
		if claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil {
			return nil, fmt.Errorf("claim %s is not bound, or is being deleted: see localpath doctor pvc/%s", name, name)
		}

		isOurs, err := c.isOurs(ctx, claim)
		if err != nil {
			return nil, err
		}
		if isOurs {
			own = append(own, claim)
		} else {
			c.Say("%s: claim %s is not localpath's, and is LEFT OUT", u.name, name)
		}
	}

	if len(own) == 0 {
		return nil, fmt.Errorf("it has no claim on a volume of %s", volume.DriverName)
	}
	return own, nil
}

func (c Command) isOurs(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, c, "", claim.Spec.VolumeName)
	// With rights in one namespace only, no claim is left out on a guess. The controller refuses one that is not ours.
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return kube.HandleOf(pv) != "", err
}

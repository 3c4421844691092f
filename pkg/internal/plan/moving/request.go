package moving

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// PodPatience bounds the wait for a successor, which is no longer the move's doing.
const PodPatience = 5 * time.Minute

// ErrDeleted is the end of a move whose request has gone.
var ErrDeleted = errors.New("someone has deleted the request. That cancels the move, unless it was committed: see localpath ls")

// NameFor is the same for all requests that begin with the same data, so that a second run finds the first.
func NameFor(spec api.MoveSpec) string {
	if len(spec.Claims) > 0 {
		return kube.NameWithSuffix(spec.Claims[0].Namespace+"."+spec.Claims[0].Name, "move")
	}
	return "move-" + kube.Digest(append(spec.Volumes, spec.Snapshots...)...)[:12]
}

// Describe names a member for a person.
func Describe(member api.MoveMember) string {
	switch {
	case member.Snapshot:
		return "snapshot " + member.Handle
	case member.Claim.Name != "":
		return "claim " + member.Claim.Namespace + "/" + member.Claim.Name
	}
	return "volume " + member.Handle
}

// ServingClaims returns those of a request's claims that a Ready pod uses, which its owner will make again.
func ServingClaims(ctx context.Context, reader client.Reader, spec api.MoveSpec) (claims []api.ObjectReference, err error) {
	for _, claim := range spec.Claims {
		pods, err := kube.PodsUsing(ctx, reader, claim.Namespace, claim.Name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) && metav1.GetControllerOf(&pod) != nil }) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// ReadyPod returns a Ready pod that uses a claim, or nil.
func ReadyPod(ctx context.Context, reader client.Reader, claim api.ObjectReference) (*corev1.Pod, error) {
	pods, err := kube.PodsUsing(ctx, reader, claim.Namespace, claim.Name)
	at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) })
	if at < 0 {
		return nil, err
	}
	return &pods[at], nil
}

// NoPodError is for a claim that has had no Ready pod since its move.
func NoPodError(claim api.ObjectReference) error {
	return fmt.Errorf("the data has moved, but no pod of claim %[1]s has been seen Ready again: see localpath doctor -n %[2]s pvc/%[1]s",
		claim.Name, claim.Namespace)
}

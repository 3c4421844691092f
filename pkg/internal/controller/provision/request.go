package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A claim's annotations that choose its subPath.
const (
	subPathAnnotation     = "localpath.io/sub-path"
	subPathExprAnnotation = "localpath.io/sub-path-expr"
)

// request is an unbound claim of one of our classes, parsed.
type request struct {
	claim   *corev1.PersistentVolumeClaim
	class   *placement.Class
	spec    volume.Spec
	subPath volume.SubPath
	// sourceNodeID is set once the claim's data source has been found.
	sourceNodeID string
	// backup is set in its place for a restore from a store.
	backup *api.Backup
}

// handleOf is also the name that the library gives the PV.
func handleOf(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

// parse returns nil for a claim that is not ours to provision.
func (r *reconciler) parse(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*request, error) {
	if claim == nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil {
		return nil, nil
	}
	class := r.ClassOf(ctx, claim)
	if class == nil {
		return nil, nil
	}
	req := &request{claim: claim, class: class, subPath: class.Settings.SubPath, spec: volume.Spec{
		Layout: class.Settings.Layout, Name: handleOf(claim), Block: kube.IsBlock(claim.Spec.VolumeMode),
		Claim: volume.Claim{Namespace: claim.Namespace, Name: claim.Name},
	}}
	path, hasPath := claim.Annotations[subPathAnnotation]
	expr, hasExpr := claim.Annotations[subPathExprAnnotation]
	if hasPath || hasExpr {
		req.subPath.Path, req.subPath.Expr = path, expr
	}
	var sizeErr error
	req.spec.Size, sizeErr = convert.Bytes(*claim.Spec.Resources.Requests.Storage())
	req.spec.Recipe = volume.Recipe{Class: class.Name, SubPath: req.subPath}
	return req, cmp.Or(class.Shape(&req.spec, claim), sizeErr, checkClaim(claim, class), req.subPath.Check(), req.subPath.CheckMode(req.spec.Block))
}

var misspeltSubPath = regexp.MustCompile(`(?i)^localpath\.io/sub.?path`)

func checkClaim(claim *corev1.PersistentVolumeClaim, class *placement.Class) error {
	// A lost subPath would show pods the whole volume.
	known := []string{subPathAnnotation, subPathExprAnnotation}
	for key := range claim.Annotations {
		if misspeltSubPath.MatchString(key) && !slices.Contains(known, key) {
			return fmt.Errorf("unknown annotation %q: did you mean %q?", key, volume.Nearest(key, known))
		}
	}
	unserved := slices.IndexFunc(claim.Spec.AccessModes, isForManyNodes)
	switch {
	case unserved >= 0 && !class.Settings.ReadWriteMany:
		return fmt.Errorf("access mode %s is asked, %s", claim.Spec.AccessModes[unserved], volume.OneNodeAdvice)
	case claim.Spec.Selector != nil:
		return errors.New("the claim has a selector, which only chooses among PVs that exist: remove it to get a new volume")
	case claim.Spec.VolumeAttributesClassName != nil && *claim.Spec.VolumeAttributesClassName != "":
		return fmt.Errorf("volumeAttributesClassName %s is asked, but localpath has no attributes to modify: remove it", *claim.Spec.VolumeAttributesClassName)
	}
	return nil
}

func isForManyNodes(mode corev1.PersistentVolumeAccessMode) bool {
	return mode == corev1.ReadWriteMany || mode == corev1.ReadOnlyMany
}

// group returns the request and, after it, those of its pod's other new claims. All get their volumes on one node, or none does.
func (r *reconciler) group(ctx context.Context, req *request, pod *corev1.Pod) []*request {
	group := []*request{req}
	if pod == nil || !req.class.WaitsForPod() || req.isPopulated() {
		return group
	}
	for _, name := range kube.ClaimsOf(pod) {
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, pod.Namespace, name)
		other, err := r.parse(ctx, claim)
		if name != req.claim.Name && other != nil && err == nil && other.class.WaitsForPod() && !other.isPopulated() {
			// A claim that several pods wait for goes with the oldest.
			if first := r.WaitingPod(ctx, claim); first != nil && first.UID == pod.UID {
				group = append(group, other)
			}
		}
	}
	return group
}

package stores

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// guardName is that of an admission policy and its binding. The controller makes them, so that they outlast an uninstall.
const guardName = "localpath-stores"

// guardNamespace keeps localpath's namespace from being deleted while it holds a store's Secret, which may be the only
// copy of the password. Deleting the plain manifests would take it along.
func (r reconciler) guardNamespace(ctx context.Context, hasStores bool) error {
	policies, bindings := r.admission.ValidatingAdmissionPolicies(), r.admission.ValidatingAdmissionPolicyBindings()
	var errs [2]error
	if hasStores {
		options := metav1.ApplyOptions{FieldManager: volume.DriverName, Force: true}
		_, errs[0] = policies.Apply(ctx, guardPolicy(r.Namespace), options)
		spec := admission.ValidatingAdmissionPolicyBindingSpec().WithPolicyName(guardName).WithValidationActions(admissionv1.Deny)
		_, errs[1] = bindings.Apply(ctx, admission.ValidatingAdmissionPolicyBinding(guardName).WithSpec(spec), options)
	} else {
		errs[0] = bindings.Delete(ctx, guardName, metav1.DeleteOptions{})
		errs[1] = policies.Delete(ctx, guardName, metav1.DeleteOptions{})
	}
	// An install without the admission policies gives no right to this one either.
	isLeftOut := func(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }
	return errors.Join(slices.DeleteFunc(errs[:], isLeftOut)...)
}

func guardPolicy(namespace string) *admission.ValidatingAdmissionPolicyApplyConfiguration {
	rule := admission.NamedRuleWithOperations().
		WithAPIGroups("").WithAPIVersions("v1").WithResources("namespaces").WithOperations(admissionv1.Delete).WithResourceNames(namespace)
	refusal := admission.Validation().WithExpression("false").WithMessage(
		"it holds the Secrets of backup stores, without whose passwords no backup can be read. To delete it all the same, copy those, " +
			"uninstall localpath, and run: kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding " + guardName)
	return admission.ValidatingAdmissionPolicy(guardName).WithSpec(admission.ValidatingAdmissionPolicySpec().
		WithMatchConstraints(admission.MatchResources().WithResourceRules(rule)).WithValidations(refusal))
}

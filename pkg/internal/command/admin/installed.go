package admin

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CheckAPI fails unless the cluster has the CRD of a list's kind.
func (a Admin) CheckAPI(ctx context.Context, list client.ObjectList) error {
	return ExplainNoAPI(list, a.List(ctx, list, client.Limit(1)))
}

// ExplainNoAPI takes the error of making an object or reading a list. There, NotFound means that its CRD is missing.
func ExplainNoAPI(object runtime.Object, err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	return fmt.Errorf("the cluster has no %s API: install or upgrade localpath", kindOf(object))
}

// kindOf returns the kind of an object, or that of a list's items.
func kindOf(object runtime.Object) string {
	return strings.TrimSuffix(reflect.TypeOf(object).Elem().Name(), "List")
}

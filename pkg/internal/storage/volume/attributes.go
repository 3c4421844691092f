package volume

import (
	"errors"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	poolUUIDKey    = "localpath.io/pool-uuid"
	incarnationKey = "localpath.io/incarnation"
	// EpochKey is the attribute that holds Attributes.Epoch.
	EpochKey = "localpath.io/epoch"
)

// Attributes are a PV's volume attributes, which reach the node as the CSI volume context.
type Attributes struct {
	SubPath     SubPath
	PoolUUID    string
	Incarnation string
	// Epoch is the lowest that a replica may have to be mounted through this PV.
	Epoch int64
}

// Map returns the attributes as a PV stores them.
func (a Attributes) Map() map[string]string {
	values := map[string]string{
		"subPath": a.SubPath.Path, "subPathExpr": a.SubPath.Expr, "pathRules": string(a.SubPath.Rules),
		poolUUIDKey: a.PoolUUID, incarnationKey: a.Incarnation,
	}
	if a.Epoch > 0 {
		values[EpochKey] = strconv.FormatInt(a.Epoch, 10)
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// ParseAttributes parses a persistent volume's attributes. A misspelt key is an error, since a lost subPath
// would show the pod the whole volume. Keys with a domain may be another party's, or a later release's.
// The pool, the incarnation and the epoch are returned even with an error.
func ParseAttributes(values map[string]string) (Attributes, error) {
	a := Attributes{PoolUUID: values[poolUUIDKey], Incarnation: values[incarnationKey]}
	if text := values[EpochKey]; text != "" {
		var err error
		if a.Epoch, err = strconv.ParseInt(text, 10, 64); err != nil {
			return a, Errorf(ErrInvalid, "volume attribute %s is %.32q, which is no number: write the PV again without it", EpochKey, text)
		}
	}
	classKeys := new(Parameters).setters()
	err := a.SubPath.setters().apply("volume attribute", values, func(key string) bool {
		return strings.Contains(key, "/") || classKeys[key] != nil
	})
	if err != nil {
		return a, err
	}
	return a, a.SubPath.Check()
}

// Pod is what kubelet tells the driver of the pod that a volume is published for.
type Pod struct {
	Namespace, Name, UID, ServiceAccount string
}

// ParsePod reads the pod from a volume context.
func ParsePod(values map[string]string) Pod {
	return Pod{
		Namespace:      values[kubernetesPrefix+"pod.namespace"],
		Name:           values[kubernetesPrefix+"pod.name"],
		UID:            values[kubernetesPrefix+"pod.uid"],
		ServiceAccount: values[kubernetesPrefix+"serviceAccount.name"],
	}
}

// IsInline reports whether a volume context is that of a volume declared in a pod's spec.
func IsInline(values map[string]string) bool { return values[kubernetesPrefix+"ephemeral"] == "true" }

// InlineAttributes are all that a pod's author may choose of an inline volume.
type InlineAttributes struct {
	Size    int64
	SubPath SubPath
}

// ParseInlineAttributes parses the attributes of an inline volume.
func ParseInlineAttributes(values map[string]string) (InlineAttributes, error) {
	var a InlineAttributes
	known := a.SubPath.setters()
	known["size"] = func(value string) (err error) {
		a.Size, err = ParseSize(value)
		return err
	}
	if err := known.apply("inline volume attribute", values, isKubernetesKey); err != nil {
		return a, err
	}
	if a.Size == 0 {
		return a, Errorf(ErrInvalid, "an inline volume needs a size: set volumeAttributes.size, such as 1Gi")
	}
	return a, a.SubPath.Check()
}

// ParseSize parses a Kubernetes quantity as a number of bytes.
func ParseSize(value string) (int64, error) {
	value = strings.TrimSpace(value)
	// An exponent of many digits would keep the quantity parser busy for minutes.
	_, exponent, _ := strings.Cut(strings.ToLower(value), "e")
	if len(value) <= 32 && len(exponent) <= 3 {
		quantity, err := resource.ParseQuantity(value)
		if err == nil && quantity.Sign() >= 0 && quantity.CmpInt64(MaxSize) <= 0 {
			return quantity.Value(), nil
		}
	}
	return 0, errors.New("use a size from 0 to 64Pi, such as 512Mi or 10Gi")
}

package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Kind is a kind of object that can be examined.
type Kind string

// The kinds, as Kubernetes names them.
const (
	Pod           Kind = "Pod"
	Claim         Kind = "PersistentVolumeClaim"
	PV            Kind = "PersistentVolume"
	Node          Kind = "Node"
	StatefulSet   Kind = "StatefulSet"
	Snapshot      Kind = "VolumeSnapshot"
	GroupSnapshot Kind = "VolumeGroupSnapshot"

	// Store is a backup store, whose Secret is in localpath's namespace.
	Store Kind = "Store"
	// ClaimOrPod is what a name without a kind means.
	ClaimOrPod Kind = "ClaimOrPod"
	// Everything is a whole namespace, or with no namespace the whole cluster.
	Everything Kind = ""
)

// spellings holds kubectl's names for each kind. The first is the one that findings use.
var spellings = map[Kind][]string{
	Pod:           {"pod", "pods", "po"},
	Claim:         {"claim", "claims", "pvc", "pvcs", "persistentvolumeclaim", "persistentvolumeclaims"},
	PV:            {"pv", "pvs", "persistentvolume", "persistentvolumes"},
	Node:          {"node", "nodes", "no"},
	StatefulSet:   {"statefulset", "statefulsets", "sts"},
	Snapshot:      {"volumesnapshot", "volumesnapshots", "vs", "snapshot", "snapshots"},
	GroupSnapshot: {"volumegroupsnapshot", "volumegroupsnapshots", "vgs"},
	Store:         {"store", "stores"},
}

var groups = map[Kind]string{StatefulSet: appsv1.GroupName, Snapshot: snapshotv1.GroupName, GroupSnapshot: groupv1.GroupName}

const kindsHint = "use pod, pvc, pv, node, statefulset, volumesnapshot or store"

// KindNamed returns the kind that a word such as "pvc" or "statefulset.apps" means. For any other it is Everything.
func KindNamed(word string) Kind {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	group = strings.TrimPrefix(group, "v1.")
	for kind, names := range spellings {
		if slices.Contains(names, name) && (group == "" || group == groups[kind]) {
			return kind
		}
	}
	return Everything
}

func (k Kind) word() string {
	if k == ClaimOrPod {
		return "claim or pod"
	}
	return spellings[k][0]
}

// IsNamespaced reports whether the objects of a kind lie in a namespace.
func (k Kind) IsNamespaced() bool { return k != PV && k != Node && k != Store }

// Target is what to examine.
type Target struct {
	Kind            Kind
	Namespace, Name string
}

func targetOf(kind Kind, namespace, name string) Target {
	if !kind.IsNamespaced() {
		namespace = ""
	}
	return Target{Kind: kind, Namespace: namespace, Name: name}
}

// String is the target as a finding's subject, which ParseTarget reads back.
func (t Target) String() string {
	switch t.Kind {
	case Everything:
		return "cluster"
	case ClaimOrPod:
		return t.path()
	}
	return t.Kind.word() + "/" + t.path()
}

func (t Target) path() string { return strings.TrimPrefix(t.Namespace+"/"+t.Name, "/") }

// ParseTarget returns what a command's arguments can mean, the likeliest first. Given is the value of -n, and usual the
// namespace that kubectl would use. There are two readings of pod/NAME, since a namespace may be called "pod".
func ParseTarget(args []string, given, usual string) ([]Target, error) {
	if len(args) == 0 {
		return []Target{{Namespace: given}}, nil
	}

	text := strings.Join(args, "/")
	parts := strings.Split(text, "/")
	kind := KindNamed(parts[0])
	mustHaveKind := len(args) > 1 || len(parts) == 3
	switch {
	case slices.Contains(parts, "") || len(parts) > 3 || (len(parts) == 3 && !kind.IsNamespaced()):
		return nil, fmt.Errorf("cannot read %q: give NAME, NAMESPACE/NAME or KIND/NAME", text)
	case mustHaveKind && kind == Everything:
		return nil, fmt.Errorf("%q is no kind that doctor knows: %s", parts[0], kindsHint)
	case len(parts) == 1:
		return []Target{targetOf(ClaimOrPod, usual, text)}, nil
	case len(parts) == 3:
		return []Target{targetOf(kind, parts[1], parts[2])}, nil
	}

	typed := targetOf(kind, usual, parts[1])
	inNamespace := targetOf(ClaimOrPod, parts[0], parts[1])
	switch {
	case mustHaveKind:
		return []Target{typed}, nil
	case kind == Everything:
		return []Target{inNamespace}, nil
	case given != "":
		return []Target{typed, inNamespace}, nil
	}
	return []Target{inNamespace, typed}, nil
}

// Resolve returns the first reading that names something.
func Resolve(ctx context.Context, reader client.Reader, readings []Target) (Target, error) {
	meant := readings[0]
	for _, target := range readings {
		if target.Kind != ClaimOrPod {
			meant = target
		}
	}

	for _, target := range readings {
		found, err := exists(ctx, reader, target)
		// A user who means pod/NAME need have no rights in a namespace called "pod".
		if target != meant && apierrors.IsForbidden(err) {
			continue
		}
		if found || err != nil {
			return target, err
		}
	}

	switch meant.Kind {
	case Everything:
		return meant, fmt.Errorf("there is no namespace %s: see kubectl get namespaces", meant.Namespace)
	case ClaimOrPod:
		return meant, fmt.Errorf("there is no claim or pod %s: give its namespace with -n; for KIND/NAME, %s",
			meant.path(), kindsHint)
	case Node:
		return meant, fmt.Errorf("there is no node %s: see kubectl get nodes", meant.Name)
	case PV:
		return meant, fmt.Errorf("there is no %s %s: see kubectl get %[1]s", meant.Kind.word(), meant.Name)
	}
	return meant, fmt.Errorf("there is no %s %s: give its namespace with -n", meant.Kind.word(), meant.path())
}

func exists(ctx context.Context, reader client.Reader, target Target) (bool, error) {
	if target.Kind == Everything {
		return namespaceMayExist(ctx, reader, target.Namespace), nil
	}

	if target.Kind == Store {
		return true, nil // That its Secret is missing is a finding.
	}
	candidates := map[Kind][]client.Object{
		Pod:           {&corev1.Pod{}},
		Claim:         {&corev1.PersistentVolumeClaim{}},
		ClaimOrPod:    {&corev1.PersistentVolumeClaim{}, &corev1.Pod{}},
		PV:            {&corev1.PersistentVolume{}},
		Node:          {&corev1.Node{}},
		StatefulSet:   {&appsv1.StatefulSet{}},
		Snapshot:      {&snapshotv1.VolumeSnapshot{}},
		GroupSnapshot: {&groupv1.VolumeGroupSnapshot{}},
	}
	for _, object := range candidates[target.Kind] {
		err := reader.Get(ctx, client.ObjectKey{Namespace: target.Namespace, Name: target.Name}, object)
		if !apierrors.IsNotFound(err) {
			return err == nil, err
		}
	}

	if target.Kind != Node {
		return false, nil
	}

	// A node that is gone is worth asking about.
	var nodes api.LocalPathNodeList
	err := reader.List(ctx, &nodes)
	found := slices.ContainsFunc(nodes.Items, func(node api.LocalPathNode) bool { return isNamed(&node, target.Name) })
	return found, client.IgnoreNotFound(err)
}

// namespaceMayExist catches a misspelt namespace, in which nothing would ever be wrong.
func namespaceMayExist(ctx context.Context, reader client.Reader, name string) bool {
	return name == "" || !apierrors.IsNotFound(reader.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{}))
}

func isNamed(node *api.LocalPathNode, name string) bool {
	return node.Name == name || node.Spec.NodeName == name
}

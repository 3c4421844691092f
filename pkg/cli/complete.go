package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/doctor"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(flag, complete))
}

// completing offers the names of objects of a kind.
func (c *connection) completing(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return offer(prefix, c.namesOf(cmd, kind))
	}
}

// completingTargets offers claims and pods, or after KIND/ the objects of that kind.
func (c *connection) completingTargets(
	cmd *cobra.Command, args []string, prefix string,
) ([]string, cobra.ShellCompDirective) {
	word, _, qualified := strings.Cut(prefix, "/")
	switch {
	case len(args) == 1:
		return offer(prefix, c.namesOf(cmd, string(doctor.KindNamed(args[0]))))
	case len(args) > 1:
		return offer(prefix, nil)
	case !qualified:
		return offer(prefix, slices.Concat(c.namesOf(cmd, string(doctor.Claim)), c.namesOf(cmd, string(doctor.Pod))))
	}

	names := c.namesOf(cmd, string(doctor.KindNamed(word)))
	for i, name := range names {
		names[i] = word + "/" + name
	}
	return offer(prefix, names)
}

// completingPools offers the names of pools, and of the nodes that have them.
func (c *connection) completingPools(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var nodes api.LocalPathNodeList
	if c.connect(cmd) != nil || c.List(cmd.Context(), &nodes) != nil {
		return offer(prefix, nil)
	}

	var names []string
	for _, node := range nodes.Items {
		for _, pool := range node.Status.Pools {
			names = append(names, pool.Name, node.Spec.NodeName)
		}
	}
	return offer(prefix, names)
}

// namesOf returns nothing on any error, since a shell has no place to show one.
func (c *connection) namesOf(cmd *cobra.Command, kind string) []string {
	list := &metav1.PartialObjectMetadataList{}
	for known := range kube.Scheme().AllKnownTypes() {
		if kind != "" && known.Kind == kind+"List" {
			list.SetGroupVersionKind(known)
		}
	}
	if list.Kind == "" || c.connect(cmd) != nil {
		return nil
	}

	if c.List(cmd.Context(), list, client.InNamespace(c.usualNamespace)) != nil {
		return nil
	}

	names := make([]string, len(list.Items))
	for i, item := range list.Items {
		names[i] = item.Name
	}
	return names
}

func offer(prefix string, names []string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

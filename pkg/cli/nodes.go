package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// nodeNamed turns a name that a table has shortened into the whole one. It leaves any other text to the command,
// which knows best what is wrong with it.
func (c *connection) nodeNamed(ctx context.Context, text string) (string, error) {
	var nodes api.LocalPathNodeList
	if text == "" || c.List(ctx, &nodes) != nil {
		return text, nil //nolint:nilerr // The command meets the same error.
	}
	return wholeName(text, nodes.Items)
}

func wholeName(text string, nodes []api.LocalPathNode) (string, error) {
	names := sets.New[string]()
	for _, node := range nodes {
		if text == node.Name || text == node.Spec.NodeName {
			return text, nil
		}
		if table.MayShow(text, node.Spec.NodeName) {
			names.Insert(node.Spec.NodeName)
		}
	}

	switch whole := sets.List(names); len(whole) {
	case 0:
		return text, nil
	case 1:
		return whole[0], nil
	default:
		return "", fmt.Errorf("%q may be any of the nodes %s: give the whole name", text, strings.Join(whole, ", "))
	}
}

// takingNodes has a command see the whole name of the node in its first argument, if that has the prefix.
// With the prefix "", the argument may be NODE or node/NODE.
func (c *connection) takingNodes(cmd *cobra.Command, prefix string) {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, isQualified := strings.CutPrefix(args[0], "node/")
		if !isQualified && prefix != "" {
			return run(cmd, args)
		}
		name, err := c.nodeNamed(cmd.Context(), text)
		if err != nil {
			return err
		}
		return run(cmd, append([]string{prefix + name}, args[1:]...))
	}
}

// destinationNamed is nodeNamed for a move, which names a Node, and so takes an id for the Node that has it.
func (c *connection) destinationNamed(ctx context.Context, text string) (string, error) {
	if node, _ := kube.Find[api.LocalPathNode](ctx, c, "", text); node != nil && node.Spec.NodeName != "" && node.Spec.GoneSince == nil {
		return node.Spec.NodeName, nil
	}
	return c.nodeNamed(ctx, strings.TrimPrefix(text, "node/"))
}

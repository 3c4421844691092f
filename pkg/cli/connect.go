package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// connection holds kubectl's flags, and what they lead to.
type connection struct {
	admin.Admin

	rules         *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	serverVersion string
	// usualNamespace is the one that kubectl would work in.
	usualNamespace string
}

// clusterCommand gives a command kubectl's flags, and connects before it runs.
func clusterCommand(cmd *cobra.Command) *connection {
	c := &connection{rules: clientcmd.NewDefaultClientConfigLoadingRules(), Admin: admin.Admin{Affinity: topology.Auto}}
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.rules.ExplicitPath, "kubeconfig", "", "Path to the kubeconfig file")
	flags.StringVar(&c.Namespace, "install-namespace", kube.Namespace, "The namespace that localpath is installed in")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	// The rest of kubectl's flags work too, but would bury the command's own in its help.
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace", "install-namespace"}, flag.Name)
	})
	completeFlag(cmd, "namespace", c.completing("Namespace"))
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return c.connect(cmd) }
	return c
}

// changing adds the flags of a command that changes things.
func (c *connection) changing(cmd *cobra.Command) *connection {
	return c.waiting(cmd, 10*time.Minute, "How long to wait for each step")
}

func (c *connection) waiting(cmd *cobra.Command, patience time.Duration, help string) *connection {
	cmd.Flags().BoolVar(&c.DryRun, "dry-run", false, "Say what would be done, and change nothing")
	cmd.Flags().DurationVar(&c.Patience, "timeout", patience, help)
	return c
}

// pinning adds the flags of a command that writes PVs.
func (c *connection) pinning(cmd *cobra.Command) *connection {
	cmd.Flags().Var(&c.Affinity, "hostname-affinity", "How a PV names a node whose hostname label differs from its name")
	return c.changing(cmd)
}

func (c *connection) connect(cmd *cobra.Command) error {
	ctrllog.SetLogger(logr.Discard())
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides)
	config, err := kubeconfig.ClientConfig()
	if err == nil {
		c.usualNamespace, _, err = kubeconfig.Namespace()
	}
	if err != nil {
		return fmt.Errorf("find the cluster (set KUBECONFIG, or give --kubeconfig): %w", err)
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return fmt.Errorf("reach the cluster: %w", err)
	}
	c.IsAffinityGiven = c.Affinity != topology.Auto
	c.serverVersion, c.Affinity = info.GitVersion, c.Affinity.Resolve(info.GitVersion)
	c.sayTo(cmd.OutOrStdout())
	c.Client, err = kube.NewClient(config)
	return err
}

func (c *connection) sayTo(out io.Writer) {
	c.Say = func(format string, args ...any) {
		line := table.Printable(fmt.Sprintf(format, args...))
		if c.DryRun {
			line += " (dry run)"
		}
		fmt.Fprintln(out, line)
	}
}

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/controller"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

func controllerCommand() *cobra.Command {
	var shared daemonFlags
	options := controller.Options{Affinity: topology.Auto, TenantJobs: tenantJobs}
	options.Drains.OnDrain = drain.Auto
	cmd := &cobra.Command{
		Use: "controller", Short: "Run the cluster's controller", Args: cobra.NoArgs,
		Example: "  localpath controller --hostname-affinity=split",
		RunE: func(cmd *cobra.Command, _ []string) error {
			go paceController(cmd.Context())
			shared.logger()
			config, err := shared.rest("controller")
			if err != nil {
				return err
			}
			options.Namespace = shared.namespace
			return shared.runWithProbes(cmd.Context(), func(ctx context.Context) error {
				return controller.Run(ctx, config, options, func() { shared.setReady(func() error { return nil }) })
			})
		},
	}
	shared.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "work only while holding the lease")
	flags.Var(&options.Affinity, "hostname-affinity", "how PVs name a node whose hostname label differs from its name; split also suits a second, older scheduler")
	flags.BoolVar(&options.GuardScaleDown, "guard-scale-down", true, "annotate nodes that hold volumes without nodeLoss: recreate, so that autoscalers keep them")
	flags.Var((*sizeFlag)(&options.TemplateRoom), "template-capacity", "room that cluster-autoscaler expects of a new node (default: that of the largest node)")
	flags.BoolVar(&options.RecreateLostClaims, "recreate-lost-claims", false, "carry out nodeLoss: recreate and restore, which delete pods and claims unasked")
	flags.StringVar(&options.RancherName, "rancher-provisioner", "", "also serve the classes of this provisioner, such as rancher.io/local-path")
	flags.StringVar(&options.SnapshotClass, "snapshot-class", volumesnapshot.DefaultClass, "name of the snapshot class, with atomic: required, to make once its CRD is installed; empty makes none")
	flags.Var(&options.Drains.OnDrain, "on-drain", "what becomes of the data of a drained node that has no label "+drain.Label)
	flags.IntVar(&options.Drains.WebhookPort, "webhook-port", 0, "where to serve the webhook for evictions; 0 serves none")
	flags.Var(&options.Schedules, "schedules", "LocalPathSchedules to keep in the cluster, as their specs by name")
	return cmd
}

// holdCommand is all that a guard pod runs.
func holdCommand() *cobra.Command {
	return &cobra.Command{Use: "hold", Hidden: true, Args: cobra.NoArgs, Run: func(cmd *cobra.Command, _ []string) { <-cmd.Context().Done() }}
}

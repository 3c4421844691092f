//go:build linux || windows

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/node/daemon"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lease"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const hostCgroups = "/sys/fs/cgroup"

type nodeFlags struct {
	daemonFlags

	node       daemon.Node
	standalone bool
	endpoint   string
	pools      []string
	configFile string
}

func nodeCommand() *cobra.Command {
	var f nodeFlags
	cmd := &cobra.Command{
		Use: "node", Short: "Serve this node's volumes over CSI", Args: cobra.NoArgs,
		Example: "  localpath node --standalone --endpoint unix:///run/csi.sock --node-name n1 --state-dir /var/lib/state --pool default=/mnt/data",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.standalone && !cmd.Flags().Changed("cgroup-root") {
				f.node.CgroupRoot = hostCgroups
			}
			if err := f.complete(); err != nil {
				return err
			}
			return f.runWithProbes(cmd.Context(), f.node.Run)
		},
	}

	f.addTo(cmd)
	cmd.PreRun = func(*cobra.Command, []string) { setGCPercent(nodeGCPercent) }
	flags := cmd.Flags()
	flags.StringVar(&f.node.Name, "node-name", "", "this node's name, from the downward API")
	flags.StringVar(&f.node.KubeletDir, "kubelet-dir", usualKubeletDir(), "kubelet's root directory, mounted at the same path")
	flags.StringVar(&f.endpoint, "endpoint", "", "CSI socket (default: unix://<kubelet dir>/plugins/csi.localpath.io/csi.sock)")
	flags.StringVar(&f.node.StateDir, "state-dir", "", "where the node's id is kept (default: <kubelet dir>/plugins/csi.localpath.io/state)")
	flags.BoolVar(&f.standalone, "standalone", false, "serve plain CSI, without Kubernetes")
	flags.StringArrayVar(&f.pools, "pool", nil, "a pool as NAME=PATH, in place of the ConfigMap's; may be repeated")
	flags.StringVar(&f.configFile, "config", "", "a file of pools, read once, in place of the ConfigMap")
	flags.StringArrayVar(&f.node.Roots.Paths, "pool-root", nil, "a host directory that is mounted here at the same path; pools must lie beneath one; may be repeated")
	flags.Var((*sizeFlag)(&f.node.InlineLimit), "inline-limit", "the most that inline volumes may hold together; 0 turns them off")
	flags.DurationVar(&f.node.FreezeLimit, "freeze-limit", 5*time.Second, "the longest that a volume's writers are paused for a copy, unless their probes allow less; 0 pauses none")
	flags.StringVar(&f.node.CgroupRoot, "cgroup-root", "", "where the host's cgroups are mounted, for pausing pods; a pod needs hostPID too (default with --standalone: "+hostCgroups+")")
	flags.BoolVar(&f.node.TrackWrites, "track-writes", true, "have copies read only what was written, where the kernel allows; otherwise they read each changed file whole")
	flags.Uint16Var(&f.node.Transfers.Port, "transfer-port", 0, "the port on which volumes' data comes from other nodes; 0 turns moves, and copies between nodes, off")
	flags.IPVar(&f.node.Transfers.IP, "transfer-ip", nil, "the address at which other nodes reach that port: in a pod, the downward API's status.podIP")
	flags.Var((*sizeFlag)(&f.node.Transfers.Rate), "transfer-rate", "the most that this node sends in a second, but for the last pass of a move; 0 is no limit")
	flags.StringVar(&f.node.Restic, "restic", "restic", "the program that writes and reads backups; without it the node makes none")
	cmd.MarkFlagsMutuallyExclusive("standalone", "transfer-port")
	cmd.MarkFlagsMutuallyExclusive("pool", "config")
	return cmd
}

func (f *nodeFlags) complete() (err error) {
	n := &f.node
	if n.Name == "" {
		return errors.New("--node-name is missing: in a pod, set it from the downward API's spec.nodeName")
	}

	own := filepath.Join(n.KubeletDir, "plugins", volume.DriverName)
	socket := strings.TrimPrefix(strings.TrimPrefix(f.endpoint, "unix:"), "//")
	n.Socket = cmp.Or(socket, filepath.Join(own, "csi.sock"))
	if strings.Contains(n.Socket, "://") {
		return fmt.Errorf("--endpoint %q is not a Unix socket: use unix://PATH", f.endpoint)
	}
	n.StateDir, err = filepath.Abs(cmp.Or(n.StateDir, filepath.Join(own, "state")))
	if err != nil {
		return err
	}

	n.Roots.Paths = append(n.Roots.Paths, config.RootsInEnvironment(os.Environ())...)
	for i, root := range n.Roots.Paths {
		n.Roots.Paths[i], err = config.CleanPath(root)
		if err != nil {
			return fmt.Errorf("--pool-root %q: %w", root, err)
		}
	}
	n.Pools, err = f.fixedPools()
	if err != nil {
		return err
	}

	n.Roots.Namespace = f.namespace
	n.Version = buildVersion()
	n.SetReady = f.setReady
	n.Log = f.logger()
	if !f.standalone {
		n.REST, err = f.rest("node")
	}
	return err
}

// fixedPools returns nil if the ConfigMap is to decide.
func (f *nodeFlags) fixedPools() ([]volume.PoolConfig, error) {
	if len(f.pools) > 0 || (f.configFile == "" && !f.standalone) {
		return config.ParsePoolFlags(f.pools)
	}
	var text []byte
	if f.configFile != "" {
		var err error
		text, err = os.ReadFile(f.configFile)
		if err != nil {
			return nil, err
		}
	}
	parsed, err := config.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.configFile, err)
	}
	return parsed.PoolsFor(f.node.Name, nil), nil
}

func usualKubeletDir() string {
	if runtime.GOOS == "windows" {
		return `C:\var\lib\kubelet`
	}
	return "/var/lib/kubelet"
}

func thawCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "thaw", Short: "On a node whose driver stays away, let the pods that it has left frozen go on", Args: cobra.NoArgs,
		Long: "Run it as root on the node itself. It needs no API server. A driver that starts again does the same by itself.",
	}
	kubeletDir := cmd.Flags().String("kubelet-dir", usualKubeletDir(), "kubelet's root directory")
	stateDir := cmd.Flags().String("state-dir", "", "the driver's state (default: <kubelet dir>/plugins/csi.localpath.io/state)")
	cgroupRoot := cmd.Flags().String("cgroup-root", hostCgroups, "where the host's cgroups are mounted")
	endsLeases := cmd.Flags().Bool("leases", false, "also let the pods of nodeLoss: failover volumes go on; make sure first that no standby has taken over")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		pauser := &pause.Pauser{CgroupRoot: *cgroupRoot, StateDir: cmp.Or(*stateDir, filepath.Join(*kubeletDir, "plugins", volume.DriverName, "state"))}
		if _, err := os.Stat(pauser.StateDir); err != nil {
			return fmt.Errorf("%w: run this as root on the node, and give --kubelet-dir if kubelet's is another", err)
		}
		ended, err := lease.Review(pauser, *endsLeases)
		if err != nil {
			return err
		}
		if len(ended) > 0 && !*endsLeases {
			fmt.Fprintf(cmd.OutOrStdout(), "Left as they are, since their standbys may have taken over (see --leases): %s\n", table.Printable(fmt.Sprint(ended)))
		}
		thawed, err := pauser.Thaw()
		if *endsLeases && len(ended) > 0 {
			thawed = append(thawed, fmt.Sprint("the pods of ", ended))
		}
		for _, what := range thawed {
			fmt.Fprintln(cmd.OutOrStdout(), "Thawed", table.Printable(what))
		}
		if len(thawed)+len(ended) == 0 && err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), "The driver has left nothing frozen.")
		}
		return err
	}
	return cmd
}

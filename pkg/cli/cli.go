// Package cli holds the commands and their flags.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// version is set by the Makefile.
var version string

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "localpath", Short: "Kubernetes volumes on a node's own disks", Version: buildVersion(),
		SilenceUsage: true, SilenceErrors: true,
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl localpath"}
	}
	root.AddCommand(nodeCommand(), controllerCommand(), lsCommand(), dfCommand(), doctorCommand(),
		adoptCommand(), repinCommand(), ejectCommand(), importCommand(), undeleteCommand(), releaseCommand(), acceptDiskCommand(),
		forgetPoolCommand(), snapshotCommand(), rollbackCommand(), moveCommand(), evacuateCommand(), failoverCommand(),
		backupCommand(), backupsCommand(), restoreCommand(), purgeCommand(), thawCommand(), setCommand(), cloneCommand(), standbyCommand(), holdCommand())

	root.SetFlagErrorFunc(withUsage)
	explainArguments(root)
	return root
}

// withUsage adds how a command is written to a mistake in its flags or arguments.
func withUsage(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s; see %s --help", err, cmd.UseLine(), cmd.CommandPath())
}

func explainArguments(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := check(cmd, args); err != nil {
					return withUsage(cmd, err)
				}
				return nil
			}
		}
		explainArguments(cmd)
	}
}

// Main runs the command that the process was started with, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	err := rootCommand().ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFindings):
		return 1
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted: to finish, run the same command again")
	}

	for line := range strings.SplitSeq("Error: "+err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, table.Printable(strings.ReplaceAll(line, "\t", "  ")))
	}
	return 1
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return version
}

// daemonFlags are those that the node and the controller share.
type daemonFlags struct {
	kubeconfig, namespace, httpAddress string
	verbosity                          int

	ready atomic.Pointer[func() error]
}

func (f *daemonFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, else the pod's service account)")
	cmd.Flags().StringVar(&f.namespace, "namespace", kube.Namespace, "namespace that localpath is installed in")
	cmd.Flags().StringVar(&f.httpAddress, "http-address", "", "address for /metrics, /healthz and /readyz, such as :9808 (default: none)")
	cmd.Flags().IntVarP(&f.verbosity, "v", "v", 0, "log level")
}

// logger also takes in the libraries' logs. It quotes what users wrote, so no text of theirs can forge a line.
func (f *daemonFlags) logger() *slog.Logger {
	handler := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-f.verbosity)})
	klog.SetLoggerWithOptions(logr.FromSlogHandler(handler), klog.ContextualLogger(true))
	ctrllog.SetLogger(logr.FromSlogHandler(handler))
	return slog.New(handler)
}

func (f *daemonFlags) rest(component string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("find the API server (outside a pod, give --kubeconfig): %w", err)
	}
	// The server's priority and fairness does the limiting.
	config.QPS, config.UserAgent = -1, "localpath-"+component+"/"+buildVersion()
	return config, nil
}

// sizeFlag is a number of bytes, written as a Kubernetes quantity.
type sizeFlag int64

func (s *sizeFlag) Set(text string) error {
	bytes, err := volume.ParseSize(text)
	*s = sizeFlag(bytes)
	return err
}

func (s *sizeFlag) String() string { return volume.FormatSize(int64(*s)) }
func (*sizeFlag) Type() string     { return "size" }

//go:build !linux && !windows

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func nodeCommand() *cobra.Command {
	return &cobra.Command{Use: "node", Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return errors.New("a node runs only on Linux or Windows")
	}}
}

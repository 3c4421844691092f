//go:build !linux && !windows

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func nodeCommand() *cobra.Command { return onlyOnNodes("node") }

func thawCommand() *cobra.Command { return onlyOnNodes("thaw") }

func onlyOnNodes(name string) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return errors.New("this runs only on a Linux or Windows node")
	}}
}

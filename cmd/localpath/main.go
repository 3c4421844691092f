// Command localpath is the CSI driver, its controller and its command line.
package main

import (
	"os"

	"github.com/localpath-csi/localpath/pkg/cli"
)

func main() { os.Exit(cli.Main()) }

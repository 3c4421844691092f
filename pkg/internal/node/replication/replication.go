// Package replication is a node's end of its LocalPathReplicas. It owns the node's one port for data, and lets through
// only the peer that such an object names. What is copied, fenced or promoted is the work of storage/replica.
package replication

import (
	"log/slog"
	"net"

	"k8s.io/client-go/rest"

	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
)

// Settings are the node's flags.
type Settings struct {
	// Port is 0 if transfers are off.
	Port uint16
	IP   net.IP
	// Rate is in bytes a second, for all that the node sends. 0 is no limit.
	Rate int64
}

// Options are what a port needs to run.
type Options struct {
	REST             *rest.Config
	NodeID, NodeName string
	Store            *store.Store
	// Serving returns why this node may not serve its id, or nil.
	Serving func() error
	Log     *slog.Logger
}

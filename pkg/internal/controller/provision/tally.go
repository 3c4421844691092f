package provision

import (
	"maps"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A node's report of room may trail its answers by a second or so. A choice that it has not shown after this long came to nothing.
const tallyTime = 10 * time.Second

// tally holds, by node id, what each node will have promised once its reports show our latest choices of it.
type tally map[string]expectation

type expectation struct {
	promised int64
	until    time.Time
}

func promisedBy(host topology.Host) (bytes int64) {
	for _, pool := range host.Disks.Status.Pools {
		bytes += pool.Promised
	}
	return bytes
}

// unreported is the room that we have chosen on a host, and that its report does not show yet.
func (t tally) unreported(host topology.Host) int64 {
	if expected := t[host.ID()]; time.Now().Before(expected.until) {
		return max(expected.promised-promisedBy(host), 0)
	}
	return 0
}

func (t tally) add(host topology.Host, size int64) {
	maps.DeleteFunc(t, func(_ string, e expectation) bool { return time.Now().After(e.until) })
	t[host.ID()] = expectation{promised: promisedBy(host) + t.unreported(host) + size, until: time.Now().Add(tallyTime)}
}

package replication

import (
	"testing"

	"github.com/stretchr/testify/assert"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestTheDiskOutranksAnOrder(t *testing.T) {
	spec := func(role api.Role, epoch int64, changes ...func(*api.ReplicaSpec)) api.ReplicaSpec {
		spec := api.ReplicaSpec{Replica: api.Replica{Role: role, Epoch: epoch}}
		for _, change := range changes {
			change(&spec)
		}
		return spec
	}
	held := func(spec *api.ReplicaSpec) { spec.Held = true }
	paired := func(spec *api.ReplicaSpec) { spec.Peer = &api.Peer{} }
	discarded := func(spec *api.ReplicaSpec) { spec.Discard = true }
	const serving, following, fenced, onDisk = api.RoleServing, api.RoleFollowing, api.RoleFenced, 3

	for name, c := range map[string]struct {
		spec api.ReplicaSpec
		disk api.Role
		want Work
	}{
		"a promotion":                     {spec(serving, 4), following, Work{Action: Promote}},
		"one from before the fence":       {spec(serving, 3), fenced, Work{}},
		"a hand-over":                     {spec(fenced, 3, held, paired), serving, Work{Action: HandOver, Holds: true, Sends: true}},
		"a fence with no follower":        {spec(fenced, 3, held), serving, Work{Action: Supersede, Holds: true}},
		"one from before a promotion":     {spec(fenced, 2, held), serving, Work{}},
		"a role that is no order":         {spec(fenced, 3), serving, Work{}},
		"a discard":                       {spec(fenced, 3, discarded), fenced, Work{Action: Discard}},
		"one of a later fenced copy":      {spec(fenced, 2, discarded), fenced, Work{}},
		"one of the copy that serves":     {spec(fenced, 3, discarded), serving, Work{IsGone: true}},
		"a follower":                      {spec(following, 3, paired), following, Work{Receives: true}},
		"a fenced copy takes no data":     {spec(following, 3, paired), fenced, Work{}},
		"a hold needs no disk to be read": {spec(serving, 3, held, paired), "", Work{Holds: true}},
	} {
		assert.Equal(t, c.want, Decide(c.spec, c.disk, onDisk), name)
	}
}

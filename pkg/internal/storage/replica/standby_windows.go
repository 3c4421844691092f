package replica

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

type standbys struct{}

func newStandbys() standbys { return standbys{} }

var errNoStandbys = volume.Errorf(volume.ErrUnsupported, "a Windows node holds no standby: mount its disk on a Linux node")

func (*Manager) stateOfStandby(pool.Item) (ReplicaState, error) { return ReplicaState{}, errNoStandbys }

func (*Manager) finishStandby(context.Context, *pool.Item) error { return errNoStandbys }

package backup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func pvOf(handle string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: volume.DriverName, VolumeHandle: handle}
	return pv
}

func TestLostVolumesComeBackFromOneInstantOrNotAtAll(t *testing.T) {
	held := func(handle, snapshot, group string) Held {
		return Held{Backup: api.Backup{BackupRequest: api.BackupRequest{Store: "s"}, Volume: handle, Snapshot: snapshot, Group: group}}
	}
	alone, halfGroup, data, wal := held("data", "1", ""), held("wal", "2", "half"), held("data", "3", "whole"), held("wal", "4", "whole")
	newestFirst := []Held{alone, halfGroup, data, wal}
	both := []*corev1.PersistentVolume{pvOf("data"), pvOf("wal")}

	assert.Equal(t, []Held{data, wal}, NewestOfAll(newestFirst, both))
	assert.Equal(t, []Held{alone}, NewestOfAll(newestFirst, both[:1]))
	assert.Nil(t, NewestOfAll(newestFirst[:3], both))
	assert.Nil(t, NewestOfAll(newestFirst, []*corev1.PersistentVolume{pvOf("namesake")}))

	restored := pvOf("restored")
	NoteOrigin(restored, &data.Backup)
	assert.Equal(t, []Held{data}, NewestOfAll(newestFirst, []*corev1.PersistentVolume{restored}))
}

func TestABackupKeepsNoAnnotationOfOneBinding(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{}
	claim.Annotations = map[string]string{
		"volume.kubernetes.io/selected-node": "n1", "pv.kubernetes.io/bind-completed": "yes", "localpath.io/atomic": "false",
		"localpath.io/sub-path": "inner", "example.test/owner": "shop",
	}
	assert.Equal(t, map[string]string{"localpath.io/sub-path": "inner", "example.test/owner": "shop"}, ClaimOf(claim).Annotations)
}

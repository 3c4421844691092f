package migrate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

func migrationOf(objects ...client.Object) Migration {
	return Migration{Admin: admin.Admin{Client: fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(objects...).Build()}}
}

func TestASwitchAdoptsOnlyPlainDirectories(t *testing.T) {
	plain := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "plain"}}
	plain.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/opt/local-path-provisioner/plain"}
	foreign := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}}
	foreign.Spec.NFS = &corev1.NFSVolumeSource{Path: "/export"}
	m := migrationOf(plain, foreign)

	for name, want := range map[string]api.Operation{"plain": api.OperationAdopt, "foreign": "", "deleted": ""} {
		operation, err := m.operationFor(t.Context(), name, &storagev1.StorageClass{})
		require.NoError(t, err)
		assert.Equal(t, want, operation, name)
	}
}

func TestASwitchIsRefusedIfRanchersPathLiesInAPool(t *testing.T) {
	config, err := rancher.ParseConfigMap(&corev1.ConfigMap{Data: map[string]string{
		"config.json": `{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/mnt/disk/rancher"]}]}`,
	}})
	require.NoError(t, err)
	check := func(poolPath string, goneSince *metav1.Time) error {
		disks := &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Spec: api.NodeSpec{NodeName: "n1"}}
		disks.Spec.GoneSince, disks.Status.Pools = goneSince, []api.Pool{{Name: "default", Path: poolPath}}
		return migrationOf(disks).checkPools(t.Context(), &plan{config: config})
	}

	require.NoError(t, check("/var/lib/localpath", nil))
	require.ErrorContains(t, check("/mnt/disk", nil), "node n1")
	require.NoError(t, check("/mnt/disk", new(metav1.Now())), "a node that is gone holds nothing up")
}

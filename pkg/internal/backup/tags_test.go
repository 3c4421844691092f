package backup

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
)

// These are the tags of format 1. Every later release must read them, so never edit them.
const formatOne = `bytes=7 claim=data-db-0 class=localpath files=2 format=1 fstype=ext4 group=g growing=true journal=4 kind=image members=2 ` +
	`metadata=%7B%22accessModes%22:%5B%22ReadWriteOnce%22%5D%2C%22labels%22:%7B%22app%22:%22db%22%7D%7D name=nightly namespace=shop ` +
	`size=1024 snapshot=snapshot-1 taken=2026-01-02T03:04:05.000006Z torn=in%20use used=9 volume=pvc-1`

func sampleBackup() api.Backup {
	b := api.Backup{
		Volume: "pvc-1", Snapshot: "snapshot-1", Group: "g", Members: 2, Torn: "in use",
		Taken: metav1.NewMicroTime(time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)),
		Form:  "image", Size: 1024, FSType: "ext4", Journal: 4, Growing: true, Used: 9, Files: 2, Bytes: 7,
	}
	b.Name = "nightly"
	b.Claim = api.BackupClaim{
		Namespace: "shop", Name: "data-db-0", Class: "localpath",
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Labels: map[string]string{"app": "db"},
	}
	return b
}

func TestTheTagsOfFormatOneAreRead(t *testing.T) {
	b, err := FromTags(restic.Snapshot{Tags: append(strings.Fields(formatOne), "mine", "later=field")})
	require.NoError(t, err)
	assert.Equal(t, sampleBackup(), *b)
}

// These are the tags of format 3. Every later release must read them, so never edit them.
var formatThree = []string{
	"format=3", "namespace=shop", "claim=data-db-0", "name=nightly", "volume=pvc-1", "snapshot=snapshot-1",
	`localpath={"store":""%2C"name":"nightly"%2C"claim":{"namespace":"shop"%2C"name":"data-db-0"%2C"class":"localpath"%2C` +
		`"accessModes":["ReadWriteOnce"]%2C"labels":{"app":"db"}}%2C"volume":"pvc-1"%2C"snapshot":"snapshot-1"%2C"group":"g"%2C` +
		`"members":2%2C"id":""%2C"location":""%2C"taken":"2026-01-02T03:04:05.000006Z"%2C"torn":"in use"%2C"form":"image"%2C` +
		`"size":1024%2C"fsType":"ext4"%2C"journal":4%2C"growing":true%2C"used":9%2C"files":2%2C"bytes":7}`,
}

func TestTheTagsOfFormatThreeAreWrittenAndRead(t *testing.T) {
	assert.Equal(t, formatThree, Tags(sampleBackup()))

	b, err := FromTags(restic.Snapshot{Tags: formatThree})
	require.NoError(t, err)
	b.Taken.Time = b.Taken.UTC()
	assert.Equal(t, sampleBackup(), *b)
}

func TestTheTagsThatFormatTwoAddsAreRead(t *testing.T) {
	b, err := FromTags(restic.Snapshot{Tags: []string{
		"claim=a", "extras=5", "format=2", "metadata=%7B%22source%22:%7B%22name%22:%22s%22%7D%7D", "origin=pvc-0", "request=6",
	}})
	require.NoError(t, err)

	want := api.Backup{Extras: 5}
	want.Origin = "pvc-0"
	want.Claim = api.BackupClaim{Name: "a", Request: 6, Source: &corev1.TypedLocalObjectReference{Name: "s"}}
	assert.Equal(t, want, *b)
}

func TestAnyTextSurvivesInATag(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 0)), []rune(",=%+ \n\"\\/aé😀")
	for range 200 {
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteRune(letters[random.IntN(len(letters))])
		}
		b := sampleBackup()
		b.Torn, b.Claim.Annotations = text.String(), map[string]string{"note": text.String()}

		// Restic splits its tags at commas.
		read, err := FromTags(restic.Snapshot{Tags: strings.Split(strings.Join(Tags(b), ","), ",")})
		require.NoError(t, err)
		read.Taken.Time = read.Taken.UTC()
		require.Equal(t, b, *read)
	}
}

func TestAStrangersSnapshotIsPassedOverAndALaterFormatRefused(t *testing.T) {
	b, err := FromTags(restic.Snapshot{Tags: []string{"daily", "name=mine"}})
	require.NoError(t, err)
	assert.Nil(t, b)

	_, err = FromTags(restic.Snapshot{Tags: []string{"format=4"}})
	require.ErrorContains(t, err, "upgrade localpath")
}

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
		require.Equal(t, b, *read)
	}
}

func TestAStrangersSnapshotIsPassedOverAndALaterFormatRefused(t *testing.T) {
	b, err := FromTags(restic.Snapshot{Tags: []string{"daily", "name=mine"}})
	require.NoError(t, err)
	assert.Nil(t, b)

	_, err = FromTags(restic.Snapshot{Tags: []string{"format=3"}})
	require.ErrorContains(t, err, "upgrade localpath")
}

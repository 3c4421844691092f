package restic

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func failureOf(reads bool, item, message string) error {
	c := &complaints{redact: Access{}.redact}
	text, _ := json.Marshal(map[string]any{"message_type": "error", "item": item, "error": map[string]string{"message": message}}) //nolint:errchkjson // It holds only strings.
	c.hear(string(text), time.Now())
	return c.explainExit(1, reads)
}

func TestOnlyDamageIsCalledDamage(t *testing.T) {
	deep := "/data/" + strings.Repeat("long/", 900)
	for _, c := range []struct {
		item, message string
		outlook       volume.Outlook
	}{
		{"/data/f", "decrypting blob <data/1234> from 5678 failed: ciphertext verification failed", volume.Damage},
		{"/data/f", "StreamPack: ReadFull(<data/1234>): open /mnt/s/data/12/1234: no such file or directory", volume.Damage},
		{"/data/f", "ReadFull(<data/1234>): dial tcp 127.0.0.1:1: connect: connection refused", volume.MayPass},
		{"/data/f", "xattr.LRemove /x/data/f security.selinux: permission denied", volume.Final},
		{"/data/no matching ID found", "lchown /x/data/no matching ID found: operation not permitted", volume.Final},
		{"/data/quota forbidden", "lchown /x/data/quota forbidden: operation not permitted", volume.Final},
		{deep, "mkdir /x" + deep + ": file name too long", volume.Final},
	} {
		err := failureOf(true, c.item, c.message)
		require.Equal(t, c.outlook, volume.OutlookOf(err), err)
		require.Equal(t, c.outlook == volume.Damage, strings.Contains(err.Error(), "DAMAGED"), err)
		require.ErrorContains(t, err, c.message[strings.LastIndex(c.message, ":"):])
	}
}

func TestACauseIsNotCutOffAfterItsHeading(t *testing.T) {
	c := &complaints{redact: Access{}.redact}
	c.hear(`{"message_type":"error","message":"error for tree 9a5154d6:\n"}`, time.Now())
	c.hear(`{"message_type":"error","message":"  id 9a5154d6 not found in repository\n"}`, time.Now())
	err := c.explainExit(1, true)
	require.Equal(t, volume.Damage, volume.OutlookOf(err))
	require.ErrorContains(t, err, "tree 9a5154d6: id 9a5154d6 not found")
}

// The script stands in for a restic whose packs a prune moves: dumps fail while the index changes, and then pass or not.
func TestAPruneDuringACheckIsNoDamage(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("Restic is run under a hostname of its own, which takes root.")
	}
	const script = `#!/bin/sh
cd "${0%/*}"
case $3 in
list) echo "index$(wc -l <dumps)" | sed 's/[3-9]$/2/' ;;
dump) echo >>dumps
	[ "$(wc -l <dumps)" -gt 2 ] && [ ! -e damaged ] && exit 0
	echo 'Fatal: ReadFull(<data/12>): open data/12: no such file or directory' >&2; exit 1 ;;
esac`
	for _, isDamaged := range []bool{false, true} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(dir+"/restic", []byte(script), 0o700))
		if isDamaged {
			require.NoError(t, os.WriteFile(dir+"/damaged", nil, 0o600))
		}
		reader := Reader{Repository: Repository{Program: Program{Path: dir + "/restic", Host: "node"}}}
		reader.Environment = []string{"PATH=" + os.Getenv("PATH")}

		err := reader.ReadBack(t.Context())
		if isDamaged {
			require.ErrorIs(t, err, volume.ErrBadBackup)
		} else {
			require.NoError(t, err)
		}
	}
}

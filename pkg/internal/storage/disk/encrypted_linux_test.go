package disk

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestADeviceIsEncryptedOnlyIfAllOfItIs(t *testing.T) {
	const luks, lvm = "CRYPT-LUKS2-0123-data\n", "LVM-0123\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  bool
	}{
		"a bare disk":           {map[string]string{"size": "1"}, false},
		"LUKS":                  {map[string]string{"dm/uuid": luks, "slaves/sda/size": "1"}, true},
		"plain dm-crypt":        {map[string]string{"dm/uuid": "CRYPT-PLAIN-data\n"}, true},
		"integrity alone":       {map[string]string{"dm/uuid": "CRYPT-INTEGRITY-data\n", "slaves/sda/size": "1"}, false},
		"LVM on LUKS":           {map[string]string{"dm/uuid": lvm, "slaves/dm-0/dm/uuid": luks}, true},
		"LVM on RAID on LUKS":   {map[string]string{"dm/uuid": lvm, "slaves/md0/slaves/dm-0/dm/uuid": luks, "slaves/md0/slaves/dm-1/dm/uuid": luks}, true},
		"LVM partly on no LUKS": {map[string]string{"dm/uuid": lvm, "slaves/dm-0/dm/uuid": luks, "slaves/sdb/size": "1"}, false},
		"no device":             {nil, false},
	} {
		sysfs := fstest.MapFS{}
		for file, text := range c.files {
			sysfs["device/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, isDeviceEncrypted(sysfs, "device"), name)
	}
}

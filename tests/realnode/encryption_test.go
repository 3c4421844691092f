package realnode_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAPoolOnLUKSIsShownAsEncryptedAndWaitsUntilItIsUnlocked(t *testing.T) {
	const secret = "a-text-that-must-not-reach-the-disk"
	s := newSpace(t)
	device := s.Shell(t, "n2", "truncate -s 300M /var/secure.img; head -c 64 /dev/urandom >/var/secure.key; losetup --find --show /var/secure.img")
	// The guest has no udev, and is too slow for the usual derivation of a key.
	onNode := strings.NewReplacer("/dev/sdb", device, "/etc/keys/secure", "/var/secure.key", "luksFormat", "luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000")
	const withoutUdev = "export DM_DISABLE_UDEV=1\n"
	s.Shell(t, "n2", withoutUdev+onNode.Replace(h.Documented(t, "docs/pools.md", "cryptsetup luksFormat")))

	s.Kubectl(t, "-n", h.System, "create", "configmap", "localpath-config", "--from-literal",
		"config.yaml=nodes: [{name: "+guest+", pools: {default: {path: /var/lib/localpath, requireMount: false}, secure: {path: /mnt/secure}}}]")
	awaitPool := func(pattern string) {
		t.Helper()
		h.Eventually(t, func(c *assert.CollectT) {
			output, err := s.CLI("df", "-o", "wide")
			require.NoError(c, err)
			assert.Regexp(c, `(?m)^n2\S* +`+pattern, output)
		})
	}
	awaitPool(`secure .* Online .* tracker +true `)
	awaitPool(`default .* Online .* tracker +false `)

	s.Claim("data", s.Class(map[string]string{"pool": "secure"}), "16Mi")
	s.Pod("writer", h.Using("data"))
	writer := s.Running("writer")
	s.In("writer", "echo "+secret+" >/data/file; sync")
	require.Equal(t, "0", s.Shell(t, "n2", "grep -ac "+secret+" /var/secure.img || true"))
	require.Equal(t, "1", s.Shell(t, "n2", "grep -ac "+secret+" /dev/mapper/secure"))
	s.Remove(writer)

	t.Log("While the disk is locked, no pod gets an empty directory.")
	h.Eventually(t, func(c *assert.CollectT) {
		s.Shell(c, "n2", withoutUdev+"! mountpoint -q /mnt/secure || umount /mnt/secure; cryptsetup close secure")
	})
	awaitPool(`secure .* Offline `)
	s.Pod("reader", h.Using("data"))
	s.Event("reader", "offline")
	s.Shell(t, "n2", withoutUdev+"cryptsetup open --key-file /var/secure.key "+device+" secure; mount /dev/mapper/secure /mnt/secure")
	s.Running("reader")
	require.Equal(t, secret, s.In("reader", "cat /data/file"))
}

package backups_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const (
	oddFiles = `cd "$0"; mkdir -p odd/deep lost+found; cd odd; echo text >file; ln file deep/link; ln -s /etc/passwd symlink; mkfifo fifo
truncate -s 20M sparse; echo end >>sparse; : >"$(printf 'not\377utf8')"; chown 12:34 file ..; chmod 4750 file; chmod 2750 ..; touch -d 2001-02-03 deep ..`
	listOddFiles = `cd "$0"; stat -c '%a %u:%g' .; ls; cd odd; find . -printf '%p %y %m %U:%G %n %T@ %l\n' | sort; cat sparse file | sha256sum
[ "$(du -k sparse | cut -f1)" -lt 10000 ]`
)

// aclForUser12 is u::rwx,u:12:r--,g::r-x,m::r-x,o::--- as the kernel stores it.
const aclForUser12 = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x0c\x00\x00\x00" +
	"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"

func TestEveryKindComesBackFromS3WithItsNodeGone(t *testing.T) {
	s := start(t)
	store := h.StartS3Store(t, "127.0.0.1")
	s.AddStore("s3", store.Settings)

	xfs := s.Class(map[string]string{"sizeLimit": "required", "fsType": "xfs"})
	classes := map[string]string{"directory": "localpath", "ext4": "localpath-strict", "xfs": xfs}
	before := map[string]string{}
	for name, class := range classes {
		s.Claim(name, class, "64Mi", h.On(s.a.name))
		s.in(s.a, name, oddFiles)
	}
	s.Claim("block", "localpath", "16Mi", h.On(s.a.name), h.Block)
	s.in(s.a, "block", `echo old 1<>"$0"`)
	attributes := map[string]string{"user.note": "kept", "trusted.note": "kept", "system.posix_acl_access": aclForUser12}
	for key, value := range attributes {
		require.NoError(t, unix.Setxattr(s.Volume(s.Bound("directory")).Status.Path+"/odd/deep", key, []byte(value), 0))
	}
	for name := range classes {
		before[name] = s.in(s.a, name, listOddFiles)
	}

	s.Pod("db", h.Using("directory"), h.Using("ext4"), h.Using("xfs"), h.Using("block"), h.Needing("no", "node"))
	require.Len(t, s.Backup("pod/db"), 4)
	s.awaitNothingLeft(s.a)
	require.Regexp(t, `directory +directory-\S+ +s3 +\d+s +64Mi`, s.Localpath("backups", "-n", s.Name))
	backups := map[string]string{}
	for _, r := range s.listed(t) {
		backups[r.Claim] = r.Name
	}
	s.destroy(s.a)

	from := func(claim string) func(*h.Claim) { return h.From("VolumeSnapshot", backups[claim]) }
	for name, class := range classes {
		s.Claim(name+"-again", class, "300Mi", h.On(s.b.name), from(name))
	}
	s.Claim("block-again", "localpath", "16Mi", h.On(s.b.name), h.Block, from("block"))
	s.Claim("in-image", "localpath-strict", "64Mi", h.On(s.b.name), from("directory"))
	s.Claim("too-small", "localpath", "1Mi", h.On(s.b.name), from("directory"))
	for name := range classes {
		require.Equal(t, before[name], s.in(s.b, name+"-again", listOddFiles), name)
	}
	require.Equal(t, "old", s.in(s.b, "block-again", `head -c 3 "$0"`))
	require.Equal(t, before["directory"], s.in(s.b, "in-image", listOddFiles))
	s.in(s.b, "ext4-again", `fallocate -l 280M "$0"/large`)
	s.Event("too-small", "has size 64Mi, but the claim asks for 1Mi")
	s.Event("directory-again", `Restored: .*store s3 that is \w+ old`)

	restored := s.Volume(s.Bound("directory-again"))
	require.True(t, *restored.Status.Atomic)
	for key, value := range attributes {
		found := make([]byte, len(value))
		_, err := unix.Getxattr(restored.Status.Path+"/odd/deep", key, found)
		require.NoError(t, err, key)
		require.Equal(t, value, string(found), key)
	}
	require.Contains(t, s.Localpath("backups", "check", "-n", s.Name, backups["ext4"]), "is whole")
	s.requireNoCredentials(store)
}

func TestAGroupIsRolledBackToItsBackup(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	for name, class := range map[string]string{"data": "localpath", "wal": "localpath-strict"} {
		s.Claim(name, class, "16Mi", h.On(s.a.name), func(c *h.Claim) { c.Labels = map[string]string{"app": "db"} })
		s.in(s.a, name, writeWord("old"))
	}
	class := &groupv1.VolumeGroupSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Driver: h.DriverName,
		DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Parameters: map[string]string{"store": "nas"},
	}
	group := &groupv1.VolumeGroupSnapshot{ObjectMeta: s.Meta("nightly"), Spec: groupv1.VolumeGroupSnapshotSpec{
		VolumeGroupSnapshotClassName: &class.Name,
		Source:                       groupv1.VolumeGroupSnapshotSource{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}},
	}}
	s.Add(class)
	s.Add(group)
	h.Eventually(t, func(c *assert.CollectT) { assert.Len(c, s.listed(c), 2) })
	for _, member := range s.listed(t) {
		s.awaitStored(member.Name)
	}
	s.awaitNothingLeft(s.a)

	s.in(s.a, "data", writeWord("new"))
	s.in(s.a, "wal", writeWord("new"))
	output := s.Localpath("rollback", "-n", s.Name, "wal", "--to", "nightly", "--timeout", h.Patience.String())
	require.Equal(t, "oldold", s.in(s.a, "data", readWord)+s.in(s.a, "wal", readWord))
	_, forward, _ := strings.Cut(output, "To go forward again: localpath ")
	s.Localpath(strings.Fields(forward)...)
	require.Equal(t, "newnew", s.in(s.a, "data", readWord)+s.in(s.a, "wal", readWord))

	require.Len(t, s.listed(t, "--store", "nas"), 2)
	s.Remove(group)
	h.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.listed(c, "--store", "nas")) })
}

func TestADamagedBackupFailsItsRestoreLoudly(t *testing.T) {
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	s.claimWith("data", randomFile("file", 4)+writeWord("old"))
	backup, repository := s.Backup("data")[0], s.Bound("data").Name
	s.in(s.a, "data", writeWord("new"))

	pack := h.Run(t, "find", filepath.Join(store.Dir, repository, "data"), "-type", "f", "-size", "+1M")
	h.Run(t, "dd", "if=/dev/zero", "of="+pack, "bs=1", "count=16", "seek=2000000", "conv=notrunc")
	s.refused("DAMAGED", "backups", "check", "-n", s.Name, backup)
	s.refused("DAMAGED", "rollback", "-n", s.Name, "data", "--to", backup)
	require.Equal(t, "new", s.in(s.a, "data", readWord))

	claim := s.restore("again", backup)
	s.Event("again", "ProvisioningFailed: .*DAMAGED")
	s.Diagnosis("DAMAGED.*restore an earlier backup", "-n", s.Name, "pvc/again")
	s.Read(t, "again", claim)
	require.Equal(t, corev1.ClaimPending, claim.Status.Phase)
	require.NoDirExists(t, filepath.Join(s.b.pool, "pvc-"+string(claim.UID)+"_"+s.Name+"_again"))

	s.await(backup, "^Damaged")
	s.Diagnosis("it is damaged", "-n", s.Name, "volumesnapshot/"+backup)
	s.Remove(claim)

	t.Log("Once the repository is mended, a new backup does not share the damage.")
	mend := store.Command("bash", "-ec", strings.ReplaceAll(h.Documented(t, "docs/backups.md", "# To mend a repository."), "VOLUME", repository))
	mend.Dir = h.TempDir(t)
	_, err := h.Output(mend)
	require.NoError(t, err)
	s.Localpath("backups", "check", "-n", s.Name, s.Backup("data")[0], backup)
	s.await(backup, "^Ready")

	t.Log("Nor does one count on what the store has lost.")
	h.Run(t, "find", filepath.Join(store.Dir, repository, "data"), "-type", "f", "-delete")
	s.Localpath("backups", "check", "-n", s.Name, s.Backup("data")[0])

	require.NoError(t, os.RemoveAll(filepath.Join(store.Dir, repository)))
	s.restore("missing", backup)
	s.Event("missing", "MISSING")
	s.refused("cannot all be read.*\n.*Nothing is restored", "restore", "nas", "-n", s.Name, "--into", s.Name+"-new")
}

func TestAStoreAloneBringsClaimsAndFilesBack(t *testing.T) {
	s := start(t)
	store := h.StartRESTStore(t, h.TempDir(t))
	s.AddStore("rest", store.Settings)
	s.Claim("data-db-0", "localpath", "64Mi", h.On(s.a.name), h.Annotated("localpath.io/sub-path", "inner"),
		func(c *h.Claim) { c.Labels = map[string]string{"app": "db"} })
	for _, word := range []string{"old", "new"} {
		s.in(s.a, "data-db-0", writeWord(word))
		s.Backup("data-db-0")
	}

	alone := store.Command("sh", "-ec", strings.ReplaceAll(h.Documented(t, "docs/backups.md", "# With restic alone."), "shop", s.Name))
	alone.Dir = h.TempDir(t)
	_, err := h.Output(alone)
	require.NoError(t, err)
	require.Equal(t, "new", h.Run(t, "cat", alone.Dir+"/restored/inner/word"))

	t.Log("Deleting the claim deletes no backup.")
	pv := s.Bound("data-db-0")
	s.refused("exists, and is not from this backup", "restore", "rest", "-n", s.Name)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data-db-0")})
	s.AwaitGone(pv)
	require.Equal(t, 2, strings.Count(s.Localpath("restore", "rest"), "Ready"))
	s.refused("there is no backup of claim other", "restore", "rest", "-n", s.Name, "other")
	s.refused("there is no store typo", "restore", "typo")
	s.refused("no such backup", "restore", "rest", "-n", s.Name, "--before", "2020-01-01")

	for range 2 {
		require.Contains(t, s.Localpath("restore", "rest", "-n", s.Name), "Now apply")
	}
	claim := &h.Claim{ObjectMeta: s.Meta("data-db-0")}
	s.Merge(claim, `{"metadata":{"annotations":{%q:%q}}}`, h.SelectedNode, s.b.name)
	require.Equal(t, "db", claim.Labels["app"])
	require.Equal(t, "new", s.in(s.b, "data-db-0", readWord))
	s.requireNoCredentials(store)
}

func TestOnlyAnAdminGivesANamespaceAnothersBackup(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.claimWith("data", writeWord("private"))
	var backup snapshotv1.VolumeSnapshot
	var content snapshotv1.VolumeSnapshotContent
	s.Read(t, s.Backup("data")[0], &backup)
	s.Read(t, *backup.Status.BoundVolumeSnapshotContentName, &content)

	t.Log("A copy of the VolumeSnapshot, with its annotations and even its status, leads nowhere.")
	other := &site{Space: s.NewSpace(t), a: s.a, b: s.b}
	forged := &snapshotv1.VolumeSnapshot{ObjectMeta: other.Meta("forged")}
	forged.Annotations, forged.Spec.Source.VolumeSnapshotContentName = backup.Annotations, &content.Name
	other.Add(forged)
	other.Kubectl(t, "-n", other.Name, "patch", "volumesnapshot", "forged", "--subresource=status", "--type=merge",
		"-p", `{"status":{"readyToUse":true,"boundVolumeSnapshotContentName":"`+content.Name+`"}}`)
	other.restore("stolen", "forged")
	other.Event("stolen", "ProvisioningFailed: .*forged")
	other.claimWith("data", writeWord("own"))
	other.refused("not bound to|is not ready", "rollback", "-n", other.Name, "data", "--to", "forged")

	t.Log("An admin needs only the handle.")
	imported := &snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: other.Name}, Spec: snapshotv1.VolumeSnapshotContentSpec{
		Driver: h.DriverName, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
		Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: content.Status.SnapshotHandle},
		VolumeSnapshotRef: corev1.ObjectReference{Namespace: other.Name, Name: "given"},
	}}
	given := &snapshotv1.VolumeSnapshot{ObjectMeta: other.Meta("given")}
	given.Spec.Source.VolumeSnapshotContentName = &imported.Name
	other.Add(imported)
	other.Add(given)
	other.restore("given", "given")
	require.Equal(t, "private", other.in(s.b, "given", readWord))
	require.Equal(t, "Pending", s.Kubectl(t, "-n", other.Name, "get", "pvc", "stolen", "-o", "jsonpath={.status.phase}"))

	t.Log("The backup stays while another content names it.")
	other.Remove(given)
	other.AwaitGone(imported)
	s.awaitNothingLeft(s.a)
	require.Len(t, s.listed(t, "--store", "nas"), 1)
}

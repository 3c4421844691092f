package backups_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// requireNoCredentials looks at the logs, the API's objects and Events, and all that the nodes have written.
func (s *site) requireNoCredentials(stores ...*h.Store) {
	s.T.Helper()
	shown := s.controller.Log() + s.a.Log() + s.b.Log() +
		s.Kubectl(s.T, "get", "-A", "-o", "yaml", "localpathvolumes,localpathsnapshots,localpathstoretasks,localpathnodes") +
		s.Kubectl(s.T, "get", "-A", "-o", "yaml", "events,pv,pvc,configmaps,volumesnapshots,volumesnapshotcontents") +
		h.Run(s.T, "find", s.a.Dir, s.b.Dir, s.a.pool, s.b.pool, "-type", "f", "-size", "-100k", "-exec", "cat", "{}", "+")
	for _, store := range stores {
		for _, credential := range store.Credentials {
			require.NotContains(s.T, shown, credential)
		}
	}
}

// resticsOf returns the argument lists of the programs that a node runs now.
func resticsOf(n *node) (lists string) {
	for _, child := range n.Children() {
		words, _ := child.CmdLine()
		lists += fmt.Sprintln(words)
	}
	return lists
}

func with(settings map[string]string, key, value string) map[string]string {
	changed := maps.Clone(settings)
	changed[key] = value
	return changed
}

func TestDoctorNamesWhatIsWrongWithAStore(t *testing.T) {
	s := start(t)
	s3, rest := h.StartS3Store(t, "127.0.0.1"), h.StartRESTStore(t, h.TempDir(t))
	s.AddStore("good", s3.Settings)
	s.claimWith("data", writeWord("old"))
	require.Contains(t, s.Localpath("doctor", "store/good"), "it is empty")
	s.Backup("data")
	require.Contains(t, s.Localpath("doctor", "store/good"), "Nothing is wrong")

	trap := filepath.Join(h.TempDir(t), "ran")
	location := func(store *h.Store, repository string) map[string]string {
		return with(store.Settings, "RESTIC_REPOSITORY", repository)
	}
	for name, c := range map[string]struct {
		settings map[string]string
		finding  string
	}{
		"password":   {with(s3.Settings, "RESTIC_PASSWORD", "mistyped"), "the password is wrong"},
		"bucket":     {location(s3, "s3:http://127.0.0.1:8333/other/prefix"), "the bucket is missing"},
		"host":       {location(s3, "s3:http://127.0.0.1:1/bucket"), "the host is unreachable"},
		"key":        {with(s3.Settings, "AWS_SECRET_ACCESS_KEY", "mistyped"), "refuses the credentials"},
		"login":      {with(rest.Settings, "RESTIC_REST_PASSWORD", "mistyped"), "refuses the credentials"},
		"ca":         {with(rest.Settings, "ca.crt", ""), "certificate is not trusted"},
		"in-address": {location(rest, "rest:https://user:"+rest.Credentials[1]+"@127.0.0.1:1"), "the host is unreachable"},
		"comment":    {with(h.DirectoryStore(t, h.TempDir(t)).Settings, "RESTIC_PASSWORD", "abc # in the safe"), "RESTIC_PASSWORD has a comment"},
		"directory":  {location(s3, "/not/mounted"), "cannot use the directory"},
		"rclone":     {location(s3, "rclone:remote:path"), "of no kind that localpath serves"},
		"command":    {with(s3.Settings, "RESTIC_PASSWORD_COMMAND", "touch "+trap), "RESTIC_PASSWORD_COMMAND.* are ignored"},
	} {
		s.AddStore(name, c.settings)
		output, err := s.CLI("doctor", "store/"+name)
		require.Error(t, err, name)
		assert.Regexp(t, c.finding, output, name)
		assert.NotContains(t, output, rest.Credentials[1])
	}
	s.Diagnosis("there is no store absent: create the Secret", "store/absent")
	require.NoFileExists(t, trap)
	s.requireNoCredentials(s3, rest)

	t.Log("A backup goes through by itself once the Secret is mended.")
	s.ask("late", "password")
	s.await("late", "Unavailable .*the password is wrong")
	s.Diagnosis("the password is wrong", "-n", s.Name, "volumesnapshot/late")
	s.Kubectl(t, "-n", h.System, "patch", "secret", "password", "-p", `{"stringData":{"RESTIC_PASSWORD":"`+s3.Settings["RESTIC_PASSWORD"]+`\r\n"}}`)
	s.awaitStored("late")
}

func TestAStoreThatIsHungOrFullHoldsUpNothingElse(t *testing.T) {
	s := start(t)
	hung, full := h.StartRESTStore(t, h.TempDir(t)), h.DirectoryStore(t, h.NewTmpfs(t, 64*h.MiB))
	s.AddStore("hung", hung.Settings)
	s.AddStore("full", full.Settings)
	s.claimWith("data", writeWord("old"))
	first := s.Backup("data", "--class", "hung")[0]
	s.awaitNothingLeft(s.a)

	hung.Signal(syscall.SIGSTOP)
	s.ask("stuck", "hung")
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, resticsOf(s.a), "snapshots") })
	for _, credential := range hung.Credentials {
		require.NotContains(t, resticsOf(s.a), credential)
	}
	s.ask("queued", "hung")
	s.await("queued", "waits for an earlier backup")
	s.Remove(&snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(first)})

	s.claimWith("other", writeWord("other"))
	s.restore("again", s.Backup("data", "--class", "full")[0])
	require.Equal(t, "old", s.in(s.b, "again", readWord))
	s.await("stuck", "Copying|Unavailable")
	hung.Signal(syscall.SIGCONT)
	s.awaitStored("stuck")
	s.awaitStored("queued")

	free := h.Fill(t, full.Dir)
	s.ask("no-room", "full")
	s.await("no-room", "Unavailable .*the store is full")
	free()
	s.awaitStored("no-room")
	s.awaitNothingLeft(s.a)
	require.Len(t, s.listed(t, "--store", "hung"), 2)
}

func TestAStoreThatIsNotMountedIsNotWritten(t *testing.T) {
	s := start(t)
	disk := h.NewDisk(t, "ext4", 64*h.MiB)
	s.AddStore("nas", h.DirectoryStore(t, disk.Path).Settings)
	s.claimWith("data", writeWord("old"))
	s.Backup("data")

	disk.Unmount()
	s.ask("second", "nas")
	s.await("second", "finds store nas .* empty.*mount the store")
	s.Diagnosis("finds it empty, but the cluster has backups in it", "store/nas")
	entries, err := os.ReadDir(disk.Path)
	require.NoError(t, err)
	require.Empty(t, entries)

	disk.Mount()
	s.awaitStored("second")
}

func TestOnlyChangesAreUploadedAndDeletingFreesTheRoom(t *testing.T) {
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	s.claimWith("data", randomFile("stays", 16)+randomFile("changes", 4))
	repository := s.Bound("data").Name
	first := s.awaitStored(s.Backup("data", "--keep", "1")[0])
	require.Greater(t, first.Uploaded, 20*h.MiB)

	t.Log("A change that keeps a file's size and times is seen.")
	const rewrite = `touch -r "$0"/changes "$0"/times; head -c 4M /dev/urandom 1<>"$0"/changes; touch -r "$0"/times "$0"/changes`
	s.in(s.a, "data", rewrite)
	second := s.awaitStored(s.Backup("data", "--keep", "1")[0])
	require.InDelta(t, 4*h.MiB, second.Uploaded, float64(100*h.KiB))
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, []row{second}, s.listed(c))
		assert.InDelta(c, 20*h.MiB, store.Size(c, repository), float64(h.MiB))
	})

	s.Kubectl(t, "patch", "volumesnapshotclass", "nas", "--type=merge", "-p", `{"deletionPolicy":"Retain"}`)
	s.in(s.a, "data", `rm "$0"/stays`)
	s.ask("retained", "nas")
	retained := s.awaitStored("retained")
	s.awaitNothingLeft(s.a)
	s.refused("first delete its VolumeSnapshot", "backups", "forget", retained.Handle)
	s.destroy(s.a)

	s.Kubectl(t, "-n", s.Name, "delete", "volumesnapshots", "--all", "--timeout", h.Patience.String())
	h.Eventually(t, func(c *assert.CollectT) { assert.InDelta(c, 4*h.MiB, store.Size(c, repository), float64(h.MiB)) })
	s.awaitNothingLeft(s.b)
	require.Equal(t, []row{retained}, s.listed(t, "--store", "nas"))
	require.Contains(t, store.Restic(t, repository, "check", "--read-data"), "no errors were found")

	t.Log("A retained backup can be deleted by its handle.")
	s.await("retained", "^Kept")
	s.Localpath("backups", "forget", retained.Handle, "--dry-run")
	s.Localpath("backups", "forget", retained.Handle)
	require.Less(t, store.Size(t, repository), h.MiB)
}

func TestAnAppendOnlyStoreTakesBackupsAndSaysThatItDeletesNone(t *testing.T) {
	s := start(t)
	s.AddStore("vault", h.StartRESTStore(t, h.TempDir(t), "--append-only").Settings)
	s.claimWith("data", writeWord("first"))
	var names []string
	for _, word := range []string{"first", "second", "third"} {
		s.in(s.a, "data", writeWord(word))
		names = append(names, s.Backup("data")...)
	}
	s.restore("again", names[2])
	require.Equal(t, "third", s.in(s.b, "again", readWord))

	first := s.awaitStored(names[0])
	s.Remove(&snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(first.Name)})
	s.Event("vault", "DeletionFailed: .*the backup is NOT deleted.*append-only")
	s.refused("NOT deleted", "backups", "forget", first.Handle)
	require.Len(t, s.listed(t, "--store", "vault"), 3)
}

// The store in testdata was written by release 3ae57a3, with a password that a new store would be refused for.
func TestBackupsOfFormat1StillRestore(t *testing.T) {
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	h.Run(t, "tar", "-xzf", h.Project("tests", "backups", "testdata", "format1.tar.gz"), "-C", store.Dir)
	s.AddStore("nas", with(store.Settings, "RESTIC_PASSWORD", "format1 # with a comment"))
	s.Localpath("restore", "nas", "-n", "shop", "--into", s.Name)

	const look = `cd "$0"; cat symlink; stat -c '%u:%g %h %Y' deep/link`
	for _, name := range []string{"files", "image"} {
		s.place(name, s.b)
		require.Equal(t, "old\n12:34 2 1000000000", s.in(s.b, name, look))
	}
	note := make([]byte, 4)
	_, err := unix.Getxattr(s.Volume(s.Bound("files")).Status.Path+"/word", "user.note", note)
	require.NoError(t, err)
	require.Equal(t, "kept", string(note))
	s.Backup("files")

}

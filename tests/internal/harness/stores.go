package harness

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Store is a place for backups that lasts as long as a test.
type Store struct {
	// Process is its server, or nil.
	*Process

	// Settings are the keys of its Secret.
	Settings map[string]string
	// Dir holds its repositories as files. It is "" for S3.
	Dir string
	// Credentials are the values that must show nowhere.
	Credentials []string

	t      testing.TB
	caFile string
}

func newStore(t testing.TB, repository, dir string, credentialKeys ...string) *Store {
	t.Helper()
	s := &Store{t: t, Dir: dir, Settings: map[string]string{"RESTIC_REPOSITORY": repository}}
	for _, key := range append(credentialKeys, "RESTIC_PASSWORD") {
		s.Settings[key] = rand.Text()
		s.Credentials = append(s.Credentials, s.Settings[key])
	}
	return s
}

// DirectoryStore is a directory that every node sees.
func DirectoryStore(t testing.TB, dir string) *Store {
	t.Helper()
	return newStore(t, dir, dir)
}

// StartRESTStore has rclone serve a directory by restic's REST protocol, with a password and a private CA.
func StartRESTStore(t testing.TB, dir string, flags ...string) *Store {
	t.Helper()
	address, keys := FreeAddress(t), TempDir(t)
	s := newStore(t, "rest:https://"+address, dir, "RESTIC_REST_USERNAME", "RESTIC_REST_PASSWORD")
	s.caFile = filepath.Join(keys, "ca.crt")

	issue := []string{"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"}
	Run(t, "openssl", append(issue, "-subj", "/CN=ca", "-keyout", keys+"/ca.key", "-out", s.caFile)...)
	Run(t, "openssl", append(issue, "-subj", "/CN=store", "-keyout", keys+"/key", "-out", keys+"/crt",
		"-CA", s.caFile, "-CAkey", keys+"/ca.key", "-addext", "subjectAltName=IP:127.0.0.1")...)
	s.Settings["ca.crt"] = Run(t, "cat", s.caFile)

	s.Process = StartProcess(t, "env", append([]string{
		"RCLONE_USER=" + s.Settings["RESTIC_REST_USERNAME"], "RCLONE_PASS=" + s.Settings["RESTIC_REST_PASSWORD"],
		"rclone", "serve", "restic", "--config=", "--cache-objects=false", "--addr", address, "--cert", keys + "/crt", "--key", keys + "/key", dir,
	}, flags...)...)
	Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, Command("curl", "-s", "--noproxy", "*", "--cacert", s.caFile, "https://"+address).Run())
	})
	return s
}

// StartS3Store has rclone serve one bucket. Its port is fixed, so the test must have a network of its own.
// The prefix is a command that runs another in that network.
func StartS3Store(t testing.TB, ip string, prefix ...string) *Store {
	t.Helper()
	address := ip + ":8333"
	bucket := "http://" + address + "/bucket"
	s := newStore(t, "s3:"+bucket+"/prefix", "", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	id, key := s.Settings["AWS_ACCESS_KEY_ID"], s.Settings["AWS_SECRET_ACCESS_KEY"]

	s.Process = StartProcess(t, "env", slices.Concat([]string{`RCLONE_AUTH_KEY="` + id + "," + key + `"`}, prefix, []string{
		"rclone", "serve", "s3", "--config=", "--addr", address, TempDir(t),
	})...)
	makeBucket := slices.Concat(prefix, []string{
		"curl", "-fsS", "--noproxy", "*", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", id + ":" + key, bucket,
	})
	Eventually(t, func(c *assert.CollectT) {
		_, err := Output(Command("env", makeBucket...))
		assert.NoError(c, err)
	})
	return s
}

// StartS3Store runs that server beside the control plane, where the nodes' pods reach it.
func (c *Cluster) StartS3Store(t testing.TB) *Store {
	t.Helper()
	return StartS3Store(t, "10.250.0.1", "nsenter", "-n", "-t", c.pidOf("cp"))
}

// MoveBeside starts the server of Cluster.StartS3Store again, with its data, at the same address of another cluster.
func (s *Store) MoveBeside(c *Cluster) {
	s.t.Helper()
	s.Kill()
	s.Args[slices.Index(s.Args, "-t")+1] = c.pidOf("cp")
	s.Start()
	Eventually(s.t, func(ct *assert.CollectT) {
		_, err := Output(s.Command("nsenter", "-n", "-t", c.pidOf("cp"), "timeout", "10",
			"restic", "--no-cache", "--no-lock", "-r", s.Settings["RESTIC_REPOSITORY"]+"/_catalogue", "snapshots"))
		assert.NoError(ct, err)
	})
}

// Command returns a command that has the store's settings as its environment.
func (s *Store) Command(name string, args ...string) *exec.Cmd {
	cmd := Command(name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + TempDir(s.t), "RESTIC_CACERT=" + s.caFile}
	for key, value := range s.Settings {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	return cmd
}

// Restic runs the stock program on one of the store's repositories.
func (s *Store) Restic(t require.TestingT, repository string, args ...string) string {
	output, err := Output(s.Command("restic", append([]string{"--no-cache", "-r", s.Settings["RESTIC_REPOSITORY"] + "/" + repository}, args...)...))
	require.NoError(t, err)
	return output
}

// Size adds up the files of one of the repositories in Dir.
func (s *Store) Size(t require.TestingT, repository string) (bytes int64) {
	require.NoError(t, filepath.Walk(filepath.Join(s.Dir, repository), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}

// AddStore makes a store's Secret, and a snapshot class of the same name.
func (s *Space) AddStore(name string, settings map[string]string) *corev1.Secret {
	s.T.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: System, Name: name}, StringData: settings}
	class := &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Driver: DriverName,
		DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Parameters: map[string]string{"store": name},
	}
	s.Add(secret)
	s.Add(class)
	s.T.Cleanup(func() {
		_ = s.Delete(context.Background(), class)
		_ = s.Delete(context.Background(), secret)
	})
	return secret
}

var readyBackup = regexp.MustCompile(`backup (\S+) is ready`)

// Backup runs the command, and returns the names of the VolumeSnapshots that it has made.
func (s *Space) Backup(args ...string) (names []string) {
	s.T.Helper()
	output := s.Localpath(append([]string{"backup", "-n", s.Name, "--timeout", Patience.String()}, args...)...)
	for _, match := range readyBackup.FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	require.NotEmpty(s.T, names, output)
	return names
}

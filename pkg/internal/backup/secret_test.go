package backup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
)

func secretWith(pairs ...string) *corev1.Secret {
	secret := &corev1.Secret{Data: map[string][]byte{repositoryKey: []byte("s3:https://host/bucket"), passwordKey: []byte("hidden")}}
	for i := 0; i < len(pairs); i += 2 {
		secret.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return secret
}

func TestEachSpellingOfAPlaceLeadsToOneRepository(t *testing.T) {
	for want, spellings := range map[string][]string{
		"s3:https://host/bucket/v": {"s3:host/bucket", "s3://host/bucket/", "\ufeffs3:https://host/bucket\r\n"},
		"rest:http://host:8000/v":  {"rest:http://host:8000", " rest:http://host:8000/\n"},
		"/mnt/nas/v":               {"/mnt/nas", "local:/mnt/nas/", "/mnt//nas\n"},
	} {
		for _, spelling := range spellings {
			store, err := ParseStore(secretWith(repositoryKey, spelling, passwordKey, "\ufeffhidden\r\n"))
			require.NoError(t, err, spelling)
			assert.Equal(t, want, store.Repository(restic.Program{}, "v").Location)
			assert.Equal(t, []string{"RESTIC_PASSWORD=hidden"}, store.Environment)
		}
	}
}

func TestNoSettingThatRunsACommandIsTaken(t *testing.T) {
	ignored := []string{"LD_PRELOAD", "PATH", "RESTIC_PASSWORD_COMMAND", "RESTIC_PASSWORD_FILE", "RESTIC_REPOSITORY_FILE"}
	for _, key := range ignored {
		store, err := ParseStore(secretWith(key, "/bin/true"))
		require.NoError(t, err)
		assert.Equal(t, []string{key}, store.Ignored)
		assert.Equal(t, []string{"RESTIC_PASSWORD=hidden"}, store.Environment)
	}
}

func TestABadSecretIsRefusedWithItsCauseAndNoValue(t *testing.T) {
	for _, c := range []struct{ key, value, cause string }{
		{repositoryKey, "sftp:hidden@host:/path", "of no kind"},
		{repositoryKey, "rclone:hidden:path", "of no kind"},
		{repositoryKey, "relative/hidden", "of no kind"},
		{repositoryKey, `"s3:https://hidden/bucket"`, "in quotes"},
		{repositoryKey, "s3:https://hidden", "names no bucket"},
		{repositoryKey, "rest:https://user:hidden%@host/", "no address that can be read"},
		{repositoryKey, "\xff\xfes\x003\x00", "control character"},
		{passwordKey, "'hidden'", "in quotes"},
		{passwordKey, " \n", "missing or empty"},
		{passwordKey, "h\x00i\x00", "UTF-16"},
		{"ca.crt", "/etc/hidden.pem", "not a path"},
		{clientCertKey, "/etc/hidden.pem", "not a path"},
	} {
		_, err := ParseStore(secretWith(c.key, c.value))
		require.ErrorContains(t, err, c.cause, c.value)
		assert.NotContains(t, err.Error(), "hidden")
	}
}

func TestCredentialsInAnAddressAreNotShownAndDoNotChangeThePlace(t *testing.T) {
	plain, err := ParseStore(secretWith(repositoryKey, "rest:https://host/path"))
	require.NoError(t, err)
	store, err := ParseStore(secretWith(repositoryKey, "rest:https://me:p%40ss@host/path"))
	require.NoError(t, err)

	assert.Equal(t, plain.String(), store.String())
	assert.Equal(t, plain.Location(), store.Location())
	assert.Subset(t, store.Secrets, []string{"p@ss", "me:p%40ss"})
}

package backup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANewStoreTakesOnlyWhatAShellReadsAlike(t *testing.T) {
	for password, cause := range map[string]string{
		"abc # also in the safe": "a comment", "two words": "a space", "pa$$": "expands", "a`b": "expands", `a\b`: "backslash",
		"it's": "quote", "a;b": "ends the value", "a&b": "ends the value", "~x": "home directory",
		"a#b+/=_-.,:%@!*?[]{}^~": "",
	} {
		store, err := ParseStore(secretWith(repositoryKey, "/mnt/nas", passwordKey, password))
		require.NoError(t, err, "a store that has backups keeps opening")
		require.Contains(t, store.Environment, "RESTIC_PASSWORD="+password)
		if cause == "" {
			require.NoError(t, store.CheckNew())
			continue
		}
		require.ErrorContains(t, store.CheckNew(), "RESTIC_PASSWORD has")
		require.ErrorContains(t, store.CheckNew(), cause)
		require.NotContains(t, store.CheckNew().Error(), password)
	}
}

func TestASlipInAnAddressIsNamed(t *testing.T) {
	for address, isSlip := range map[string]bool{
		"s3:https//host/bucket": true, "s3:https:/host/bucket": true, "s3://bucket/prefix": true, "s3:https://host//bucket": true,
		"s3:s3:https://host/bucket": true, "s3:https://https://host/bucket": true, "rest:https://host/a/../b": true,
		"s3:https://host/bucket # prod": true, "/mnt/nas # prod": true,
		"s3:https://host/bucket/a.b/": false, "s3:host:9000/bucket": false, "s3://s3.example.test/bucket": false, "s3:http://s3:9000/bucket": false,
		"rest:http://rest:8000": false, "rest:https://user:p%24@host/a": false, "s3:httpd.example.test/bucket": false, "/mnt/nas": false,
	} {
		store, err := ParseStore(secretWith(repositoryKey, address, passwordKey, "p"))
		if err == nil {
			err = store.CheckNew()
		}
		if isSlip {
			require.ErrorContains(t, err, repositoryKey, address)
		} else {
			require.NoError(t, err, address)
		}
	}

	_, err := ParseStore(secretWith(repositoryKey, "s3:https://host/bucket # prod", passwordKey, "p"))
	require.ErrorContains(t, err, "RESTIC_REPOSITORY has a comment")
}

// This looks only at the environment that is built. Restic is never run on S3 without keys.
func TestS3WithoutKeysIsRefusedUnlessAskedFor(t *testing.T) {
	authorized := func(pod map[string]string, pairs ...string) ([]string, error) {
		store, err := ParseStore(secretWith(append(pairs, repositoryKey, "s3:host.example.test/bucket", passwordKey, "p")...))
		require.NoError(t, err)
		err = store.Authorize(func(key string) string { return pod[key] })
		return store.Environment, err
	}
	identity := map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": "/token", "AWS_ROLE_ARN": "arn", "HOME": "/root"}

	_, err := authorized(nil)
	require.ErrorContains(t, err, "has no keys for S3")
	_, err = authorized(identity, "AWS_ACCESS_KEY_ID", "id")
	require.ErrorContains(t, err, "only one of")
	_, err = authorized(nil, nodeRoleKey, "true")
	require.NoError(t, err)

	environment, err := authorized(identity)
	require.NoError(t, err)
	require.Equal(t, []string{"RESTIC_PASSWORD=p", "AWS_WEB_IDENTITY_TOKEN_FILE=/token", "AWS_ROLE_ARN=arn"}, environment)
	environment, err = authorized(identity, "AWS_ACCESS_KEY_ID", "id", "AWS_SECRET_ACCESS_KEY", "key")
	require.NoError(t, err)
	require.NotContains(t, environment, "AWS_ROLE_ARN=arn")
}

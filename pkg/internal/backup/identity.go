package backup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// podIdentity are the variables by which a cloud gives a pod its own identity. The first two each name a token's file.
var podIdentity = []string{
	"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
	"AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_REGION", "AWS_DEFAULT_REGION",
}

func (s *Store) setNodeRole(value string) (err error) {
	if value == "" {
		return nil
	}
	if s.usesNodeRole, err = volume.ParseBool(value); err != nil {
		return fmt.Errorf("%s: %w", nodeRoleKey, err)
	}
	return nil
}

func (s *Store) has(key string) bool {
	return slices.ContainsFunc(s.Environment, func(pair string) bool { return strings.HasPrefix(pair, key+"=") })
}

// Authorize comes before restic is run, and is given the pod's own environment. With no keys for S3, restic would ask the
// node's metadata service for the machine's role, which is more than anyone has meant to give to backups.
func (s *Store) Authorize(getenv func(string) string) error {
	hasID, hasKey := s.has("AWS_ACCESS_KEY_ID"), s.has("AWS_SECRET_ACCESS_KEY")
	switch {
	case !strings.HasPrefix(s.prefix, "s3:") || (hasID && hasKey):
		return nil
	case hasID || hasKey:
		return volume.Errorf(volume.ErrStore, "its Secret has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: add the other")
	case s.usesNodeRole:
		return nil
	case getenv(podIdentity[0]) == "" && getenv(podIdentity[1]) == "":
		return volume.Errorf(volume.ErrStore, "its Secret has no keys for S3: add AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or give the service account localpath-node a web identity; or, to use the node's own cloud role, add %s=true", nodeRoleKey)
	}
	for _, key := range podIdentity {
		if value := getenv(key); value != "" && !s.has(key) {
			s.Environment = append(s.Environment, key+"="+value)
		}
	}
	return nil
}

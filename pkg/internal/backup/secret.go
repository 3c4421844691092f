package backup

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The keys of a store's Secret that are more than a variable of restic's.
const (
	repositoryKey = "RESTIC_REPOSITORY"
	passwordKey   = "RESTIC_PASSWORD"
	clientCertKey = "RESTIC_TLS_CLIENT_CERT"
	nodeRoleKey   = "LOCALPATH_USE_NODE_ROLE"
)

var (
	// Either holds certificates, where restic itself would want a path.
	caKeys = []string{"RESTIC_CACERT", "ca.crt"}
	// None of these makes restic run a command or read a file.
	secretKeys = []string{
		passwordKey, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "RESTIC_REST_USERNAME", "RESTIC_REST_PASSWORD",
	}
	proxyKeys = []string{"HTTP_PROXY", "HTTPS_PROXY"}
	plainKeys = []string{"AWS_DEFAULT_REGION", "AWS_REGION", "NO_PROXY", "RESTIC_COMPRESSION", "RESTIC_PACK_SIZE", "RESTIC_READ_CONCURRENCY"}
)

// ErrForbidden is a store whose Secret the caller may not read.
var ErrForbidden = fmt.Errorf("%w: forbidden", volume.ErrStore)

// Store is a Secret, parsed.
type Store struct {
	Name string
	restic.Access
	// Ignored are the keys that are no known setting.
	Ignored []string

	// prefix may hold credentials, and shown holds none.
	prefix, shown string
	// usesNodeRole lets restic take the cloud role of the machine that it runs on.
	usesNodeRole bool
	// ambiguous and slip are kept for CheckNew and Slip.
	ambiguous, slip error
}

// IsStore reports whether a Secret is meant as a store. Nodes may read those, and no others.
func IsStore(secret *corev1.Secret) bool {
	_, has := secret.Data[repositoryKey]
	return has
}

// ReadStore reads a store's Secret.
func ReadStore(ctx context.Context, server client.Reader, namespace, name string) (*Store, error) {
	secret, err := kube.Find[corev1.Secret](ctx, server, namespace, name)
	switch {
	case apierrors.IsForbidden(err):
		return nil, volume.Errorf(ErrForbidden, "the Secret %s/%s may not be read: see that it exists and has the key %s, "+
			"and that the controller runs", namespace, name, repositoryKey)
	case err != nil:
		return nil, volume.Errorf(volume.ErrStore, "the Secret %s/%s cannot be read: %w", namespace, name, err)
	case secret == nil:
		return nil, volume.Errorf(volume.ErrStore, "there is no store %[2]s: create the Secret %[1]s/%[2]s with the keys %[3]s and %[4]s",
			namespace, name, repositoryKey, passwordKey)
	}

	store, err := ParseStore(secret)
	if err != nil {
		return nil, volume.Errorf(volume.ErrStore, "the Secret %s/%s cannot be used: %w", namespace, name, err)
	}
	return store, nil
}

// ParseStore takes only the settings that it knows. Its errors show no value.
func ParseStore(secret *corev1.Secret) (*Store, error) {
	// As restic reads a password file.
	value := func(key string) string {
		return strings.TrimSpace(strings.TrimPrefix(string(secret.Data[key]), "\ufeff"))
	}

	s := &Store{Name: secret.Name}
	known := slices.Concat([]string{repositoryKey, clientCertKey, nodeRoleKey}, caKeys, secretKeys, proxyKeys, plainKeys)
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if !slices.Contains(known, key) {
			s.Ignored = append(s.Ignored, key)
		}
	}
	for _, key := range []string{repositoryKey, passwordKey} {
		if value(key) == "" {
			return nil, fmt.Errorf("its key %s is missing or empty, and it has the keys %q: "+
				"add it; each setting needs a key of its own, as kubectl's --from-env-file gives", key, slices.Sorted(maps.Keys(secret.Data)))
		}
	}

	for _, key := range slices.Concat(secretKeys, proxyKeys, plainKeys) {
		if err := s.setVariable(key, value(key)); err != nil {
			return nil, err
		}
	}
	if value("AWS_DEFAULT_REGION") == "" && value("AWS_REGION") != "" {
		s.Environment = append(s.Environment, "AWS_DEFAULT_REGION="+value("AWS_REGION"))
	}

	for _, key := range caKeys {
		if err := s.addCA(key, value(key)); err != nil {
			return nil, err
		}
	}
	s.ClientCert = []byte(value(clientCertKey))
	if _, err := tls.X509KeyPair(s.ClientCert, s.ClientCert); err != nil && len(s.ClientCert) > 0 {
		return nil, fmt.Errorf("%s is not a certificate with its key: give it both as PEM, and not a path", clientCertKey)
	}

	if err := s.setLocation(value(repositoryKey)); err != nil {
		return nil, fmt.Errorf("%s %w", repositoryKey, err)
	}
	s.slip = findSlip(value(repositoryKey))
	for _, key := range slices.Concat([]string{repositoryKey}, secretKeys, proxyKeys, plainKeys) {
		s.ambiguous = cmp.Or(s.ambiguous, findAmbiguity(key, value(key)))
	}
	return s, s.setNodeRole(value(nodeRoleKey))
}

func (s *Store) setVariable(key, value string) error {
	if value == "" {
		return nil
	}
	if strings.ContainsRune(value, 0) {
		return fmt.Errorf("%s holds a NUL, as text in UTF-16 does: save it as UTF-8", key)
	}
	// A shell would take them off, and then the password would not open its own backups.
	if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && strings.HasSuffix(value, value[:1]) {
		return fmt.Errorf("%s is in quotes, which kubectl keeps: take them off every value in the file", key)
	}

	s.Environment = append(s.Environment, key+"="+value)
	if slices.Contains(secretKeys, key) || slices.Contains(proxyKeys, key) {
		s.Secrets = append(s.Secrets, value)
	}
	return nil
}

func (s *Store) addCA(key, pem string) error {
	if pem == "" {
		return nil
	}
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(pem)) {
		return fmt.Errorf("%[1]s holds no certificate: give it the PEM itself and not a path, as with --from-file=%[1]s=FILE", key)
	}
	s.CACert = append(s.CACert, pem+"\n"...)
	return nil
}

// setLocation refuses sftp: and rclone:, for which restic runs a command.
func (s *Store) setLocation(text string) error {
	kind, rest, _ := strings.Cut(text, ":")
	switch {
	case strings.ContainsAny(text[:1], `"'`):
		return errors.New("is in quotes, which kubectl keeps: take them off every value in the file")
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }):
		return errors.New("has a control character: give it one line of UTF-8")
	case (kind == "s3" || kind == "rest") && comment.MatchString(text):
		return errors.New("has " + commentCure)
	case kind == "s3" || kind == "rest":
		return s.setServer(kind, rest)
	case kind == "local" && path.IsAbs(rest):
		text = rest
	case !path.IsAbs(text):
		return errors.New("is of no kind that localpath serves: use s3:https://HOST/BUCKET/PREFIX, rest:https://HOST/PREFIX, " +
			"or the absolute path of a mounted directory")
	}

	s.prefix, s.shown = path.Clean(text), path.Clean(text)
	return nil
}

func (s *Store) setServer(kind, address string) error {
	if kind == "s3" && !strings.Contains(address, "://") {
		address = "https://" + strings.TrimPrefix(address, "//")
	}
	server, err := url.Parse(strings.TrimRight(address, "/"))
	switch {
	case err != nil || server.Host == "" || server.RawQuery+server.Fragment != "" || (server.Scheme != "http" && server.Scheme != "https"):
		return fmt.Errorf("has no address that can be read: use %s:https://HOST/PATH, and give credentials keys of their own", kind)
	case kind == "s3" && server.Path == "":
		return errors.New("names no bucket: use s3:https://HOST/BUCKET/PREFIX")
	}

	s.prefix = kind + ":" + server.String()
	if user := server.User; user != nil {
		password, _ := user.Password()
		s.Secrets = append(s.Secrets, user.String(), user.Username(), password)
	}
	server.User = nil
	s.shown = kind + ":" + server.String()
	return nil
}

// String says where the store is, with no credentials.
func (s *Store) String() string { return s.Name + " at " + s.shown }

// Location stands for where the store is.
func (s *Store) Location() string { return kube.Digest(s.shown)[:12] }

// Directory is "" for a store on a server.
func (s *Store) Directory() string {
	if path.IsAbs(s.prefix) {
		return s.prefix
	}
	return ""
}

// Repository returns the repository of a name in the store.
func (s *Store) Repository(program restic.Program, name string) restic.Repository {
	return restic.Repository{Program: program, Access: s.Access, Location: s.prefix + "/" + name}
}

package drains_test

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestACertificateThatIsAboutToExpireIsRenewed(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	s.startWriter("db", "localpath", machines[0])
	old := []byte(h.Run(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
		"-subj", "/CN=old", "-addext", "subjectAltName=DNS:localpath-drains."+h.System+".svc", "-keyout", "-", "-out", "-"))
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.System, Name: "localpath-drains"},
		Data:       map[string][]byte{corev1.TLSCertKey: old, corev1.TLSPrivateKeyKey: old},
	}
	require.NoError(t, s.Update(t.Context(), secret))

	h.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, s.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		require.NoError(c, err)
		assert.Greater(c, time.Until(pair.Leaf.NotAfter), 300*24*time.Hour)
	})
	h.Eventually(t, func(c *assert.CollectT) {
		output, _ := s.drain(machines[0], "--dry-run=server")
		assert.Contains(c, output, "db-0 will wait for node")
	})
}

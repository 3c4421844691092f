package drains

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

const (
	// serviceName is also that of the Secret and of the ValidatingWebhookConfiguration. The chart makes all three.
	serviceName = "localpath-drains"
	// formerKey has the certificate before the present one, which a controller may serve for a moment longer.
	formerKey = "former.crt"
	// A certificate lasts a year.
	renewBefore   = 120 * 24 * time.Hour
	checkInterval = 15 * time.Second
)

// certificate is the webhook's. The controllers share it through a Secret.
type certificate struct {
	*cluster.View

	mu     sync.Mutex
	loaded *tls.Certificate
	readAt time.Time
}

func parse(secret *corev1.Secret) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	return &pair, err
}

func (c *certificate) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loaded != nil && time.Since(c.readAt) < checkInterval {
		return c.loaded, nil
	}

	secret, err := kube.Find[corev1.Secret](hello.Context(), c.Server, c.Namespace, serviceName)
	if secret == nil {
		return nil, cmp.Or(err, errors.New("the webhook's Secret does not exist"))
	}
	loaded, err := parse(secret)
	if err != nil {
		return nil, err
	}
	c.loaded, c.readAt = loaded, time.Now()
	return loaded, nil
}

// keep runs on the leader.
func (c *certificate) keep(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.renewIfDue(ctx); err != nil && !kube.IsRace(err) && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot keep the webhook's certificate; will try again")
		}
	}, checkInterval)
	return nil
}

func (c *certificate) renewIfDue(ctx context.Context) error {
	secret, secretErr := kube.Find[corev1.Secret](ctx, c.Server, c.Namespace, serviceName)
	hooks, err := kube.Find[admissionv1.ValidatingWebhookConfiguration](ctx, c.Server, "", serviceName)
	if secret == nil || hooks == nil {
		return errors.Join(secretErr, err)
	}

	host := serviceName + "." + c.Namespace + ".svc"
	if present, err := parse(secret); err != nil || time.Until(present.Leaf.NotAfter) < renewBefore || present.Leaf.VerifyHostname(host) != nil {
		chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		if err != nil {
			return err
		}
		renewed := map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key, formerKey: secret.Data[corev1.TLSCertKey]}
		writer := c.Logging("Made the webhook's certificate", "it had none that lasts")
		if err := kube.Change(ctx, writer, secret, func() { secret.Data = renewed }); err != nil {
			return err
		}
	}

	trusted := slices.Concat(secret.Data[corev1.TLSCertKey], secret.Data[formerKey])
	return kube.Change(ctx, c, hooks, func() {
		for i := range hooks.Webhooks {
			hooks.Webhooks[i].ClientConfig.CABundle = bytes.Clone(trusted)
		}
	})
}

package replication

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// A connection is mutual TLS 1.3. There is no authority: each end checks the other's key against the fingerprint in its
// object. The sender then names the follower and its purpose, and the receiver answers with one byte or hangs up.
const (
	protocol = "localpath-transfer/2"
	idLength = 32
	welcome  = 1

	greetingTime = 10 * time.Second
	// A peer that has acknowledged nothing for this long is gone. One that is only busy still acknowledges.
	silenceTime = 20 * time.Second
)

// greeting is what a caller says first.
type greeting struct {
	id      string
	purpose byte
}

// A lease has a connection of its own, so that it never waits behind data.
const forData, forLease = 'd', 'l'

// key lives only in memory, so no disk, image or backup ever holds it.
type key struct {
	certificate tls.Certificate
	fingerprint string
}

func newKey() (key, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return key{}, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		return key{}, err
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		return key{}, err
	}
	return key{certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, fingerprint: fingerprintOf(parsed)}, nil
}

func fingerprintOf(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

var errStranger = errors.New("its key is not that of a node that a replica names as its peer")

// config suits both ends.
func (k key) config(isExpected func(fingerprint string) bool) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocol}, Certificates: []tls.Certificate{k.certificate},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		// This leaves out only the check against authorities. The handshake still proves that the peer holds its key.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !isExpected(fingerprintOf(state.PeerCertificates[0])) {
				return errStranger
			}
			return nil
		},
	}
}

func keepAlive() net.KeepAliveConfig {
	return net.KeepAliveConfig{Enable: true, Idle: silenceTime / 4, Interval: silenceTime / 4, Count: 3}
}

// limitSilence also ends a connection that has data in flight, which keep-alives do not.
func limitSilence(_, _ string, raw syscall.RawConn) (err error) {
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceTime.Milliseconds()))
	})
	return errors.Join(controlErr, err)
}

// channel closes without TLS's farewell, which could wait for a peer that is gone.
type channel struct{ *tls.Conn }

func (c channel) Close() error { return c.NetConn().Close() }

func (c channel) hangUp() { _ = c.Close() }

// dial returns a connection on which the peer has taken up the transfer.
func (k key) dial(ctx context.Context, peer api.Endpoint, said greeting) (channel, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()

	dialer := net.Dialer{KeepAliveConfig: keepAlive(), Control: limitSilence}
	plain, err := dialer.DialContext(ctx, "tcp", peer.Address)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return channel{}, failed.Err // The rest has only the address.
	}
	if err != nil {
		return channel{}, err
	}
	c := channel{tls.Client(plain, k.config(func(fingerprint string) bool { return fingerprint == peer.Fingerprint }))}

	stop := context.AfterFunc(ctx, c.hangUp)
	err = c.ask(said)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.hangUp()
	}
	return c, err
}

func (c channel) ask(said greeting) error {
	if _, err := c.Write(append([]byte(said.id), said.purpose)); err != nil {
		return err
	}
	if _, err := io.ReadFull(c, make([]byte, 1)); err != nil {
		return fmt.Errorf("it has not taken up the transfer (%w)", err)
	}
	return nil
}

// greet returns what a caller says first, and the caller's fingerprint.
func (c channel) greet(ctx context.Context) (said greeting, fingerprint string, err error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	defer context.AfterFunc(ctx, c.hangUp)()

	text := make([]byte, idLength+1)
	if _, err := io.ReadFull(c, text); err != nil {
		return greeting{}, "", err
	}
	return greeting{id: string(text[:idLength]), purpose: text[idLength]}, fingerprintOf(c.ConnectionState().PeerCertificates[0]), nil
}

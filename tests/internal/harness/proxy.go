package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// Proxy stands between a process and the API server, to hold requests and to make watches miss events.
type Proxy struct {
	Kubeconfig string

	t         testing.TB
	forward   http.Handler
	recording atomic.Bool

	mu       sync.Mutex
	requests []string
	received strings.Builder
	holds    []*hold
	// watching ends the present watches. While blind is open, reads of collections wait.
	watching context.Context //nolint:containedctx // It is the lifetime of those watches.
	cut      context.CancelFunc
	blind    chan struct{}
	// stale holds the paths whose next watch is told that its version has expired.
	stale map[string]bool
	// lags holds, by resource, what its watches wait for before they pass an event on.
	lags map[string]chan struct{}
}

type hold struct {
	pattern           *regexp.Regexp
	reached, released chan struct{}
}

// AdminToken returns a token with every right, for a proxy.
func (s *Space) AdminToken() string {
	s.T.Helper()
	s.Kubectl(s.T, "create", "clusterrolebinding", s.Name+"-"+strings.ToLower(rand.Text()[:4]), "--clusterrole=cluster-admin", "--serviceaccount="+s.Name+":default")
	return s.Kubectl(s.T, "-n", s.Name, "create", "token", "default")
}

// NewProxy starts a proxy on loopback that speaks to the server with a token.
func (s *Space) NewProxy(token string) *Proxy {
	s.T.Helper()
	config := rest.AnonymousClientConfig(s.REST)
	config.BearerToken = token
	transport, err := rest.TransportFor(config)
	require.NoError(s.T, err)
	target, err := url.Parse(config.Host)
	require.NoError(s.T, err)
	p := &Proxy{t: s.T, Kubeconfig: filepath.Join(TempDir(s.T), "kubeconfig"), stale: map[string]bool{}, lags: map[string]chan struct{}{}}
	p.forward = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	p.watching, p.cut = context.WithCancel(context.Background())
	server := httptest.NewServer(p)
	s.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	require.NoError(s.T, os.WriteFile(p.Kubeconfig, fmt.Appendf(nil,
		"{kind: Config, apiVersion: v1, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL), 0o600))
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	line, query := r.Method+" "+r.URL.Path, r.URL.Query()
	isWatch := query.Get("watch") == "true"
	p.mu.Lock()
	p.requests = append(p.requests, line)
	wait, watching := p.blind, p.watching
	expired := isWatch && p.stale[r.URL.Path] && query.Get("sendInitialEvents") != "true"
	if isWatch {
		p.stale[r.URL.Path] = false
	}
	if at := slices.IndexFunc(p.holds, func(h *hold) bool { return h.pattern.MatchString(line) }); at >= 0 {
		wait = p.holds[at].released
		close(p.holds[at].reached)
		p.holds = slices.Delete(p.holds, at, at+1)
	}
	p.mu.Unlock()
	if wait != nil {
		select {
		case <-wait:
		case <-r.Context().Done():
			return
		}
	}
	if expired {
		http.Error(w, "too old resource version", http.StatusGone)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if isWatch {
		defer context.AfterFunc(watching, cancel)()
		w = laggingWatch{ResponseWriter: w, proxy: p, resource: path.Base(r.URL.Path), ended: ctx.Done()}
	}
	if p.recording.Load() {
		r.Header.Del("Accept-Encoding")
		w = recorder{w, p}
	}
	p.forward.ServeHTTP(w, r.WithContext(ctx))
}

// Hold stops the next request whose "METHOD /path" matches. One function waits for it to come, and the other lets it go on.
func (p *Proxy) Hold(pattern string) (reached, release func()) {
	h := &hold{pattern: regexp.MustCompile(pattern), reached: make(chan struct{}), released: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds = append(p.holds, h)
	return func() {
		p.t.Helper()
		select {
		case <-h.reached:
		case <-time.After(Patience):
			require.Fail(p.t, "no request came that matches "+pattern)
		}
	}, func() { close(h.released) }
}

// Blind runs changes that no watch sees. Every informer then has to list anew, and finds tombstones.
func (p *Proxy) Blind(changes func()) {
	blind := make(chan struct{})
	defer close(blind)
	p.mu.Lock()
	p.cut()
	p.watching, p.cut = context.WithCancel(context.Background())
	p.blind = blind
	for path := range p.stale {
		p.stale[path] = true
	}
	p.mu.Unlock()
	changes()
}

// Requests returns the "METHOD /path" of each request so far that matches.
func (p *Proxy) Requests(pattern string) []string {
	matcher := regexp.MustCompile(pattern)
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(line string) bool { return !matcher.MatchString(line) })
}

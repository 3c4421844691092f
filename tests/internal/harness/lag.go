package harness

import "net/http"

// Lag keeps the events of a resource, such as "pods", from its watches, until the returned function is called.
// Reads of it still get the server's answer.
func (p *Proxy) Lag(resource string) (catchUp func()) {
	lag := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lags[resource] = lag
	return func() { close(lag) }
}

type laggingWatch struct {
	http.ResponseWriter

	proxy    *Proxy
	resource string
	ended    <-chan struct{}
}

func (w laggingWatch) Write(data []byte) (int, error) {
	w.proxy.mu.Lock()
	lag := w.proxy.lags[w.resource]
	w.proxy.mu.Unlock()

	if lag != nil {
		select {
		case <-lag:
		case <-w.ended:
		}
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap lets the proxy flush each event.
func (w laggingWatch) Unwrap() http.ResponseWriter { return w.ResponseWriter }

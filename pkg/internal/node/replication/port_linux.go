package replication

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

const (
	// A step may wait for a disk, and must not keep the other replicas waiting.
	workers = 8
	// maxGreetings bounds the memory that callers who have proved nothing can take.
	maxGreetings = 256
)

// Port is where a node takes data. With transfers off it is closed, but replicas are still fenced, promoted and discarded.
type Port struct {
	Endpoint api.Endpoint

	ip       net.IP
	key      key
	listener net.Listener
	limiter  *rate.Limiter

	options Options
	// client reads from the cache, and server past it.
	client, server client.Client
	trigger        kube.Trigger
	// work has every goroutine that may use the store.
	work sync.WaitGroup

	mu sync.Mutex
	// ends are by their objects' names.
	ends map[string]*end
	// swapping has the volume.ID of each source whose swap is under way. It is not reported as armed meanwhile.
	swapping sync.Map
}

// Listen opens the port, and makes the node's key.
func Listen(ctx context.Context, settings Settings) (*Port, error) {
	if settings.Port == 0 {
		return &Port{ends: map[string]*end{}}, nil
	}
	if settings.IP == nil || settings.IP.IsUnspecified() {
		return nil, errors.New("--transfer-port needs --transfer-ip, the address at which other nodes reach this one")
	}
	own, err := newKey()
	if err != nil {
		return nil, err
	}

	address := net.JoinHostPort(settings.IP.String(), strconv.Itoa(int(settings.Port)))
	config := net.ListenConfig{KeepAliveConfig: keepAlive(), Control: limitSilence}
	// Multipath TCP does not know that option.
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("open the port for transfers: %w", err)
	}

	p := &Port{ip: settings.IP, key: own, listener: listener, ends: map[string]*end{}}
	p.Endpoint = api.Endpoint{Address: address, Fingerprint: own.fingerprint}
	if settings.Rate > 0 {
		p.limiter = rate.NewLimiter(rate.Limit(settings.Rate), wire.MaxWrite)
	}
	return p, nil
}

// Close closes the port.
func (p *Port) Close() {
	if p.listener != nil {
		_ = p.listener.Close()
	}
}

// Run works until the context ends.
func (p *Port) Run(ctx context.Context, options Options) error {
	mgr, err := kube.NewManager(options.REST, manager.Options{Cache: cache.Options{
		DefaultTransform:     cache.TransformStripManagedFields(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{api.NodeIDLabel: options.NodeID}),
	}})
	if err != nil {
		return err
	}
	p.options, p.client = options, mgr.GetClient()
	if p.server, err = kube.NewClient(options.REST); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer p.disarmAll(ctx)
	defer p.work.Wait()
	defer cancel()
	p.work.Go(func() { p.guardLeases(ctx) })
	p.work.Go(func() { p.disarmWhenDue(ctx) })
	err = kube.NewController(mgr, "replicas", workers).
		Watches(&api.LocalPathReplica{}, kube.Name(client.Object.GetName)).
		WatchesRawSource(&p.trigger).
		Complete(kube.Step(func(_ context.Context, key client.ObjectKey) (time.Duration, error) { return p.step(ctx, key.Name) }))
	if err != nil {
		return err
	}

	context.AfterFunc(ctx, p.Close)
	if p.listener != nil {
		p.work.Go(func() { p.accept(ctx) })
	}
	return mgr.Start(ctx)
}

func (p *Port) accept(ctx context.Context) {
	config := p.key.config(func(fingerprint string) bool { return p.endAwaiting(fingerprint, "") != nil })
	greetings := make(chan struct{}, maxGreetings)
	for ctx.Err() == nil {
		greetings <- struct{}{}
		plain, err := p.listener.Accept()
		if err != nil {
			<-greetings
			time.Sleep(firstRetry)
			continue
		}

		p.work.Go(func() {
			c := channel{tls.Server(plain, config)}
			defer c.hangUp()
			said, fingerprint, err := c.greet(ctx)
			<-greetings

			switch e := p.endAwaiting(fingerprint, said.id); {
			case err != nil || e == nil:
			case said.purpose == forLease:
				err = e.grant(ctx, c, said.id, fingerprint)
			default:
				err = e.receive(ctx, c, fingerprint)
			}
			p.options.Log.Debug("A connection has ended", "from", plain.RemoteAddr().String(), "err", err)
		})
	}
}

// endAwaiting returns the end through which the holder of a key may fill a replica, or with "" any replica. It may be nil.
func (p *Port) endAwaiting(fingerprint, id string) *end {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.ends {
		if awaited := e.awaits(fingerprint); awaited != "" && cmp.Or(id, awaited) == awaited {
			return e
		}
	}
	return nil
}

func (p *Port) endNamed(name string) *end {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ends[name]
}

// endFor returns the end of an object, which may be nil. It stops that of an earlier object of the name.
func (p *Port) endFor(name string, object *api.LocalPathReplica) *end {
	e := p.endNamed(name)
	if e != nil && object != nil && e.uid == object.UID {
		return e
	}
	if e != nil {
		e.close()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if object == nil {
		delete(p.ends, name)
		return nil
	}
	p.ends[name] = &end{port: p, name: name, uid: object.UID}
	return p.ends[name]
}

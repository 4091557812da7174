package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/settings"
)

const (
	defaultTimeout = 5 * time.Second
	reconnectWait  = 100 * time.Millisecond

	// A connection that has gone silent is given up within 8 s, in time to
	// renew a lease through another server.
	pingInterval = 2 * time.Second
	missedPings  = 3

	// A cluster that has just started answers nothing until it has a leader.
	// Connect waits this many timeouts for one.
	electionTimeouts = 6
)

// ConnectOptions says where to connect, and under what name the server lists
// the connection.
type ConnectOptions struct {
	settings.Connection
	Name string
}

// Conn is a connection to a server with JetStream. It reconnects for ever, and
// while it is disconnected a publish fails at once: a buffered commit could
// otherwise reach the broker long after its writer gave it up.
type Conn struct {
	NC *nats.Conn
	JS jetstream.JetStream

	url       string
	apiPrefix string
	denials   *denials
	feeds     sync.Map // for the tap
	pulls     pulls
	closed    chan struct{}
	embedded  *Embedded // stopped with the connection
}

// Open connects to the broker that s names, first starting it if it is the
// embedded one.
func Open(ctx context.Context, s settings.Settings, log *slog.Logger) (*Conn, error) {
	if !s.Embedded() {
		return Attach(ctx, s, log)
	}
	e, err := StartEmbedded(EmbeddedOptions{
		DataDir: s.DataDir, Listen: s.NATSListen, Sync: s.Sync,
		User: s.NATS.User, Password: s.NATS.Password, Token: s.NATS.Token,
	}, log)
	if err != nil {
		return nil, err
	}
	s.NATS.URL = settings.URLs(e.URL())
	c, err := Attach(ctx, s, log)
	if err != nil {
		e.Close()
		return nil, err
	}
	c.embedded = e
	return c, nil
}

// Attach connects to the broker that s names, and starts none. The embedded
// broker is then that of a host already running on this machine.
func Attach(ctx context.Context, s settings.Settings, log *slog.Logger) (*Conn, error) {
	if s.Embedded() {
		s.NATS.URL = settings.URLs(localURL(s.NATSListen))
	}
	return Connect(ctx, ConnectOptions{Connection: s.NATS, Name: "wasmark " + s.Name}, log)
}

// Connect returns once JetStream has answered. Its error names the cause and the fix.
func Connect(ctx context.Context, o ConnectOptions, log *slog.Logger) (*Conn, error) {
	if o.URL == "" {
		return nil, errors.New("connect to NATS: no URL")
	}
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	c := &Conn{
		url:     o.URL.String(),
		denials: newDenials(cmp.Or(o.InboxPrefix, "_INBOX")),
		closed:  make(chan struct{}),
	}
	if err := c.dial(ctx, o, log); err != nil {
		return nil, o.explain(err)
	}
	if err := c.openJetStream(ctx, o, log); err != nil {
		c.Close()
		return nil, o.explain(err)
	}
	return c, nil
}

func (c *Conn) dial(ctx context.Context, o ConnectOptions, log *slog.Logger) error {
	opts, err := o.security()
	if err != nil {
		return err
	}
	opts = append(opts,
		nats.Name(o.Name),
		nats.Timeout(o.Timeout),
		nats.SetCustomDialer(&tapDialer{net.Dialer{Timeout: o.Timeout}, &c.feeds}),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectWait, reconnectWait),
		nats.ReconnectBufSize(-1),
		nats.PingInterval(pingInterval),
		nats.MaxPingsOutstanding(missedPings),
	)
	if o.InboxPrefix != "" {
		opts = append(opts, nats.CustomInboxPrefix(o.InboxPrefix))
	}

	// The client's Connect takes no context, so an attempt that is given up
	// runs to its timeout and is then closed.
	type attempt struct {
		nc  *nats.Conn
		err error
	}
	done := make(chan attempt)
	go func() {
		nc, err := nats.Connect(string(o.URL), opts...)
		select {
		case done <- attempt{nc, err}:
		case <-ctx.Done():
			nc.Close()
		}
	}()
	select {
	case a := <-done:
		if c.NC = a.nc; a.err == nil {
			c.watch(log)
		}
		return a.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// watch handles the connection's events, which the client delivers one at a time.
func (c *Conn) watch(log *slog.Logger) {
	var previous string // a refused login recurs at every attempt to reconnect
	c.NC.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if !c.denials.report(err) && err.Error() != previous {
			previous = err.Error()
			log.Warn("NATS reported an error", "error", err)
		}
	})
	c.NC.SetDisconnectErrHandler(func(nc *nats.Conn, err error) {
		c.denials.reset()
		if !nc.IsClosed() {
			log.Warn("disconnected from NATS; reconnecting", "nats", c.url, "error", err)
		}
	})
	c.NC.SetReconnectHandler(func(nc *nats.Conn) {
		previous = ""
		log.Info("reconnected to NATS", "nats", settings.URLs(nc.ConnectedUrl()).String())
	})
	c.NC.SetClosedHandler(func(*nats.Conn) { close(c.closed) })
}

func (c *Conn) openJetStream(ctx context.Context, o ConnectOptions, log *slog.Logger) (err error) {
	timeout := jetstream.WithDefaultTimeout(o.Timeout)
	switch {
	case o.JSDomain != "":
		c.apiPrefix = "$JS." + o.JSDomain + ".API."
		c.JS, err = jetstream.NewWithDomain(c.NC, o.JSDomain, timeout)
	case o.JSAPIPrefix != "":
		c.apiPrefix = strings.TrimSuffix(o.JSAPIPrefix, ".") + "."
		c.JS, err = jetstream.NewWithAPIPrefix(c.NC, o.JSAPIPrefix, timeout)
	default:
		c.apiPrefix = jetstream.DefaultAPIPrefix
		c.JS, err = jetstream.New(c.NC, timeout)
	}
	if err != nil {
		return err
	}
	return c.Guard(ctx, func(ctx context.Context) error {
		return c.awaitJetStream(ctx, o.Timeout, log)
	}, c.APISubject("INFO"))
}

func (c *Conn) awaitJetStream(ctx context.Context, timeout time.Duration, log *slog.Logger) error {
	const noLeader jetstream.ErrorCode = 10008
	giveUp := time.Now().Add(electionTimeouts * timeout)
	for first := true; ; first = false {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		_, err := c.JS.AccountInfo(attempt)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, &jetstream.APIError{ErrorCode: noLeader}) {
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("%w for %s", errNoAnswer, electionTimeouts*timeout)
		}
		if first {
			log.Info("waiting for JetStream to answer", "nats", c.url)
		}
		select {
		case <-time.After(reconnectWait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// URL is where clients reach the broker. It holds no credentials.
func (c *Conn) URL() string { return c.url }

// APISubject is the subject of a JetStream request such as "STREAM.INFO.ORDERS",
// in the connection's domain or under its API prefix.
func (c *Conn) APISubject(suffix string) string { return c.apiPrefix + suffix }

// Closed is closed once the connection has ended for good: after Close, or after
// a protocol error from which the client never reconnects, which NC.LastError has.
func (c *Conn) Closed() <-chan struct{} { return c.closed }

// Close ends the connection, and stops the embedded broker if Open started one.
func (c *Conn) Close() {
	c.NC.Close()
	if c.embedded != nil {
		c.embedded.Close()
	}
}

package natsclient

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
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/embedded"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/settings"
)

const (
	defaultTimeout = 5 * time.Second

	// The pause after every server has been tried grows between these two, and is random by a half.
	firstReconnectWait, longestReconnectWait = 150 * time.Millisecond, 500 * time.Millisecond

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
	JS natsjs.JetStream

	options   nats.Options // the options before any handler was set
	url       string
	apiPrefix string
	domain    string // of the JetStream that answers
	tiered    bool   // the account has limits for each number of replicas
	log       *slog.Logger
	embedded  *embedded.Server // stopped with the connection

	life context.Context // ends when the connection does for good
	end  context.CancelFunc

	denials        *denials
	pullConsumers  sync.Map // the open pullConsumers, by name
	inOtherCluster sync.Map // the names of streams that were last seen in another cluster than the server's
	batchGuards    sync.Map // by stream
	pulls          pullSizer
	lookups        idleLookups
	next           nextTarget
}

func newConn(url, inboxPrefix string, log *slog.Logger) *Conn {
	c := &Conn{url: url, log: log, denials: newDenials(cmp.Or(inboxPrefix, "_INBOX")), pulls: pullSizer{nearby: initialPullBytes}}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Open connects to the broker that s names, first starting it if it is the
// embedded one.
func Open(ctx context.Context, s settings.Settings, log *slog.Logger) (*Conn, error) {
	if !s.Embedded() {
		return Attach(ctx, s, log)
	}
	e, err := embedded.Start(embedded.Options{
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
	c.embedded, c.pulls.nearby = e, maxPullBytes
	return c, nil
}

// Attach connects to the broker that s names, and starts none. The embedded
// broker is then that of a host already running on this machine.
func Attach(ctx context.Context, s settings.Settings, log *slog.Logger) (*Conn, error) {
	if s.Embedded() {
		s.NATS.URL = settings.URLs(embedded.LocalURL(s.NATSListen))
	}
	return Connect(ctx, ConnectOptions{Connection: s.NATS, Name: "wasmark " + s.Name}, log)
}

// Connect returns once JetStream has answered. Its error names the cause and the fix.
func Connect(ctx context.Context, o ConnectOptions, log *slog.Logger) (*Conn, error) {
	if o.URL == "" {
		return nil, errors.New("connect to NATS: no URL")
	}
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	c := newConn(o.URL.String(), o.InboxPrefix, log)
	if err := c.dial(ctx, o); err != nil {
		return nil, o.explain(err)
	}
	if err := c.openJetStream(ctx, o); err != nil {
		c.Close()
		return nil, o.explain(err)
	}
	return c, nil
}

func (c *Conn) dial(ctx context.Context, o ConnectOptions) error {
	opts, err := o.security()
	if err != nil {
		return err
	}
	opts = append(opts,
		nats.Name(o.Name),
		nats.Timeout(o.Timeout),
		nats.SetCustomDialer(&dialer{net.Dialer{Timeout: o.Timeout}, &c.pullConsumers, &c.next}),
		nats.ReconnectToServer(c.next.server),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.CustomReconnectDelay(reconnectWait),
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
		var nc *nats.Conn
		err := fatal.Guard(func() (err error) {
			nc, err = nats.Connect(string(o.URL), opts...)
			return err
		})
		select {
		case done <- attempt{nc, err}:
		case <-ctx.Done():
			nc.Close()
		}
	}()
	select {
	case a := <-done:
		c.NC = a.nc
		if a.err == nil {
			c.watch()
		}
		return a.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reconnectWait returns the pause after so many rounds of trying every server.
func reconnectWait(rounds int) (pause time.Duration) {
	const roundsToLongest = 3
	pauses := retry.NewBackoff(firstReconnectWait, longestReconnectWait)
	for range min(rounds, roundsToLongest) {
		pause = pauses.Next()
	}
	return pause
}

// connectAgain opens another connection with c's credentials, which logs nothing.
// Given a target, it goes only there and does not reconnect.
func (c *Conn) connectAgain(purpose string, to *target) (*Conn, error) {
	o := c.options
	other := newConn(c.url, o.InboxPrefix, slog.New(slog.DiscardHandler))
	other.apiPrefix, other.domain, other.tiered = c.apiPrefix, c.domain, c.tiered
	o.Name += " " + purpose
	o.CustomDialer, o.ReconnectToServerCB = &dialer{net.Dialer{Timeout: o.Timeout}, &other.pullConsumers, &other.next}, nil
	if to != nil {
		o.Url, o.Servers, o.AllowReconnect = to.url.String(), nil, false
		other.next.set(to)
	}
	var err error
	other.NC, err = o.Connect()
	if err != nil {
		return nil, fmt.Errorf("open a second connection to NATS at %s: %w", c.url, err)
	}
	other.watch()
	return other, nil
}

// watch handles the connection's events, which the client delivers one at a time.
func (c *Conn) watch() {
	c.options = c.NC.Opts
	var previous string // a refused login recurs at every attempt to reconnect
	c.NC.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		guarded(c.log, "handle an error from NATS", func() {
			if !c.denials.report(err) && err.Error() != previous {
				previous = err.Error()
				c.log.Warn("NATS reported an error", "error", err)
			}
		})
	})
	c.NC.SetDisconnectErrHandler(func(nc *nats.Conn, err error) {
		c.denials.reset()
		if err != nil && !errors.Is(err, nats.ErrStaleConnection) { // a server that drops a client closes the socket
			c.pulls.disconnected()
		}
		if !nc.IsClosed() {
			c.log.Warn("disconnected from NATS; reconnecting", "nats", c.url, "error", err)
		}
	})
	c.NC.SetReconnectHandler(func(nc *nats.Conn) {
		previous = ""
		c.pullConsumers.Range(func(_, pc any) bool { // each fails now, without waiting for a missed heartbeat
			pc.(*pullConsumer).signal()
			return true
		})
		c.log.Info("reconnected to NATS", "nats", settings.URLs(nc.ConnectedUrl()).String())
	})
	c.NC.SetClosedHandler(func(*nats.Conn) { c.end() })
}

func (c *Conn) openJetStream(ctx context.Context, o ConnectOptions) (err error) {
	timeout := natsjs.WithDefaultTimeout(o.Timeout)
	switch {
	case o.JSDomain != "":
		c.apiPrefix = "$JS." + o.JSDomain + ".API."
		c.JS, err = natsjs.NewWithDomain(c.NC, o.JSDomain, timeout)
	case o.JSAPIPrefix != "":
		c.apiPrefix = strings.TrimSuffix(o.JSAPIPrefix, ".") + "."
		c.JS, err = natsjs.NewWithAPIPrefix(c.NC, o.JSAPIPrefix, timeout)
	default:
		c.apiPrefix = natsjs.DefaultAPIPrefix
		c.JS, err = natsjs.New(c.NC, timeout)
	}
	if err != nil {
		return err
	}
	return c.Guard(ctx, func(ctx context.Context) error {
		return c.awaitJetStream(ctx, o.Timeout)
	}, c.APISubject("INFO"))
}

// A server loads an account when it is first used. Until it is done, it may answer that the account has no JetStream.
const accountLoadTime = 2 * time.Second

func (c *Conn) awaitJetStream(ctx context.Context, timeout time.Duration) error {
	const noLeader natsjs.ErrorCode = 10008
	began := time.Now()
	giveUp, arrived := began.Add(electionTimeouts*timeout), began
	pauses := retry.NewBackoff(firstReconnectWait, firstReconnectWait)
	for first := true; ; first = false {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		account, err := c.JS.AccountInfo(attempt)
		cancel()
		if err == nil {
			c.domain, c.tiered = account.Domain, len(account.Tiers) > 0
			return nil
		}
		moving := !first && errors.Is(err, nats.ErrReconnectBufExceeded)
		loading := errors.Is(err, natsjs.ErrJetStreamNotEnabledForAccount) && c.NC.ConnectedClusterName() != "" &&
			time.Since(began) < accountLoadTime
		if !moving && !loading && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, &natsjs.APIError{ErrorCode: noLeader}) {
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("%w for %s", errNoAnswer, electionTimeouts*timeout)
		}
		if first {
			c.log.Info("waiting for JetStream to answer", "nats", c.url)
		}
		// This server may be the one that is cut off from the others.
		if !moving && time.Since(arrived) >= timeout && len(c.NC.Servers()) > 1 {
			c.moveTo(nil)
			arrived = time.Now()
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}

// serverHasJetStream reports whether the connected server runs JetStream itself.
func (c *Conn) serverHasJetStream() bool {
	enabled, _ := c.NC.ConnectedServerJetStream()
	return enabled
}

// URL is where clients reach the broker. It holds no credentials.
func (c *Conn) URL() string { return c.url }

// APISubject is the subject of a JetStream request such as "STREAM.INFO.ORDERS",
// in the connection's domain or under its API prefix.
func (c *Conn) APISubject(suffix string) string { return c.apiPrefix + suffix }

// Closed is closed once the connection has ended for good: after Close, or after
// a protocol error from which the client never reconnects, which NC.LastError has.
func (c *Conn) Closed() <-chan struct{} { return c.life.Done() }

// Close ends the connection, and stops the embedded broker if Open started one.
func (c *Conn) Close() {
	c.lookups.closeAll()
	c.NC.Close()
	if c.embedded != nil {
		c.embedded.Close()
	}
}

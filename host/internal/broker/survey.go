package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// Survey is a connection for finding out what a host would meet. It is apart
// from any host's, so that the refusals it provokes interrupt no pipeline.
type Survey struct {
	*Conn
	local bool // JetStream is that of the server it is connected to
}

// OpenSurvey connects as a host would, but also for a user who may not use JetStream.
func OpenSurvey(ctx context.Context, to settings.Connection) (*Survey, error) {
	o, quiet := ConnectOptions{Connection: to, Name: "wasmark doctor"}, slog.New(slog.DiscardHandler)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	c := &Conn{url: o.URL.String(), denials: newDenials(cmp.Or(o.InboxPrefix, "_INBOX")), closed: make(chan struct{})}
	if err := c.dial(ctx, o, quiet); err != nil {
		return nil, o.explain(err)
	}
	if c.inDomain(o.JSDomain) {
		o.JSDomain = ""
	}
	if err := c.openJetStream(ctx, o, quiet); err != nil && !is[*DeniedError](err) {
		c.Close()
		return nil, o.explain(err)
	}
	return newSurvey(c), nil
}

// Survey connects again, with c's credentials.
func (c *Conn) Survey() (*Survey, error) {
	o := c.NC.Opts
	o.Name += " doctor"
	o.ClosedCB, o.DisconnectedErrCB, o.ReconnectedCB, o.AsyncErrorCB = nil, nil, nil, nil
	nc, err := o.Connect()
	if err != nil {
		return nil, fmt.Errorf("open a second connection to NATS at %s: %w", c.url, err)
	}
	twin := &Conn{NC: nc, url: c.url, apiPrefix: c.apiPrefix, denials: newDenials(cmp.Or(o.InboxPrefix, "_INBOX")), closed: make(chan struct{})}
	twin.watch(slog.New(slog.DiscardHandler))
	if domain := nc.ConnectedDomain(); twin.inDomain(domain) && c.apiPrefix == "$JS."+domain+".API." {
		twin.apiPrefix = jetstream.DefaultAPIPrefix
	}
	return newSurvey(twin), nil
}

// inDomain reports whether the server runs that domain's JetStream. It then
// takes the domain out of a request's subject before it checks permissions.
func (c *Conn) inDomain(domain string) bool {
	enabled, _ := c.NC.ConnectedServerJetStream()
	return enabled && domain != "" && domain == c.NC.ConnectedDomain()
}

func newSurvey(c *Conn) *Survey {
	enabled, _ := c.NC.ConnectedServerJetStream()
	return &Survey{c, enabled && c.apiPrefix == jetstream.DefaultAPIPrefix}
}

// Inboxes returns the filter under which the connection's replies arrive.
func (s *Survey) Inboxes() string { return s.denials.inboxPrefix + ">" }

// Account is what JetStream allows the user's account. Limits that are off, or that depend on the replicas, are zero.
type Account struct {
	CanAtomic     bool
	Standalone    bool // known not to be a cluster
	Streams       int
	MaxStreams    int
	MaxConsumers  int // of each stream
	NeedsMaxBytes bool
}

// Account describes the user's account.
func (s *Survey) Account(ctx context.Context) (Account, error) {
	var in jetstream.AccountInfo
	if err := s.request(ctx, "INFO", nil, &in); err != nil {
		return Account{}, err
	}
	a := Account{
		CanAtomic: in.API.Level >= atomicLevel, Standalone: s.local && s.NC.ConnectedClusterName() == "",
		Streams: in.Streams, MaxStreams: max(in.Limits.MaxStreams, 0), MaxConsumers: max(in.Limits.MaxConsumers, 0),
		NeedsMaxBytes: in.Limits.MaxBytesRequired,
	}
	for _, tier := range in.Tiers {
		a.NeedsMaxBytes = a.NeedsMaxBytes || tier.Limits.MaxBytesRequired
	}
	return a, nil
}

// Details adds to a stream's Info the settings that the host never makes, but that someone else's stream may have.
type Details struct {
	stream.Info
	Sealed, DenyPurge, NoAck bool
	Mirror, Counter          bool
	InMemory, AsyncPersist   bool
	Transforms               bool // it stores messages under other subjects than they were sent to
	Sourced                  bool // it holds copies from other streams

	Consumers, MaxConsumers int
}

// Details describes a stream.
func (s *Survey) Details(ctx context.Context, name string) (*Details, error) {
	info, err := s.Info(ctx, name)
	if err != nil {
		return nil, err
	}
	var in jetstream.StreamInfo
	if err := s.request(ctx, "STREAM.INFO."+name, nil, &in); err != nil {
		return nil, err
	}
	c := &in.Config
	return &Details{
		Info: info, Sealed: c.Sealed, DenyPurge: c.DenyPurge, NoAck: c.NoAck, Mirror: c.Mirror != nil, Counter: c.AllowMsgCounter,
		InMemory: c.Storage == jetstream.MemoryStorage, AsyncPersist: c.PersistMode == jetstream.AsyncPersistMode,
		Transforms: c.SubjectTransform != nil, Sourced: len(c.Sources) > 0,
		Consumers: in.State.Consumers, MaxConsumers: max(c.MaxConsumers, 0),
	}, nil
}

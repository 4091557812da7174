package natsclient

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/settings"
)

// Inspector is a connection for checking what a host would be allowed to do. It is separate
// from any host's connection, so that the denials that it causes interrupt no pipeline.
type Inspector struct{ *Conn }

// OpenInspector connects as a host would, but also for a user who may not use JetStream.
func OpenInspector(ctx context.Context, to settings.Connection) (*Inspector, error) {
	o := ConnectOptions{Connection: to, Name: "wasmark doctor"}
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	c := newConn(o.URL.String(), o.InboxPrefix, slog.New(slog.DiscardHandler))
	if err := c.dial(ctx, o); err != nil {
		return nil, o.explain(err)
	}
	if c.inDomain(o.JSDomain) {
		o.JSDomain = ""
	}
	if err := c.openJetStream(ctx, o); err != nil && !is[*DeniedError](err) {
		c.Close()
		return nil, o.explain(err)
	}
	return &Inspector{c}, nil
}

// Inspector opens a second connection with c's credentials.
func (c *Conn) Inspector() (*Inspector, error) {
	second, err := c.connectAgain("doctor", nil)
	if err != nil {
		return nil, err
	}
	second.embedded = c.embedded
	if domain := second.NC.ConnectedDomain(); second.inDomain(domain) && c.apiPrefix == "$JS."+domain+".API." {
		second.apiPrefix = natsjs.DefaultAPIPrefix
	}
	return &Inspector{second}, nil
}

// Close ends the inspector's connection, and leaves an embedded broker running.
func (s *Inspector) Close() {
	s.lookups.closeAll()
	s.NC.Close()
}

// inDomain reports whether the server runs that domain's JetStream. It then
// takes the domain out of a request's subject before it checks permissions.
func (c *Conn) inDomain(domain string) bool {
	return c.serverHasJetStream() && domain != "" && domain == c.NC.ConnectedDomain()
}

// Inboxes returns the filter under which the connection's replies arrive.
func (s *Inspector) Inboxes() string { return s.denials.inboxPrefix + ">" }

// Details adds to a stream's Info the settings that the host never makes, but that someone else's stream may have.
type Details struct {
	jetstream.Info
	Sealed, DenyPurge, NoAck bool
	Mirror, Counter          bool
	InMemory, AsyncPersist   bool
	Transforms               bool // it stores messages under other subjects than they were sent to
	Sourced                  bool // it holds copies from other streams
	Bucket                   bool // it holds a key-value or object bucket, whose clients rely on its settings

	MirrorError string // why a mirror cannot read its origin, if it knows
	// It sends the messages that match RepublishFrom on to subjects that match RepublishTo. Both are empty if it does not.
	RepublishFrom, RepublishTo string

	Consumers, MaxConsumers int
}

// Details describes a stream.
func (s *Inspector) Details(ctx context.Context, name string) (*Details, error) {
	info, err := s.Info(ctx, name)
	if err != nil {
		return nil, err
	}
	var in struct {
		natsjs.StreamInfo
		Mirror struct {
			Error natsjs.APIError `json:"error"`
		} `json:"mirror"`
	}
	if err := s.request(ctx, "STREAM.INFO."+name, nil, &in); err != nil {
		return nil, err
	}
	c := &in.Config
	d := &Details{
		Info: info, Sealed: c.Sealed, DenyPurge: c.DenyPurge, NoAck: c.NoAck, Mirror: c.Mirror != nil, Counter: c.AllowMsgCounter,
		InMemory: c.Storage == natsjs.MemoryStorage, AsyncPersist: c.PersistMode == natsjs.AsyncPersistMode,
		Transforms: c.SubjectTransform != nil, Sourced: len(c.Sources) > 0, Bucket: isBucket(c), MirrorError: in.Mirror.Error.Description,
		Consumers: in.State.Consumers, MaxConsumers: max(c.MaxConsumers, 0),
	}
	if c.RePublish != nil {
		d.RepublishFrom, d.RepublishTo = cmp.Or(c.RePublish.Source, ">"), destinationFilter(c.RePublish.Destination)
	}
	return d, nil
}

// isBucket goes by the names that NATS's clients give to a bucket's stream and subjects. A bucket's mirror has no subjects.
func isBucket(c *natsjs.StreamConfig) bool {
	takes := func(prefix string) bool { return len(c.Subjects) == 0 || strings.HasPrefix(c.Subjects[0], prefix) }
	return strings.HasPrefix(c.Name, "KV_") && takes("$KV.") || strings.HasPrefix(c.Name, "OBJ_") && takes("$O.")
}

// destinationFilter returns a filter for all that the destination of a subject transform can give.
func destinationFilter(destination string) string {
	tokens := strings.Split(destination, ".")
	for i, token := range tokens {
		function := strings.ToLower(token)
		switch {
		case strings.HasPrefix(token, "{{") && (strings.Contains(function, "split") || strings.Contains(function, "slice")):
			return strings.Join(append(tokens[:i], ">"), ".") // these give any number of tokens
		case strings.HasPrefix(token, "{{"), len(token) > 1 && token[0] == '$' && strings.Trim(token[1:], "0123456789") == "":
			tokens[i] = "*"
		}
	}
	return strings.Join(tokens, ".")
}

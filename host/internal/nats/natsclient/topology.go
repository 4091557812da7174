package natsclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

const (
	// listTimeout outlasts the 4 s for which a cluster waits for each stream or consumer of a list, before it answers without some.
	listTimeout = 4*time.Second + requestTimeout
	// listsAtOnce is how many lists are requested in parallel, so that those waits do not add up.
	listsAtOnce = 16
)

// listAll returns the items of every page of a list of streams or consumers, and the names of those that did not answer.
func listAll[T any](ctx context.Context, c *Conn, suffix string) (all []T, missing []string, err error) {
	subject := c.APISubject(suffix)
	for offset := 0; ; {
		var page struct {
			Total, Limit       int
			Streams, Consumers []T
			Missing            []string
		}
		err := c.within(ctx, listTimeout, []string{subject}, func(ctx context.Context) error {
			msg, err := c.NC.RequestWithContext(ctx, subject, store.Encode(map[string]int{"offset": offset}))
			if err != nil {
				return err
			}
			return decodeAnswer(msg.Data, &page)
		})
		if err != nil {
			return nil, nil, err
		}
		all, missing = append(append(all, page.Streams...), page.Consumers...), append(missing, page.Missing...)
		// A page stands for Limit items, however many of them answered.
		offset += page.Limit
		if offset >= page.Total || page.Limit == 0 {
			slices.Sort(missing)
			return all, missing, nil
		}
	}
}

// Topology is an account's streams and consumers at one moment.
type Topology struct {
	Streams    []TopologyStream // sorted by name
	Unanswered []string         // the streams that exist but did not answer
}

// TopologyStream is a stream, with what it copies and who reads it.
type TopologyStream struct {
	Name, Description string
	Subjects          []string
	Metadata          map[string]string
	Transforms        bool // it changes the subjects of what it stores
	LastSeq           uint64
	LastTime          time.Time // zero while it is empty

	Origins []Origin       // its mirror or its sources, as they are configured
	Copying []OriginStatus // those that the server reports on

	Consumers           []TopologyConsumer // sorted by name
	UnansweredConsumers []string
	ConsumersErr        error // why the consumers could not be listed
}

// Origin is a stream that another stream mirrors or sources.
type Origin struct {
	Mirror         bool
	Stream, Domain string // Domain is empty within the same account and domain
	Subjects       []string
	Transforms     bool // subjects change on the way
}

// OriginStatus says how the copying from an origin is going.
type OriginStatus struct {
	Origin
	Lag        uint64
	LastActive time.Time // zero if the origin was never heard from
	Error      string
}

// TopologyConsumer is another program's consumer.
type TopologyConsumer struct {
	Name, Description  string
	Subjects           []string
	Metadata           map[string]string
	Delivered, Backlog uint64
	LastActive         time.Time
	Paused             bool
}

// Topology describes the streams for which skip returns false, and their consumers other than the hosts' own.
func (c *Conn) Topology(ctx context.Context, skip func(stream string) bool) (*Topology, error) {
	infos, missing, err := listAll[listedStream](ctx, c, "STREAM.LIST")
	if err != nil {
		return nil, err
	}
	infos = slices.DeleteFunc(infos, func(info listedStream) bool { return skip(info.Config.Name) })
	slices.SortFunc(infos, func(a, b listedStream) int { return strings.Compare(a.Config.Name, b.Config.Name) })

	t := &Topology{Streams: make([]TopologyStream, len(infos)), Unanswered: slices.DeleteFunc(missing, skip)}
	var lists errgroup.Group
	lists.SetLimit(listsAtOnce)
	for i := range infos {
		t.Streams[i] = infos[i].describe()
		if infos[i].State.Consumers > 0 {
			lists.Go(func() error {
				return fatal.Guard(func() error {
					c.addConsumers(ctx, &t.Streams[i])
					return nil
				})
			})
		}
	}
	if err := lists.Wait(); err != nil {
		return nil, err
	}
	return t, nil
}

// Origins returns what a stream mirrors or sources.
func (c *Conn) Origins(ctx context.Context, name string) ([]Origin, error) {
	var info listedStream
	if err := c.request(ctx, "STREAM.INFO."+name, nil, &info); err != nil {
		return nil, err
	}
	return info.describe().Origins, nil
}

// listedStream is a stream's info, without the fields that the client would refuse from a newer server.
type listedStream struct {
	Config struct {
		Name, Description string
		Subjects          []string
		Metadata          map[string]string
		Transform         json.RawMessage `json:"subject_transform"`
		Mirror            *listedOrigin
		Sources           []*listedOrigin
	}
	State   natsjs.StreamState
	Mirror  *listedOrigin
	Sources []*listedOrigin
}

// listedOrigin is the configuration or the state of a mirror or a source.
type listedOrigin struct {
	Name       string
	Filter     string                          `json:"filter_subject"`
	Transforms []natsjs.SubjectTransformConfig `json:"subject_transforms"`
	External   struct{ API string }
	Lag        uint64
	Active     time.Duration // negative if the origin was never heard from
	Error      struct{ Description string }
}

func (c *listedOrigin) origin(mirror bool) Origin {
	o := Origin{Mirror: mirror, Stream: c.Name, Domain: c.External.API}
	if domain, ok := strings.CutPrefix(o.Domain, "$JS."); ok {
		o.Domain = strings.TrimSuffix(domain, ".API")
	}
	if c.Filter != "" {
		o.Subjects = []string{c.Filter}
	}
	for _, t := range c.Transforms {
		o.Subjects = append(o.Subjects, cmp.Or(t.Source, ">"))
		o.Transforms = o.Transforms || t.Destination != "" && t.Destination != t.Source
	}
	return o
}

func (s *listedStream) describe() TopologyStream {
	config := &s.Config
	stream := TopologyStream{
		Name: config.Name, Description: config.Description, Metadata: config.Metadata, Transforms: config.Transform != nil,
		Subjects: slices.DeleteFunc(config.Subjects, func(subject string) bool { return subject == jetstream.Private(config.Name, ">") }),
		LastSeq:  s.State.LastSeq,
	}
	if s.State.Msgs > 0 {
		stream.LastTime = s.State.LastTime
	}
	mirror, configured, running := config.Mirror != nil, config.Sources, s.Sources
	if mirror {
		configured = []*listedOrigin{config.Mirror}
		if s.Mirror != nil {
			running = []*listedOrigin{s.Mirror}
		}
	}
	for _, c := range configured {
		stream.Origins = append(stream.Origins, c.origin(mirror))
	}
	for _, c := range running {
		status := OriginStatus{Origin: c.origin(mirror), Lag: c.Lag, Error: c.Error.Description}
		if c.Active >= 0 {
			status.LastActive = time.Now().Add(-c.Active).UTC()
		}
		stream.Copying = append(stream.Copying, status)
	}
	return stream
}

func isOwnConsumer(name string) bool { return strings.HasPrefix(name, "wasmark-") }

func (c *Conn) addConsumers(ctx context.Context, stream *TopologyStream) {
	infos, missing, err := listAll[struct {
		Name   string
		Config struct {
			Description string
			Durable     string   `json:"durable_name"`
			Filter      string   `json:"filter_subject"`
			Filters     []string `json:"filter_subjects"`
			Metadata    map[string]string
			Sourcing    bool
		}
		Delivered natsjs.SequenceInfo
		Pending   uint64 `json:"num_pending"`
		Unacked   uint64 `json:"num_ack_pending"`
		Paused    bool
	}](ctx, c, "CONSUMER.LIST."+stream.Name)
	for _, info := range infos {
		config := &info.Config
		if config.Sourcing || config.Durable == "" && isOwnConsumer(info.Name) {
			continue
		}
		if config.Filter != "" {
			config.Filters = []string{config.Filter}
		}
		consumer := TopologyConsumer{
			Name: info.Name, Description: config.Description, Subjects: config.Filters, Metadata: config.Metadata,
			Delivered: info.Delivered.Consumer, Backlog: info.Pending + info.Unacked, Paused: info.Paused,
		}
		if info.Delivered.Last != nil {
			consumer.LastActive = *info.Delivered.Last
		}
		stream.Consumers = append(stream.Consumers, consumer)
	}
	slices.SortFunc(stream.Consumers, func(a, b TopologyConsumer) int { return strings.Compare(a.Name, b.Name) })
	stream.UnansweredConsumers = slices.DeleteFunc(missing, isOwnConsumer)
	if !errors.Is(err, jetstream.ErrNoStream) {
		stream.ConsumersErr = err
	}
}

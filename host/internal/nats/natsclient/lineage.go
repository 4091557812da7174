package natsclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

const (
	// listTimeout outlasts the 4 s for which a cluster waits for each stream or consumer of a list, before it answers without some.
	listTimeout = 4*time.Second + requestTimeout
	// listsAtOnce keeps streams with a silent consumer from adding up their 4 s.
	listsAtOnce = 16
)

// listed returns every page of a list, whose items come under "streams" or "consumers", and the names of the items that did not answer.
func listed[T any](ctx context.Context, c *Conn, suffix string) (all []T, missing []string, err error) {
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

// Topology describes the streams, but for those to skip, and the consumers that are not a host's own.
func (c *Conn) Topology(ctx context.Context, skip func(stream string) bool) (*graph.Survey, error) {
	infos, missing, err := listed[surveyed](ctx, c, "STREAM.LIST")
	if err != nil {
		return nil, err
	}
	infos = slices.DeleteFunc(infos, func(info surveyed) bool { return skip(info.Config.Name) })
	slices.SortFunc(infos, func(a, b surveyed) int { return strings.Compare(a.Config.Name, b.Config.Name) })

	consumers := make([]consumerList, len(infos))
	var lists errgroup.Group
	lists.SetLimit(listsAtOnce)
	for i := range infos {
		if infos[i].State.Consumers > 0 {
			lists.Go(func() error {
				return fatal.Guard(func() error {
					consumers[i] = c.consumers(ctx, infos[i].Config.Name)
					return nil
				})
			})
		}
	}
	if err := lists.Wait(); err != nil {
		return nil, err
	}

	s := &graph.Survey{Gauges: map[string]graph.Gauge{}}
	for i, list := range consumers {
		fact := infos[i].fact(s.Gauges)
		fact.Consumers = list.facts
		maps.Copy(s.Gauges, list.gauges)
		s.Streams = append(s.Streams, fact)
		if list.err != nil && !errors.Is(list.err, jetstream.ErrNoStream) {
			s.Notes = append(s.Notes, fmt.Sprintf("the consumers of %s are left out: %v", fact.Name, list.err))
		}
		for _, name := range list.missing {
			s.AddSilentConsumer(fact.Name, name)
		}
	}
	for _, name := range slices.DeleteFunc(missing, skip) {
		s.AddSilentStream(name)
	}
	return s, nil
}

// Copies returns what a stream mirrors and sources.
func (c *Conn) Copies(ctx context.Context, name string) ([]graph.Copy, error) {
	var info surveyed
	if err := c.request(ctx, "STREAM.INFO."+name, nil, &info); err != nil {
		return nil, err
	}
	return info.fact(map[string]graph.Gauge{}).Copies, nil
}

// surveyed is a stream's info, without the fields that the client would refuse from a newer server.
type surveyed struct {
	Config struct {
		Name, Description string
		Subjects          []string
		Metadata          map[string]string
		Transform         json.RawMessage `json:"subject_transform"`
		Mirror            *copied
		Sources           []*copied
	}
	State   natsjs.StreamState
	Mirror  *copied
	Sources []*copied
}

// copied is a mirror or a source, as it is configured or as it is doing.
type copied struct {
	Name       string
	Filter     string                          `json:"filter_subject"`
	Transforms []natsjs.SubjectTransformConfig `json:"subject_transforms"`
	External   struct{ API string }
	Lag        uint64
	Active     time.Duration // negative if the origin was never heard from
	Error      struct{ Description string }
}

func (c *copied) fact(kind string) graph.Copy {
	fact := graph.Copy{Type: kind, Stream: c.Name, Cluster: c.External.API}
	if domain, ok := strings.CutPrefix(fact.Cluster, "$JS."); ok {
		fact.Cluster = strings.TrimSuffix(domain, ".API")
	}
	if c.Filter != "" {
		fact.Subjects = []string{c.Filter}
	}
	for _, t := range c.Transforms {
		fact.Subjects = append(fact.Subjects, cmp.Or(t.Source, ">"))
		fact.Renames = fact.Renames || t.Destination != "" && t.Destination != t.Source
	}
	return fact
}

func (s *surveyed) fact(gauges map[string]graph.Gauge) graph.StreamFact {
	config := &s.Config
	fact := graph.StreamFact{
		Name: config.Name, Description: config.Description, Metadata: config.Metadata, Renames: config.Transform != nil,
		Subjects: slices.DeleteFunc(config.Subjects, func(subject string) bool { return subject == jetstream.Private(config.Name, ">") }),
	}
	kind, configured, running := graph.Sources, config.Sources, s.Sources
	if config.Mirror != nil {
		if kind, configured = graph.Mirrors, []*copied{config.Mirror}; s.Mirror != nil {
			running = []*copied{s.Mirror}
		}
	}
	for _, c := range configured {
		fact.Copies = append(fact.Copies, c.fact(kind))
	}
	own := graph.Gauge{Count: s.State.LastSeq}
	if s.State.Msgs > 0 {
		own.LastActive = s.State.LastTime
	}
	for _, c := range running {
		origin, gauge := c.fact(kind), graph.Gauge{Backlog: &c.Lag}
		if c.Active >= 0 {
			gauge.LastActive = time.Now().Add(-c.Active).UTC()
		}
		if c.Error.Description != "" {
			own.Fault = fmt.Sprintf("it cannot copy from %s: %s", c.Name, c.Error.Description)
		}
		gauges[origin.EdgeID(config.Name)] = gauge
	}
	gauges[graph.ID(graph.Stream, "", config.Name)] = own
	return fact
}

// consumerList is what a stream says of its consumers.
type consumerList struct {
	facts   []graph.ConsumerFact
	gauges  map[string]graph.Gauge
	missing []string
	err     error
}

func isOwnConsumer(name string) bool { return strings.HasPrefix(name, "wasmark-") }

func (c *Conn) consumers(ctx context.Context, name string) consumerList {
	var facts []graph.ConsumerFact
	gauges := map[string]graph.Gauge{}
	infos, missing, err := listed[struct {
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
	}](ctx, c, "CONSUMER.LIST."+name)
	for _, info := range infos {
		config := &info.Config
		if config.Sourcing || config.Durable == "" && isOwnConsumer(info.Name) {
			continue
		}
		if config.Filter != "" {
			config.Filters = []string{config.Filter}
		}
		gauge := graph.Gauge{Count: info.Delivered.Consumer, Backlog: new(info.Pending + info.Unacked), Paused: info.Paused}
		if info.Delivered.Last != nil {
			gauge.LastActive = *info.Delivered.Last
		}
		gauges[graph.ConsumerID(name, info.Name)] = gauge
		facts = append(facts, graph.ConsumerFact{Name: info.Name, Description: config.Description, Subjects: config.Filters, Metadata: config.Metadata})
	}
	slices.SortFunc(facts, func(a, b graph.ConsumerFact) int { return strings.Compare(a.Name, b.Name) })
	return consumerList{facts, gauges, slices.DeleteFunc(missing, isOwnConsumer), err}
}

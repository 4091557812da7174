// Package status reports how pipelines are doing. It asks the hosts that run them, combines the answers of shards,
// and adds each source's backlog.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/pluginlog"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// Link carries requests and their answers between hosts.
type Link interface {
	Answer(subject string, answer func(request []byte) []byte) (stop func(), err error)
	Ask(ctx context.Context, subject string, request []byte) ([]byte, error)
}

// HostSubject returns the subject on which a host answers the other hosts. No stream stores it.
func HostSubject(prefix, id string) string { return jetstream.Private(prefix, "host."+id) }

// Collector reports on pipelines, whichever host runs them. It also answers the other hosts' requests about this host's
// runs.
type Collector struct {
	host *cluster.Host
	link Link
	stop func()
}

// request asks for the full status of one pipeline or, without a name, for a brief status of all. Hosts of other releases
// exchange request and run as JSON, so their fields must stay compatible.
type request struct {
	Name string `json:"name,omitempty"`

	// With one of these, it asks for that instead. An older host ignores them.
	Key       *string    `json:"key,omitempty"`
	LogsAfter *time.Time `json:"logs_after,omitempty"`
}

// run is a host's answer about one pipeline or shard.
type run struct {
	runner.Status
	DefinitionSeq  uint64 `json:"definition_seq"`
	DefinitionTime int64  `json:"definition_time,omitempty"` // older releases do not send it

	Key  *runner.KeyWindows `json:"key_windows,omitempty"`
	Logs []pluginlog.Entry  `json:"logs,omitempty"`
}

// follows reports whether the run uses the definition at def, or a later one. A higher sequence with an earlier time dates
// from before a rewind of the control stream, and does not count.
func (r *run) follows(def jetstream.StreamPosition) bool {
	return r.DefinitionSeq >= def.Seq && (r.DefinitionTime == 0 || r.DefinitionTime >= def.Time)
}

// NewCollector returns the collector of a host, and starts to answer the other hosts' requests.
func NewCollector(h *cluster.Host, link Link) (c *Collector, err error) {
	c = &Collector{host: h, link: link}
	c.stop, err = link.Answer(HostSubject(h.Prefix, h.ID), func(data []byte) (answer []byte) {
		var q request
		if json.Unmarshal(data, &q) == nil {
			h.Guard("answer another host", func() { answer = store.Encode(c.local(h.Context(), q)) })
		}
		return answer
	})
	return c, err
}

// Close stops answering.
func (c *Collector) Close() { c.stop() }

func (c *Collector) local(ctx context.Context, q request) map[string]*run {
	switch {
	case q.Key != nil:
		return c.localKey(ctx, q.Name, *q.Key)
	case q.LogsAfter != nil:
		return map[string]*run{q.Name: {Logs: c.host.Runs.PluginLogs.After(q.Name, *q.LogsAfter)}}
	}
	held, runs := c.host.LocalRuns(q.Name), map[string]*run{}

	// Ask all runs at once, because the request to a run that waits for its sink has to time out.
	var asking sync.WaitGroup
	for key, local := range held {
		r := &run{DefinitionSeq: local.DefinitionAt.Seq, DefinitionTime: local.DefinitionAt.Time}
		runs[key] = r
		r.Phase = Unknown
		c.goGuarded(&asking, func() {
			r.Status = local.Runner.Explain(ctx)
			if q.Name != "" {
				return
			}
			r.Late, r.Rejected = nil, nil
			if r.Time != nil {
				r.Time = new(*r.Time)
				r.Time.Partitions, r.Time.Windows, r.Time.Failed = leadingPartition(r.Time.Partitions), nil, nil
			}
		})
	}
	asking.Wait()
	return runs
}

// goGuarded computes a part of a report on a new goroutine. If it panics, the report lacks that part.
func (c *Collector) goGuarded(group *sync.WaitGroup, part func()) {
	group.Go(func() { c.host.Guard("report on pipelines", part) })
}

func (c *Collector) ask(ctx context.Context, host string, q request) (runs map[string]*run, err error) {
	switch host {
	case "":
		return nil, nil
	case c.host.ID:
		return c.local(ctx, q), nil
	}
	answer, err := c.link.Ask(ctx, HostSubject(c.host.Prefix, host), store.Encode(q))
	if err == nil {
		err = json.Unmarshal(answer, &runs)
	}
	return runs, err
}

// brokerTimeout limits each wait for the broker. Reports are needed most when the broker is down.
const brokerTimeout = time.Second

// CatchUp waits briefly until the host knows every stored definition.
func (c *Collector) CatchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	_ = c.host.CatchUp(ctx) // on failure, report from the view as it is
}

// Edition returns a number that grows whenever any host changes a pipeline's definition.
func (c *Collector) Edition(ctx context.Context) uint64 {
	c.CatchUp(ctx)
	return c.host.Edition()
}

// One reports on a pipeline in full.
func (c *Collector) One(ctx context.Context, name string) (*Report, error) {
	c.CatchUp(ctx)
	reports := c.collect(ctx, request{Name: name}, []string{name})
	if len(reports) == 0 {
		return nil, fmt.Errorf("%w: %s", definitions.ErrNoPipeline, name)
	}
	r := reports[0]
	from, _ := r.Definition.Bounds(r.Pipeline)
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	r.Unrouted = FindUnroutedRecord(ctx, c.host.Broker, r.Pipeline, from)
	return r, nil
}

// All reports on every pipeline in brief, by name.
func (c *Collector) All(ctx context.Context) []*Report {
	c.CatchUp(ctx)
	var names []string
	for _, d := range c.host.Pipelines() {
		names = append(names, d.Name)
	}
	return c.collect(ctx, request{}, names)
}

// collect reports on the named pipelines, with one request to each host.
func (c *Collector) collect(ctx context.Context, q request, names []string) []*Report {
	type answer struct {
		runs map[string]*run
		err  error
	}
	pipelines, answers := c.host.Placements(names), map[string]*answer{}
	var asking sync.WaitGroup
	for _, p := range slices.Concat(pipelines...) {
		if answers[p.Host] == nil {
			a := &answer{}
			answers[p.Host] = a
			asking.Go(func() {
				a.err = fatal.Guard(func() (err error) {
					a.runs, err = c.ask(ctx, p.Host, q)
					return err
				})
			})
		}
	}
	asking.Wait()
	reports := make([]*Report, len(pipelines))
	for i, runs := range pipelines {
		parts := make([]*Report, len(runs))
		for j, p := range runs {
			a := answers[p.Host]
			parts[j] = c.report(p, a.runs[p.Definition.Key()], a.err)
			if q.Name != "" {
				c.goGuarded(&asking, func() { c.readBacklogs(ctx, parts[j]) })
			}
		}
		asking.Wait()
		reports[i] = combineAll(parts, runs[0].Stage)
	}
	return reports
}

func (c *Collector) report(p cluster.Placement, answer *run, askErr error) *Report {
	r := &Report{Definition: p.Definition, Pipeline: p.Definition.PipelineOrStub(), Now: time.Now(), awaited: p.Awaited}
	r.Status = runner.Status{
		Name: p.Definition.Name, Shard: p.Definition.Shard, Host: p.Host, Generation: p.Definition.Generation, Phase: runner.Starting,
	}
	switch {
	case answer != nil:
		r.Status, r.Settled = answer.Status, answer.follows(p.DefinitionAt)
	case askErr != nil:
		r.Status.Phase, r.Status.Cause = Unknown, fmt.Sprintf("ask host %s: %v", p.Host, askErr)
		if !errors.Is(askErr, jetstream.ErrDenied) {
			r.Status.Remedy = fmt.Sprintf("if that host is down, another takes its pipelines over when its lease of about %s runs out",
				humanize.Duration(c.host.Lease))
		}
	case p.Cause != "" && p.Definition.Paused:
		// A paused pipeline reads nothing, so it counts as paused even though no host holds it.
		r.Status.Phase, r.Settled = runner.Paused, true
	case p.Cause != "":
		r.Status.Phase, r.Status.Cause, r.Status.Remedy = runner.Waiting, p.Cause, p.Remedy
		r.Settled = true
	case p.Host == "":
		r.Status.Cause = "no host has taken it up yet"
	}
	return r
}

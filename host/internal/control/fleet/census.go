package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Link carries questions between hosts.
type Link interface {
	Answer(subject string, answer func(question []byte) []byte) (stop func(), err error)
	Ask(ctx context.Context, subject string, question []byte) ([]byte, error)
}

// HostSubject returns where a host answers the others. No stream takes it.
func HostSubject(prefix, id string) string { return jetstream.Private(prefix, "host."+id) }

// StatusCollector tells how the pipelines are doing, wherever they run, and tells other hosts how this one's are.
type StatusCollector struct {
	host *Host
	link Link
	stop func()
}

// question asks for one pipeline in full or, without a name, for all in brief.
type question struct {
	Name string `json:"name,omitempty"`
}

// run is a host's answer about one pipeline or shard.
type run struct {
	runner.Status
	DefinitionSeq  uint64 `json:"definition_seq"`
	DefinitionTime int64  `json:"definition_time,omitempty"` // older releases do not send it
}

// follows reports whether the run is under a definition or a later one.
// A higher sequence with an earlier time is from before the control stream was rewound.
func (r *run) follows(def jetstream.StreamPosition) bool {
	return r.DefinitionSeq >= def.Seq && (r.DefinitionTime == 0 || r.DefinitionTime >= def.Time)
}

// NewStatusCollector starts to answer for h.
func NewStatusCollector(h *Host, link Link) (c *StatusCollector, err error) {
	c = &StatusCollector{host: h, link: link}
	c.stop, err = link.Answer(HostSubject(h.Prefix, h.ID), func(data []byte) (answer []byte) {
		var q question
		if json.Unmarshal(data, &q) == nil {
			h.guard("answer another host", func() { answer = store.Encode(c.local(h.life, q)) })
		}
		return answer
	})
	return c, err
}

// Close stops answering.
func (c *StatusCollector) Close() { c.stop() }

func (c *StatusCollector) local(ctx context.Context, q question) map[string]*run {
	h := c.host
	runs, runners := map[string]*run{}, map[string]*runner.Runner{}
	h.mu.Lock()
	for key, s := range h.slots {
		if name, _ := stored.SplitKey(key); q.Name == "" || q.Name == name {
			runs[key], runners[key] = &run{DefinitionSeq: s.defStamp.Seq, DefinitionTime: s.defStamp.Time}, s.runner
		}
	}
	h.mu.Unlock()

	// All at once, since each engine that waits for its sink takes a while to give up on.
	var asking sync.WaitGroup
	for key, r := range runs {
		r.Phase = Unknown
		c.alongside(&asking, func() {
			r.Status = runners[key].Explain(ctx)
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

// alongside runs a part of a report on a goroutine of its own. After a panic, the report lacks that part.
func (c *StatusCollector) alongside(group *sync.WaitGroup, part func()) {
	group.Go(func() { c.host.guard("report on pipelines", part) })
}

func (c *StatusCollector) ask(ctx context.Context, host string, q question) (runs map[string]*run, err error) {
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

// brokerPatience bounds what a report asks of the broker, whose absence is just when people want one.
const brokerPatience = time.Second

func (c *StatusCollector) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	_ = c.host.catchUp(ctx) // the view as it is will do
}

// Edition returns a number that grows whenever a pipeline's definition changes, through whichever host.
func (c *StatusCollector) Edition(ctx context.Context) uint64 {
	c.catchUp(ctx)
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	return c.host.view.edition
}

// placed is a pipeline or a shard, and where the view has it.
type placed struct {
	def          *stored.Definition
	stamp        jetstream.StreamPosition // of the definition
	host         string                   // "" while none holds it
	cause, wayOn string                   // what keeps every host from it
}

// placements returns, for each of the names that is a pipeline, all its shards or the pipeline itself.
func (h *Host) placements(names []string) (all [][]placed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	obstacles := sync.OnceValue(h.obstacles)
	for _, name := range names {
		p := h.view.pipelines[name]
		if !p.exists() {
			continue
		}
		var runs []placed
		for _, key := range p.def.Keys() {
			e := h.view.runs[key]
			run := placed{def: e.def, stamp: p.stamp, host: h.holder(e)}
			if run.host == "" {
				run.cause, run.wayOn = obstacles()(e)
			}
			runs = append(runs, run)
		}
		all = append(all, runs)
	}
	return all
}

// One reports on a pipeline in full.
func (c *StatusCollector) One(ctx context.Context, name string) (*Report, error) {
	c.catchUp(ctx)
	reports := c.take(ctx, question{name}, []string{name})
	if len(reports) == 0 {
		return nil, fmt.Errorf("%w: %s", definitions.ErrNoPipeline, name)
	}
	r := reports[0]
	from, _ := r.Definition.Bounds(r.Pipeline)
	ctx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	r.Stray = FindUnroutedRecord(ctx, c.host.Broker, r.Pipeline, from)
	return r, nil
}

// All reports on every pipeline in brief, by name.
func (c *StatusCollector) All(ctx context.Context) []*Report {
	c.catchUp(ctx)
	var names []string
	for _, d := range c.host.Pipelines() {
		names = append(names, d.Name)
	}
	return c.take(ctx, question{}, names)
}

// take reports on pipelines, with one question to each host.
func (c *StatusCollector) take(ctx context.Context, q question, names []string) []*Report {
	type answer struct {
		runs map[string]*run
		err  error
	}
	pipelines, answers := c.host.placements(names), map[string]*answer{}
	var asking sync.WaitGroup
	for _, p := range slices.Concat(pipelines...) {
		if answers[p.host] == nil {
			a := &answer{}
			answers[p.host] = a
			asking.Go(func() {
				a.err = fatal.Guard(func() (err error) {
					a.runs, err = c.ask(ctx, p.host, q)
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
			a := answers[p.host]
			if parts[j] = c.report(p, a.runs[p.def.Key()], a.err); q.Name != "" {
				c.alongside(&asking, func() { c.measure(ctx, parts[j]) })
			}
		}
		asking.Wait()
		if reports[i] = parts[0]; runs[0].def.Shards > 0 {
			reports[i] = Combine(parts)
		}
	}
	return reports
}

func (c *StatusCollector) report(p placed, answer *run, silence error) *Report {
	r := &Report{Definition: p.def, Pipeline: p.def.PipelineOrStub(), Now: time.Now()}
	r.Status = runner.Status{Name: p.def.Name, Shard: p.def.Shard, Host: p.host, Generation: p.def.Generation, Phase: runner.Starting}
	switch {
	case answer != nil:
		r.Status, r.Settled = answer.Status, answer.follows(p.stamp)
	case silence != nil:
		r.Status.Phase, r.Status.Cause = Unknown, fmt.Sprintf("ask host %s: %v", p.host, silence)
		if !errors.Is(silence, jetstream.ErrDenied) {
			r.Status.Remedy = fmt.Sprintf("if that host is down, another takes its pipelines over when its lease of about %s runs out", humanize.Duration(c.host.Lease))
		}
	case p.cause != "" && p.def.Paused:
		// No host has to take it up for it to read nothing.
		r.Status.Phase, r.Settled = runner.Paused, true
	case p.cause != "":
		r.Status.Phase, r.Status.Cause, r.Status.Remedy = runner.Waiting, p.cause, p.wayOn
		r.Settled = true
	case p.host == "":
		r.Status.Cause = "no host has taken it up yet"
	}
	return r
}

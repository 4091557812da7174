package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/runner"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// Link carries questions between hosts.
type Link interface {
	Answer(subject string, answer func(question []byte) []byte) (stop func(), err error)
	Ask(ctx context.Context, subject string, question []byte) ([]byte, error)
}

// HostSubject returns where a host answers the others. No stream takes it.
func HostSubject(prefix, id string) string { return stream.Private(prefix, "host."+id) }

// Unknown is the phase of a pipeline whose host does not answer.
const Unknown runner.Phase = "unknown"

// Report is a pipeline as it was applied and as it runs.
type Report struct {
	Definition *registry.Definition
	Pipeline   *spec.Pipeline
	Status     runner.Status
	// Settled says that Status is of a run that began after the latest apply, pause, resume or redrive.
	Settled bool
	Now     time.Time
	Sources []Backlog // only in the report on one pipeline
}

// Census tells how the pipelines are doing, wherever they run, and tells other hosts how this one's are.
type Census struct {
	host *Host
	link Link
	stop func()

	mu     sync.Mutex
	parsed map[string]parsedSpec // by name, as parsing thousands takes longer than asking about them
}

type parsedSpec struct {
	revision uint64
	pipeline *spec.Pipeline
}

// question asks for one pipeline in full or, without a name, for all in brief.
type question struct {
	Name string `json:"name,omitempty"`
}

// run is a host's answer about one pipeline.
type run struct {
	runner.Status
	DefinitionSeq uint64 `json:"definition_seq"`
}

// NewCensus starts to answer for h.
func NewCensus(h *Host, link Link) (c *Census, err error) {
	c = &Census{host: h, link: link, parsed: map[string]parsedSpec{}}
	c.stop, err = link.Answer(HostSubject(h.Prefix, h.ID), func(data []byte) []byte {
		var q question
		if json.Unmarshal(data, &q) != nil {
			return nil
		}
		return stream.Encode(c.local(h.life, q))
	})
	return c, err
}

// Close stops answering.
func (c *Census) Close() { c.stop() }

func (c *Census) local(ctx context.Context, q question) map[string]*run {
	h := c.host
	runs, runners := map[string]*run{}, map[string]*runner.Runner{}
	h.mu.Lock()
	for name, s := range h.slots {
		if q.Name == "" || q.Name == name {
			runs[name], runners[name] = &run{DefinitionSeq: s.defSeq}, s.runner
		}
	}
	h.mu.Unlock()

	// All at once, since each engine that waits for its sink takes a while to give up on.
	var asking sync.WaitGroup
	for name, r := range runs {
		asking.Go(func() {
			if r.Status = runners[name].Explain(ctx); q.Name != "" {
				return
			}
			if r.Late, r.Rejected = nil, nil; r.Time != nil {
				r.Time = new(*r.Time)
				r.Time.Partitions, r.Time.Windows = nil, nil
			}
		})
	}
	asking.Wait()
	return runs
}

func (c *Census) ask(ctx context.Context, host string, q question) (runs map[string]*run, err error) {
	switch host {
	case "":
		return nil, nil
	case c.host.ID:
		return c.local(ctx, q), nil
	}
	answer, err := c.link.Ask(ctx, HostSubject(c.host.Prefix, host), stream.Encode(q))
	if err == nil {
		err = json.Unmarshal(answer, &runs)
	}
	return runs, err
}

// brokerPatience bounds what a report asks of the broker, whose absence is just when people want one.
const brokerPatience = time.Second

func (c *Census) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	_ = c.host.catchUp(ctx) // the view as it is will do
}

// One reports on a pipeline in full.
func (c *Census) One(ctx context.Context, name string) (*Report, error) {
	c.catchUp(ctx)
	c.host.mu.Lock()
	p, ok := c.host.placed(name)
	c.host.mu.Unlock()
	if !ok {
		return nil, fmt.Errorf("%w: %s", registry.ErrNoPipeline, name)
	}
	runs, err := c.ask(ctx, p.Host, question{name})
	r := c.report(p, runs[name], err)
	c.measure(ctx, r)
	return r, nil
}

// All reports on every pipeline in brief, by name, with one question to each host.
func (c *Census) All(ctx context.Context) []*Report {
	c.catchUp(ctx)
	type answer struct {
		runs map[string]*run
		err  error
	}
	pipelines, answers := c.host.Pipelines(), map[string]*answer{}
	var asking sync.WaitGroup
	for _, p := range pipelines {
		if answers[p.Host] == nil {
			a := &answer{}
			answers[p.Host] = a
			asking.Go(func() { a.runs, a.err = c.ask(ctx, p.Host, question{}) })
		}
	}
	asking.Wait()
	reports := make([]*Report, len(pipelines))
	for i, p := range pipelines {
		a := answers[p.Host]
		reports[i] = c.report(p, a.runs[p.Name], a.err)
	}
	return reports
}

func (c *Census) report(p Placed, answer *run, silence error) *Report {
	r := &Report{Definition: p.Definition, Pipeline: c.Parsed(p.Definition), Now: time.Now()}
	r.Status = runner.Status{Name: p.Name, Host: p.Host, Generation: p.Generation, Phase: runner.Starting}
	switch {
	case answer != nil:
		r.Status, r.Settled = answer.Status, answer.DefinitionSeq >= p.seq
	case silence != nil:
		r.Status.Phase, r.Status.Cause = Unknown, fmt.Sprintf("ask host %s: %v", p.Host, silence)
		if !errors.Is(silence, stream.ErrDenied) {
			r.Status.WayOn = fmt.Sprintf("if that host is down, another takes its pipelines over when its lease of about %s runs out", spec.FormatDuration(c.host.Lease))
		}
	case p.Host == "":
		r.Status.Cause = "no host has taken it up yet"
		if len(p.Placement) > 0 {
			r.Status.Cause += fmt.Sprintf("; it runs only on a host whose --labels match its placement, %s", stream.Encode(p.Placement))
		}
	}
	return r
}

// Parsed returns a definition's spec, which must not be changed. One that this release cannot read has only a name.
func (c *Census) Parsed(d *registry.Definition) *spec.Pipeline {
	c.mu.Lock()
	cached := c.parsed[d.Name]
	c.mu.Unlock()
	if cached.revision == d.Revision {
		return cached.pipeline
	}
	p, err := d.Pipeline()
	if err != nil {
		p = &spec.Pipeline{Name: d.Name}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parsed[d.Name] = parsedSpec{d.Revision, p}
	return p
}

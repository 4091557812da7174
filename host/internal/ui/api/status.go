package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "GET /v1/pipelines", "list-pipelines", "List the pipelines", r.list)
		operation(r, "GET /v1/pipelines/{name}", "get-status", "Say how a pipeline is doing, and why its next window is still open", r.status)
	})
}

// Pipeline is a pipeline in brief.
type Pipeline struct {
	Name        string            `json:"name"`
	Description string            `json:"description,omitempty"`
	Owner       string            `json:"owner,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Upstreams   []string          `json:"upstreams,omitempty" doc:"The pipelines that it reads"`
	Plugin      string            `json:"plugin" doc:"plugin.ref as it was written"`
	Digest      string            `json:"digest" doc:"The module that it is pinned to"`
	Revision    uint64            `json:"revision" doc:"Counts the applies that changed it"`
	Generation  uint64            `json:"generation"`
	ShardCount  int               `json:"shard_count,omitempty" doc:"With shards, the state is that of the one in most trouble, the watermark the least, and the figures sums"`
	Applied     time.Time         `json:"applied"`

	State           runner.Phase `json:"state" enum:"starting,recovering,running,waiting,paused,stopped,complete,unknown"`
	Settled         bool         `json:"settled" doc:"The state takes account of the latest apply, pause, resume or redrive"`
	Host            string       `json:"host,omitempty" doc:"With shards, all their hosts, with commas between"`
	Since           time.Time    `json:"since,omitzero"`
	Cause           string       `json:"cause,omitempty"`
	WayOn           string       `json:"way_on,omitempty"`
	RunningRevision uint64       `json:"running_revision,omitempty"`
	SwapError       string       `json:"swap_error,omitempty" doc:"Why an older revision is still running"`

	Watermark   time.Time      `json:"watermark,omitzero"`
	Behind      time.Duration  `json:"behind_ns,omitempty" doc:"How far the watermark trails the clock"`
	SLA         string         `json:"sla,omitempty" enum:"met,missed"`
	OpenWindows int            `json:"open_windows"`
	Counts      *engine.Counts `json:"counts,omitempty" doc:"Absent until its state is loaded"`

	FailedWindows int `json:"failed_windows,omitempty" doc:"Open windows that the plugin has failed on, and that will give no result"`
}

// Status is a pipeline in full.
type Status struct {
	Pipeline
	Explanation []Sentence          `json:"explanation" doc:"All of this in words, most pressing first"`
	Computes    string              `json:"computes,omitempty" doc:"The plugin's own account of what it does"`
	Time        *engine.Explanation `json:"time,omitempty"`
	Sources     []status.Backlog    `json:"sources,omitempty"`
	StateBytes  int64               `json:"state_bytes"`
	Late        []runner.Sample     `json:"late,omitempty"`
	Rejected    []runner.Sample     `json:"rejected,omitempty"`
	Redrive     runner.Redrive      `json:"redrive,omitzero" doc:"What became of the records that this run has redriven"`
	Shards      []Shard             `json:"shards,omitempty"`
}

// Shard is one of a pipeline's shards.
type Shard struct {
	Shard  int                 `json:"shard"`
	State  runner.Phase        `json:"state" enum:"starting,recovering,running,waiting,paused,stopped,complete,unknown"`
	Host   string              `json:"host,omitempty"`
	Cause  string              `json:"cause,omitempty"`
	Counts engine.Counts       `json:"counts"`
	Time   *engine.Explanation `json:"time,omitempty"`
}

// PipelineList is the pipelines, by name.
type PipelineList struct {
	Pipelines []Pipeline `json:"pipelines"`
}

// The verdicts on an SLA.
const (
	SLAMet    = "met"
	SLAMissed = "missed"
)

func brief(r *status.Report) Pipeline {
	d, p, s := r.Definition, r.Pipeline, &r.Status
	b := Pipeline{
		Name: d.Name, Description: p.Description, Owner: p.Owner, Labels: p.Labels, Plugin: p.Plugin.Ref, Digest: d.Plugin,
		Revision: d.Revision, Generation: d.Generation, Applied: d.Applied, ShardCount: d.Shards,
		State: s.Phase, Settled: r.Settled, Host: s.Host, Since: s.Since, Cause: s.Cause, WayOn: s.Remedy,
		RunningRevision: s.Revision, SwapError: s.SwapError, OpenWindows: s.OpenWindows,
	}
	for _, source := range p.Sources {
		if source.Pipeline != "" {
			b.Upstreams = append(b.Upstreams, source.Pipeline)
		}
	}
	if s.Time != nil || s.Counts.Records > 0 {
		b.Counts = &s.Counts
	}
	if s.Time != nil {
		b.FailedWindows = s.Time.FailedCount
	}
	if b.Watermark = r.Watermark(); !b.Watermark.IsZero() {
		b.Behind = r.Now.Sub(b.Watermark)
	}
	if judged, missed := r.Freshness(); missed {
		b.SLA = SLAMissed
	} else if judged {
		b.SLA = SLAMet
	}
	return b
}

type listInput struct {
	Selector string `query:"selector" doc:"Labels to match, with commas between: tier=gold,team!=web,owned"`
}

func (r *router) list(ctx context.Context, in *listInput) (*PipelineList, error) {
	selector, err := ParseSelector(in.Selector)
	if err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	list := &PipelineList{Pipelines: []Pipeline{}}
	for _, report := range r.Census.All(ctx) {
		if selector.Matches(report.Pipeline.Labels) {
			list.Pipelines = append(list.Pipelines, brief(report))
		}
	}
	return list, nil
}

// Named is the part of a request that names a pipeline.
type Named struct {
	Name string `path:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9_-]*$" patternDescription:"a pipeline's name: letters, digits, - and _" maxLength:"128"`
}

// chainDepth bounds how far upstream a status follows what holds the watermark back.
const chainDepth = 8

func (r *router) status(ctx context.Context, in *Named) (*Status, error) {
	report, err := r.Census.One(ctx, in.Name)
	if err != nil {
		return nil, r.suggest(in.Name, err)
	}
	s := &report.Status
	var shards []Shard
	for i, shard := range report.Shards {
		own := &shard.Status
		shards = append(shards, Shard{Shard: i, State: own.Phase, Host: own.Host, Cause: own.Cause, Counts: own.Counts, Time: own.Time})
	}
	return &Status{
		Pipeline: brief(report), Explanation: Explain(r.chain(ctx, report)...), Computes: report.Definition.Summary,
		Time: s.Time, Sources: report.Sources, StateBytes: s.StateBytes, Late: s.Late, Rejected: s.Rejected, Redrive: s.Redrive, Shards: shards,
	}, nil
}

// chain returns a report, and after each that an upstream pipeline holds back, that pipeline's.
func (r *router) chain(ctx context.Context, report *status.Report) []*status.Report {
	chain := []*status.Report{report}
	for x := report.Status.Time; x != nil && x.HeldBy != nil && x.HeldBy.Upstream && len(chain) <= chainDepth; {
		upstream, err := r.Census.One(ctx, x.HeldBy.Source)
		if err != nil {
			break
		}
		chain, x = append(chain, upstream), upstream.Status.Time
	}
	return chain
}

// suggest adds to a missing pipeline's error which one may have been meant.
func (r *router) suggest(name string, err error) error {
	if !errors.Is(err, definitions.ErrNoPipeline) {
		return err
	}
	var names []string
	for _, p := range r.Host.Pipelines() {
		names = append(names, p.Name)
	}
	if meant := spec.Suggest(name, names); meant != "" && meant != name {
		return fmt.Errorf("%w; did you mean %s?", err, meant)
	}
	return fmt.Errorf("%w; `wasmark list` shows those there are", err)
}

// List returns the pipelines whose labels match a selector.
func (c *Client) List(ctx context.Context, selector string) ([]Pipeline, error) {
	list, err := call[PipelineList](ctx, c, http.MethodGet, "/v1/pipelines"+query("selector", strings.TrimSpace(selector)), nil)
	return list.Pipelines, err
}

// Status returns a pipeline in full.
func (c *Client) Status(ctx context.Context, name string) (*Status, error) {
	return call[Status](ctx, c, http.MethodGet, pipelinePath(name, ""), nil)
}

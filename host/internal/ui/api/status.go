package api

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Pipeline is the summary of a pipeline that a list shows.
type Pipeline struct {
	Name         string            `json:"name"`
	Description  string            `json:"description,omitempty"`
	Owner        string            `json:"owner,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Upstreams    []string          `json:"upstreams,omitempty" doc:"The pipelines that it reads"`
	Plugin       string            `json:"plugin" doc:"plugin.ref as it was written"`
	Digest       string            `json:"digest" doc:"The module that it is pinned to"`
	Revision     uint64            `json:"revision" doc:"Counts the applies that changed it"`
	Generation   uint64            `json:"generation"`
	ShardCount   int               `json:"shard_count,omitempty" doc:"With shards, the state is that of the one in most trouble, the watermark the least, and the figures sums"`
	ReshardingTo int               `json:"resharding_to,omitempty" doc:"The number of shards that it is changing to. Until it has, shard_count and the figures are those of the former shards"`
	Applied      time.Time         `json:"applied"`

	State           State     `json:"state" enum:"starting,recovering,running,waiting,paused,stopped,complete,unknown"`
	Settled         bool      `json:"settled" doc:"The state takes account of the latest apply, pause, resume or redrive"`
	Host            string    `json:"host,omitempty" doc:"With shards, all their hosts, with commas between"`
	Since           time.Time `json:"since,omitzero"`
	Cause           string    `json:"cause,omitempty"`
	Remedy          string    `json:"way_on,omitempty"`
	RunningRevision uint64    `json:"running_revision,omitempty"`
	SwapError       string    `json:"swap_error,omitempty" doc:"Why an older revision is still running"`

	Watermark   time.Time     `json:"watermark,omitzero"`
	Behind      time.Duration `json:"behind_ns,omitempty" doc:"How far the watermark trails the clock"`
	SLA         string        `json:"sla,omitempty" enum:"met,missed"`
	OpenWindows int           `json:"open_windows"`
	Counts      *Counts       `json:"counts,omitempty" doc:"Absent until its state is loaded"`

	FailedWindows int `json:"failed_windows,omitempty" doc:"Open windows that the plugin has failed on, and that will give no result"`
}

// Status is all that is known about a pipeline: its summary, its event time and its newest late and rejected records.
type Status struct {
	Pipeline
	Explanation []Sentence `json:"explanation" doc:"All of this in words, most pressing first"`
	Computes    string     `json:"computes,omitempty" doc:"The plugin's own account of what it does"`
	Time        *EventTime `json:"time,omitempty"`
	Sources     []Backlog  `json:"sources,omitempty"`
	StateBytes  int64      `json:"state_bytes"`
	Late        []Sample   `json:"late,omitempty"`
	Rejected    []Sample   `json:"rejected,omitempty"`
	Redrive     Redrive    `json:"redrive,omitzero" doc:"What became of the records that this run has redriven"`
	Shards      []Shard    `json:"shards,omitempty"`
	Tables      []Table    `json:"tables,omitempty" doc:"While they are open"`

	StateMemoryBytes int64 `json:"state_memory_bytes" doc:"The part of state_bytes that is in memory, while the pipeline runs"`
	StateDiskBytes   int64 `json:"state_disk_bytes" doc:"The part of state_bytes that is on disk, counted as it would be in memory"`
}

// Shard is one of a pipeline's shards.
type Shard struct {
	Shard  int        `json:"shard"`
	State  State      `json:"state" enum:"starting,recovering,running,waiting,paused,stopped,complete,unknown"`
	Host   string     `json:"host,omitempty"`
	Cause  string     `json:"cause,omitempty"`
	Counts Counts     `json:"counts"`
	Time   *EventTime `json:"time,omitempty"`
}

// PipelineList lists pipelines in order of name.
type PipelineList struct {
	Pipelines []Pipeline `json:"pipelines"`
}

// State is what a pipeline is doing.
type State string

// The states.
const (
	Starting   State = "starting"
	Recovering State = "recovering" // reading again what it had processed since its last checkpoint
	Running    State = "running"
	Waiting    State = "waiting" // blocked by something outside, and continues by itself
	Paused     State = "paused"
	Stopped    State = "stopped" // had a fatal error, and needs a person to act
	Complete   State = "complete"
	Unknown    State = "unknown" // its host does not answer
)

// Sentence is one statement about a pipeline. Its text may include text from users and records, so never treat it as markup.
type Sentence struct {
	Topic string `json:"topic" enum:"state,window,why,fix,watermark,sla,records,results,largest,tables"`
	Text  string `json:"text"`
}

// The topics.
const (
	TopicState     = "state"
	TopicWindow    = "window"
	TopicWhy       = "why"
	TopicFix       = "fix"
	TopicWatermark = "watermark"
	TopicSLA       = "sla"
	TopicRecords   = "records"
	TopicResults   = "results"
	TopicLargest   = "largest"
	TopicTables    = "tables"
)

// The values of [Pipeline.SLA].
const (
	SLAMet    = "met"
	SLAMissed = "missed"
)

// List returns the pipelines whose labels match a selector.
func (c *Client) List(ctx context.Context, selector string) ([]Pipeline, error) {
	list, err := Call[PipelineList](ctx, c, http.MethodGet, "/v1/pipelines"+query("selector", strings.TrimSpace(selector)), nil)
	return list.Pipelines, err
}

// Status returns the full status of a pipeline.
func (c *Client) Status(ctx context.Context, name string) (*Status, error) {
	return Call[Status](ctx, c, http.MethodGet, pipelinePath(name, ""), nil)
}

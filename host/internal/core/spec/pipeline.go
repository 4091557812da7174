// Package spec reads and checks pipeline files and the declarations of outside systems, and writes a pipeline
// back as canonical YAML. The only files that it opens are those of the zone database, to check that a time zone
// is known.
package spec

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/wasmark/wasmark/abi"
)

// Pipeline is a checked pipeline with its defaults filled in. A zero duration
// means that the option is off.
type Pipeline struct {
	Name        string
	Description string
	Owner       string
	Labels      map[string]string
	Freshness   time.Duration // sla.freshness

	Sources   []Source
	Tables    []Table
	Plugin    Plugin
	Dedupe    *Dedupe // nil if it is off
	Watermark Watermark
	Window    Window
	Late      Late
	Rejected  Rejected
	Emit      Emit
	Sink      Sink
	Linger    time.Duration // batch.linger
	Limits    Limits
	Placement map[string]string // labels that its host must have
	Shards    int               // 0 for a pipeline that runs as one
	KeyGroups int               // as written, or 0; see [Pipeline.Groups]
}

// Settings returns the facts against which the plugin checks its config.
// arrival says whether records will have an arrival time.
func (p *Pipeline) Settings(arrival bool) abi.Setting {
	var settings abi.Setting
	for _, s := range p.Sources {
		if s.Pipeline != "" {
			settings |= abi.SettingTimed
		} else {
			settings |= abi.SettingUntimed
		}
	}
	if len(p.Sources) == 0 {
		settings |= abi.SettingUntimed
	}
	if arrival {
		settings |= abi.SettingArrival
	}
	if p.Watermark.PartitionBy.Kind == ByPlugin {
		settings |= abi.SettingPartition
	}
	if p.Watermark.Strategy == Punctuated {
		settings |= abi.SettingPunctuated
	}
	if p.Dedupe != nil {
		settings |= abi.SettingDedupe
	}
	return settings
}

// Source is a stream or another pipeline's results.
type Source struct {
	Alias    string // its name, if that is given
	Stream   string
	Subjects []string // of all shards together: * stands where Sharded has {shard}
	Sharded  []string // the subjects as written, in a pipeline that is split by its sources
	Pipeline string

	Latest bool      // start: latest
	Start  time.Time // zero for earliest and latest
	Until  time.Time // zero for never
}

// Name returns the name by which the plugin knows s.
func (s *Source) Name() string { return cmp.Or(s.Alias, s.Origin()) }

// Origin returns the stream or the pipeline that s reads.
func (s *Source) Origin() string { return cmp.Or(s.Pipeline, s.Stream) }

// Dedupe says which events are duplicates: those with the key and the id of an earlier one, and a time within this of its time.
type Dedupe struct{ Within time.Duration }

// Plugin names a module and what to hand it.
type Plugin struct {
	Ref    string
	Config json.RawMessage // an object, with its keys in the file's order
}

// Strategy is how a partition's watermark is made.
type Strategy string

// The strategies.
const (
	Bounded    Strategy = "bounded"
	Punctuated Strategy = "punctuated"
	Adaptive   Strategy = "adaptive"
)

// PartitionKind is where a record's partition comes from.
type PartitionKind string

// The places a partition can come from.
const (
	ByNone    PartitionKind = "none"
	BySubject PartitionKind = "subject"
	ByToken   PartitionKind = "token"
	ByHeader  PartitionKind = "header"
	ByPlugin  PartitionKind = "plugin"
)

// PartitionBy is watermark.partition_by.
type PartitionBy struct {
	Kind   PartitionKind
	Token  int // counted from 1, as NATS's subject transforms do
	Header string
}

// Watermark says how event time advances.
type Watermark struct {
	PerKey           bool // scope: key
	Strategy         Strategy
	Lag              time.Duration
	Completeness     float64 // adaptive: a share between 0 and 1
	MaxLag           time.Duration
	PartitionBy      PartitionBy
	Partitions       []string
	IdleTimeout      time.Duration
	AdvanceOnSilence time.Duration
	MaxWait          time.Duration
	Interval         time.Duration
	MaxFuture        time.Duration
}

// WindowType is the shape of a pipeline's windows.
type WindowType string

// The window types.
const (
	Tumbling   WindowType = "tumbling"
	Sliding    WindowType = "sliding"
	Cumulative WindowType = "cumulative"
	Session    WindowType = "session"
	Calendar   WindowType = "calendar"
)

// Unit is the length of a calendar window.
type Unit string

// The calendar units.
const (
	Day   Unit = "day"
	Week  Unit = "week"
	Month Unit = "month"
)

// Window says how events are grouped. Fields that its type does not use are zero.
type Window struct {
	Type     WindowType
	Size     time.Duration
	Slide    time.Duration
	Step     time.Duration
	Offset   time.Duration
	Gap      time.Duration
	Unit     Unit
	TimeZone string // an IANA name
}

// Late says what happens behind the watermark.
type Late struct {
	Allowed  time.Duration
	Coalesce time.Duration
	Subject  string
}

// Rejected says where rejected records go.
type Rejected struct {
	Subject string
}

// Emit says which results are sent.
type Emit struct {
	Final bool // mode: final
	Early time.Duration
	Empty time.Duration
}

// Guarantee is what a sink promises across failures.
type Guarantee string

// The guarantees.
const (
	ExactlyOnce Guarantee = "exactly_once"
	AtLeastOnce Guarantee = "at_least_once"
	AtMostOnce  Guarantee = "at_most_once"
)

// Sink says where results go.
type Sink struct {
	Stream      string
	Subject     string // may hold {key} as one whole token
	Replicas    int    // 0: one, or three on a cluster
	MinReplicas int
	Guarantee   Guarantee
	Bucket      string // also keeps the result of each key's newest window
	Pack        int    // the most results in one message; 0 is the same as 1
}

// Limits bounds what one pipeline may use.
type Limits struct {
	Memory      int64   // bytes of each plugin instance
	State       int64   // bytes
	StateMemory int64   // bytes of the state that stay in memory; the rest goes to disk
	CPUWeight   int     // its share of the time in plugins, against the others' weights
	CPUMax      float64 // cores; 0 is no cap
}

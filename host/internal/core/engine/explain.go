package engine

import (
	"strconv"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// Explanation says where event time stands and what it waits for. A time that
// is zero is not known yet, and is left out of the JSON.
type Explanation struct {
	Watermark time.Time `json:"watermark,omitzero"`
	Finished  bool      `json:"finished,omitempty"` // the input has ended and every window has fired
	Clock     time.Time `json:"clock,omitzero"`     // the arrival clock

	// HeldBy is the least of the partitions that are not idle, and HeldSince
	// the arrival time at which partitions last raised the watermark, or that of
	// the first record.
	HeldBy    *Partition `json:"held_by,omitempty"`
	HeldSince time.Time  `json:"held_since,omitzero"`

	// NextMessage is the output watermark at which the next watermark message goes
	// out, while the pipeline is silent. The watermark may stand still until then.
	NextMessage time.Time `json:"next_watermark_message,omitzero"`

	Partitions     []Partition `json:"partitions"` // worst first
	PartitionCount int         `json:"partition_count"`
	IdleCount      int         `json:"idle_count"`

	// With a watermark for each key, there are no partitions. Watermark is then the least that any key can have.
	Keys     []KeyWatermark `json:"keys,omitempty"` // those furthest behind
	KeyCount int            `json:"key_count,omitempty"`

	OpenWindows int          `json:"open_windows"`
	Next        *DueWindow   `json:"next,omitempty"`
	Windows     []OpenWindow `json:"windows,omitempty"` // those nearest to the watermark

	FailedCount int            `json:"failed_count,omitempty"` // open windows that will give no result
	Failed      []FailedWindow `json:"failed,omitempty"`       // the first of them

	Largest *LargestAccumulator `json:"largest_accumulator,omitempty"` // nil while all are under 1 KiB
}

// Partition is one line of an [Explanation].
type Partition struct {
	Source      string        `json:"source,omitempty"`
	Upstream    bool          `json:"upstream,omitempty"` // the source is a pipeline
	Name        string        `json:"name"`
	Shard       *int          `json:"shard,omitempty"` // if the line is a whole shard, of this pipeline or the upstream one
	State       string        `json:"state"`           // waiting (has no watermark yet), active, idle or ended
	Listed      bool          `json:"listed,omitempty"`
	Watermark   time.Time     `json:"watermark,omitzero"`
	Lag         time.Duration `json:"lag_ns"`
	LastArrival time.Time     `json:"last_arrival,omitzero"`
}

// KeyWatermark is a key that has a watermark of its own.
type KeyWatermark struct {
	Key       string    `json:"key"`
	Watermark time.Time `json:"watermark,omitzero"`
}

// DueWindow is the window that will give the next on-time result.
type DueWindow struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Needs time.Time `json:"needs_watermark"`
}

// Explain describes the pipeline's time, with up to maxPartitions of its partitions.
func (e *Engine) Explain(maxPartitions int) Explanation {
	t, keyed := e.tracker, e.summary()
	lines, total, idle := t.Report(max(maxPartitions, 1))
	if e.perKey {
		lines, total, idle = nil, 0, 0
	}
	x := Explanation{
		Watermark: timeOrZero(t.W), Finished: t.W == watermark.End, Clock: timeOrZero(t.Clock),
		PartitionCount: total, IdleCount: idle, OpenWindows: keyed.OpenWindows, Windows: openWindows(keyed.Nearest),
		FailedCount: keyed.FailedCount, Failed: keyed.Failed, Largest: keyed.Largest, Keys: keyed.Keys, KeyCount: keyed.KeyCount,
	}
	if e.silent && t.W != watermark.None {
		x.NextMessage = timeOrZero(e.boundary)
	}
	for _, l := range lines {
		source := &e.sources[l.Source]
		x.Partitions = append(x.Partitions, Partition{
			Source: source.Origin(), Upstream: source.Pipeline != "", Name: l.Name, State: l.Status.String(),
			Listed: l.Listed, Watermark: timeOrZero(l.Watermark), Lag: time.Duration(l.Lag),
		})
		p := &x.Partitions[len(x.Partitions)-1]
		if l.Seen {
			p.LastArrival = timeOrZero(l.Arrival)
		}
		if shard, err := strconv.Atoi(l.Name); p.Upstream && err == nil {
			p.Name, p.Shard = "shard "+l.Name, &shard
		}
	}
	if len(lines) > 0 && lines[0].Status <= watermark.Active {
		x.HeldBy, x.HeldSince = new(x.Partitions[0]), timeOrZero(t.Moved)
	}
	x.Partitions = append([]Partition{}, x.Partitions[:min(max(maxPartitions, 0), len(lines))]...)
	if w := keyed.Next; w.End != window.Never {
		x.Next = &DueWindow{Start: timeOrZero(w.Start), End: timeOrZero(w.End), Needs: timeOrZero(watermark.Later(w.End, e.fireDelay))}
	}
	return x
}

func timeOrZero(t int64) time.Time {
	if t == watermark.None || t == watermark.End {
		return time.Time{}
	}
	return time.Unix(0, t).UTC()
}

// Plus returns what two shards have done together.
func (c Counts) Plus(other Counts) Counts {
	for i, n := range c.all() {
		*n += *other.all()[i]
	}
	return c
}

package api

import "time"

// Counts is what a pipeline has done since its generation began. Records = Aggregated + Skipped + Late + Rejected.
type Counts struct {
	Records    uint64 `json:"records"`
	Aggregated uint64 `json:"aggregated"` // records that gave events, none of which was late
	Skipped    uint64 `json:"skipped"`    // records that gave no event
	Late       uint64 `json:"late"`       // records that gave an event which no window took
	Rejected   uint64 `json:"rejected"`

	Events           uint64 `json:"events"`
	LateEvents       uint64 `json:"late_events"`
	PartlyLateEvents uint64 `json:"partly_late_events"` // events that missed some of their overlapping windows, but not all

	Duplicates uint64 `json:"duplicates,omitempty"` // events that dedupe has dropped

	Results         uint64 `json:"results"`
	RejectedWindows uint64 `json:"rejected_windows"`

	Stragglers uint64 `json:"stragglers"` // records whose arrival time was behind the arrival clock
	Redriven   uint64 `json:"redriven"`   // rejected records that a redrive read again
}

// EventTime says where a pipeline's watermark is and what holds it back. A zero time is not known yet.
type EventTime struct {
	Watermark time.Time `json:"watermark,omitzero"`
	Finished  bool      `json:"finished,omitempty"` // the input has ended and every window has fired
	Clock     time.Time `json:"clock,omitzero"`     // the arrival clock

	HeldBy    *Partition `json:"held_by,omitempty"`   // the partition with the lowest watermark, among those that are not idle
	HeldSince time.Time  `json:"held_since,omitzero"` // the arrival time at which a partition last raised the watermark

	// NextMessage is the watermark at which a pipeline with silent input sends its next watermark message.
	NextMessage time.Time `json:"next_watermark_message,omitzero"`

	Partitions     []Partition `json:"partitions"` // those furthest behind come first
	PartitionCount int         `json:"partition_count"`
	IdleCount      int         `json:"idle_count"`

	// With watermark.scope: key there are no partitions, and Watermark is the least that any key can have.
	Keys     []KeyWatermark `json:"keys,omitempty"` // those furthest behind
	KeyCount int            `json:"key_count,omitempty"`

	OpenWindows int          `json:"open_windows"`
	Next        *DueWindow   `json:"next,omitempty"`
	Windows     []OpenWindow `json:"windows,omitempty"` // the open windows nearest to the watermark

	FailedCount int            `json:"failed_count,omitempty"` // open windows that will give no result
	Failed      []FailedWindow `json:"failed,omitempty"`       // the first few of them

	Largest *LargestAccumulator `json:"largest_accumulator,omitempty"` // absent while all are under 1 KiB
}

// Partition is a part of the input that has a watermark of its own.
type Partition struct {
	Source      string        `json:"source,omitempty"`
	Upstream    bool          `json:"upstream,omitempty"` // the source is a pipeline
	Name        string        `json:"name"`
	Shard       *int          `json:"shard,omitempty"`  // set if this stands for a whole shard, of this pipeline or the upstream one
	State       string        `json:"state"`            // waiting (has no watermark yet), active, idle or ended
	Listed      bool          `json:"listed,omitempty"` // watermark.partitions names it
	Watermark   time.Time     `json:"watermark,omitzero"`
	Lag         time.Duration `json:"lag_ns"`
	LastArrival time.Time     `json:"last_arrival,omitzero"`
}

// KeyWatermark is a key that has a watermark of its own.
type KeyWatermark struct {
	Key       string    `json:"key"`
	Watermark time.Time `json:"watermark,omitzero"`
}

// Table is a table that a pipeline has in memory.
type Table struct {
	Name  string `json:"name"`
	Rows  int    `json:"rows"` // for a bucket, also those that were removed lately
	Bytes int64  `json:"bytes"`
	// Missed counts the changes to a bucket that were overwritten before its history had them, since the host opened it.
	Missed uint64 `json:"missed,omitempty"`
}

// DueWindow is the window that will give the next on-time result.
type DueWindow struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Needs time.Time `json:"needs_watermark"`
}

// OpenWindow is the bounds of a window that still takes events.
type OpenWindow struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// FailedWindow is an open window on which the plugin has failed.
type FailedWindow struct {
	Key    string    `json:"key"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Reason string    `json:"reason"`
}

// LargestAccumulator is the largest accumulator of the open windows, as the plugin last encoded it.
type LargestAccumulator struct {
	Key         string    `json:"key"`
	Start       time.Time `json:"start"`
	End         time.Time `json:"end"`
	Bytes       int64     `json:"bytes"`
	MemoryLimit int64     `json:"memory_limit"`         // limits.memory
	NearLimit   bool      `json:"near_limit,omitempty"` // the plugin may soon need more memory than that for it
}

// Backlog says how far a pipeline has read one source.
type Backlog struct {
	Source   string    `json:"source"`
	Stream   string    `json:"stream"`
	Position uint64    `json:"position"`
	Last     uint64    `json:"last"`                   // the stream's newest sequence, on any subject
	Unread   time.Time `json:"oldest_unread,omitzero"` // when the oldest unread message was stored
}

// Sample is a late record, a rejected record or a rejected window.
type Sample struct {
	Reason   string `json:"reason"`
	Source   string `json:"source,omitempty"`
	Position uint64 `json:"position,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Payload  string `json:"payload,omitempty"` // truncated if it is long

	Key   string    `json:"key,omitempty"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}

// Redrive counts what became of the rejected records that the current run has processed again.
type Redrive struct {
	Through    int64  `json:"through"` // all records rejected up to this time have been processed again
	Records    uint64 `json:"records"`
	Aggregated uint64 `json:"aggregated"`
	Skipped    uint64 `json:"skipped"`
	Late       uint64 `json:"late"`
	Rejected   uint64 `json:"rejected"`
}

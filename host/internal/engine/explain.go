package engine

import "time"

// Explanation says where event time stands and what it waits for. A time that
// is zero is not known yet, and is left out of the JSON.
type Explanation struct {
	Watermark time.Time `json:"watermark,omitzero"`
	Finished  bool      `json:"finished,omitempty"` // the input has ended and every window has fired
	Clock     time.Time `json:"clock,omitzero"`     // the arrival clock

	// HeldBy is the least of the partitions that are not idle, and HeldSince
	// the arrival time at which the watermark last moved.
	HeldBy    *Partition `json:"held_by,omitempty"`
	HeldSince time.Time  `json:"held_since,omitzero"`

	Partitions     []Partition `json:"partitions"` // worst first
	PartitionCount int         `json:"partition_count"`
	IdleCount      int         `json:"idle_count"`

	OpenWindows int        `json:"open_windows"`
	Next        *DueWindow `json:"next,omitempty"`
}

// Partition is one line of an [Explanation].
type Partition struct {
	Source      string        `json:"source,omitempty"`
	Upstream    bool          `json:"upstream,omitempty"` // the source is a pipeline
	Name        string        `json:"name"`
	State       string        `json:"state"` // waiting (has no watermark yet), active, idle or ended
	Listed      bool          `json:"listed,omitempty"`
	Watermark   time.Time     `json:"watermark,omitzero"`
	Lag         time.Duration `json:"lag_ns"`
	LastArrival time.Time     `json:"last_arrival,omitzero"`
}

// DueWindow is the window that will give the next on-time result.
type DueWindow struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Needs time.Time `json:"needs_watermark"`
}

package stored

import "time"

// RecomputeVersion is the format of the recompute records that this release writes.
const RecomputeVersion = 1

// RecomputePrefix starts the key of a pipeline's Recompute.
const RecomputePrefix = "recompute."

// Recompute is a pipeline's latest request to compute old windows again, and how far that has come. The request fixes all that
// its results depend on, so a host that takes it over computes the same ones.
type Recompute struct {
	Version int `json:"version"`
	// Number is the revision of its results. It is the broker's time in milliseconds, so it is above that of any earlier result.
	Number     uint64     `json:"number"`
	Definition Definition `json:"definition"`
	From       time.Time  `json:"from"` // its windows end after From, and by To
	To         time.Time  `json:"to"`
	Through    int64      `json:"through"`   // it reads the records that arrived up to this time
	SinkLast   uint64     `json:"sink_last"` // the results that it replaces lie up to this sequence
	By         string     `json:"by,omitempty"`

	Owner   Owner           `json:"owner"`
	Counts  RecomputeCounts `json:"counts"`
	Waiting string          `json:"waiting,omitempty"` // what it is trying again
	Done    bool            `json:"done,omitempty"`
	Failure string          `json:"failure,omitempty"` // with Done: why it ended early
}

// RecomputeCounts is what a recompute has done.
type RecomputeCounts struct {
	Records uint64 `json:"records"`
	Results uint64 `json:"results"`
	Deleted uint64 `json:"deleted"` // earlier results whose windows have none now
	Left    uint64 `json:"left"`    // windows that keep their earlier results, because the plugin failed or input may be gone
}

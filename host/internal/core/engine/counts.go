package engine

// Counts is what a pipeline has done since its generation began.
// Records = Aggregated + Skipped + Late + Rejected.
type Counts struct {
	Records    uint64 `json:"records"`
	Aggregated uint64 `json:"aggregated"` // gave events, and none was late
	Skipped    uint64 `json:"skipped"`    // gave no event, or only duplicates
	Late       uint64 `json:"late"`       // gave an event that no window took
	Rejected   uint64 `json:"rejected"`

	Events           uint64 `json:"events"`
	LateEvents       uint64 `json:"late_events"`
	PartlyLateEvents uint64 `json:"partly_late_events"`   // missed some of their windows, not all
	Duplicates       uint64 `json:"duplicates,omitempty"` // events that dedupe dropped

	Results         uint64 `json:"results"`
	RejectedWindows uint64 `json:"rejected_windows"`

	Stragglers uint64 `json:"stragglers"` // records that arrived behind the clock
	Redriven   uint64 `json:"redriven"`   // records that were read for a second time
}

// Since returns what has been counted after an earlier reading. A count that has gone back since then gives 0.
func (c Counts) Since(earlier Counts) Counts {
	for i, n := range c.all() {
		*n -= min(*n, *earlier.all()[i])
	}
	return c
}

// all lists the counters in the order in which a snapshot holds them. Before version 3 it lacks the last.
func (c *Counts) all() []*uint64 {
	return []*uint64{
		&c.Records, &c.Aggregated, &c.Skipped, &c.Late, &c.Rejected, &c.Events, &c.LateEvents,
		&c.PartlyLateEvents, &c.Results, &c.RejectedWindows, &c.Stragglers, &c.Redriven, &c.Duplicates,
	}
}

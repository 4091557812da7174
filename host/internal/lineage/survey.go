package lineage

import "time"

// Survey is what a broker says of its streams and consumers at one moment.
type Survey struct {
	Streams []StreamFact     // by name
	Gauges  map[string]Gauge // by the ID of a node or an edge
	Notes   []string
}

// Gauge is the part of a survey that keeps changing.
type Gauge struct {
	Count      uint64 // messages so far
	Backlog    *uint64
	LastActive time.Time
	Paused     bool
	Fault      string
}

package status

import (
	"context"
	"time"

	"github.com/wasmark/wasmark/host/internal/run/output"
)

// Backlog says how far a pipeline has read one source.
type Backlog struct {
	Source   string `json:"source"`
	Stream   string `json:"stream"`
	Position uint64 `json:"position"`
	Last     uint64 `json:"last"` // the stream's newest sequence, on any subject
	// Unread is when the oldest message that the pipeline has yet to read was stored.
	Unread time.Time `json:"oldest_unread,omitzero"`

	index int // of the source in the pipeline
}

// readBacklogs adds each source's backlog and the broker's time to a report. It skips a source that it cannot look up.
func (c *Collector) readBacklogs(ctx context.Context, r *Report) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	broker := c.host.Broker
	for i, source := range r.Pipeline.Sources[:min(len(r.Pipeline.Sources), len(r.Status.Positions))] {
		b := Backlog{Source: source.Name(), Stream: source.Stream, Position: r.Status.Positions[i], index: i}
		filters := source.SubjectsOf(r.Definition.Groups(r.Pipeline))
		if upstream, ok := r.Definition.Upstreams[source.Pipeline]; ok {
			b.Stream, filters = upstream.Stream, []string{upstream.Results, output.WatermarkSubject(upstream.Stream, source.Pipeline)}
		} else if len(filters) == 0 {
			filters = []string{">"}
		}
		info, err := broker.Info(ctx, b.Stream)
		if err != nil {
			continue
		}
		b.Last, r.Now = info.Last, time.Unix(0, info.Now)
		for _, filter := range filters {
			m, err := broker.Find(ctx, b.Stream, filter, b.Position+1)
			stored := time.Unix(0, m.Time).UTC()
			if err == nil && (source.Until.IsZero() || stored.Before(source.Until)) && (b.Unread.IsZero() || stored.Before(b.Unread)) {
				b.Unread = stored
			}
		}
		r.Sources = append(r.Sources, b)
	}
}

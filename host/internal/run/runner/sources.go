package runner

import (
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Sources returns what the spec p of a definition reads. The bindings are nil for a pipeline that has not read anything yet.
func Sources(d *stored.Definition, p *spec.Pipeline, bindings []stored.Binding) []sourcereader.Source {
	sources := make([]sourcereader.Source, len(p.Sources))
	for i, s := range p.Sources {
		sources[i] = sourcereader.Source{Stream: s.Stream, Filters: s.SubjectsOf(d.Groups(p))}
		if s.Pipeline != "" {
			sources[i] = upstreamSource(s.Pipeline, d.Upstreams[s.Pipeline])
		}
		sources[i].Until = s.Until
		if bindings != nil {
			sources[i].Binding = bindings[i]
		}
	}
	return sources
}

// upstreamSource reads one generation of another pipeline's results and watermark messages.
func upstreamSource(name string, u stored.Upstream) sourcereader.Source {
	return sourcereader.Source{
		Stream:  u.Stream,
		Filters: []string{u.Results, output.WatermarkSubject(u.Stream, name)},
		Accept: func(m *jetstream.Message) (bool, error) {
			// The same subjects may carry other pipelines' outputs, and the upstream's late and rejected records.
			// A recomputed result would count its window twice.
			if m.Header.Get(output.Pipeline) != name || m.Header.Get(output.Reason) != "" || m.Header.Get(output.Recompute) != "" {
				return false, nil
			}
			generation := output.GenerationOf(m)
			if generation > u.Generation {
				return false, &fatal.Error{
					Cause: fmt.Sprintf("upstream pipeline %s has started over as generation %d, "+
						"and this one has been reading generation %d",
						name, generation, u.Generation),
					Remedy: "start this one over too, with `wasmark apply --reset -f FILE`",
				}
			}
			_, isResult := output.TimeOf(m, output.Time)
			_, isWatermark := output.TimeOf(m, output.Watermark)
			_, _, validShard := output.ShardOf(m)
			return generation == u.Generation && (isResult || isWatermark && validShard), nil
		},
	}
}

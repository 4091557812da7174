package runner

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
)

// Records turns the messages of a pipeline's sources into records. It is not safe for concurrent use.
type Records struct {
	sources []spec.Source
	names   [][]byte
	buffer  []byte
}

// NewRecords returns the Records for a pipeline.
func NewRecords(p *spec.Pipeline) *Records {
	r := &Records{sources: p.Sources}
	for _, source := range p.Sources {
		r.names = append(r.names, []byte(source.Name()))
	}
	return r
}

// Add puts a message of one source into a batch. Each packed result of an upstream pipeline is a record of its own.
func (r *Records) Add(b *engine.Batch, input int, m *jetstream.Message, redriven bool) {
	if r.sources[input].Pipeline == "" {
		r.addOne(b, input, m, redriven)
		return
	}
	for result := range output.Unpack(m) {
		r.addOne(b, input, result, redriven)
	}
}

func (r *Records) addOne(b *engine.Batch, input int, m *jetstream.Message, redriven bool) {
	headers := m.Header.Append(r.buffer[:0])
	encoded := len(headers)
	headers = append(headers, m.Subject...)
	r.buffer = headers
	record := engine.Record{Input: input, Position: m.Seq, Redriven: redriven}
	record.Record = abi.Record{
		HasArrival: true, Arrival: m.Time, Source: r.names[input], Subject: headers[encoded:], Headers: headers[:encoded], Payload: m.Data,
	}
	if r.sources[input].Pipeline != "" {
		record.Time, record.HasTime = output.TimeOf(m, output.Time)
		if !record.HasTime {
			b.AddWatermark(output.WatermarkOf(m, input))
			return
		}
	}
	b.Add(&record)
}

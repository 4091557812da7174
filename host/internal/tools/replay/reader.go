package replay

import (
	"io"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// File is a file of records, and how to read it.
type File struct {
	Input   io.Reader
	Name    string
	Format  records.Format
	Decimal records.Mark
	Arrival string // the field that holds a record's arrival time, if any
	// Fields are those that the pipeline's plugin lists. If this is nil, they are guessed from its config.
	Fields []abi.Field
}

// Reader reads a file as one of a pipeline's sources.
type Reader struct {
	records  *records.Reader
	metadata *metadataSetter
	source   int
	arrival  bool
}

// NewReader returns a Reader for the source with that index. It calls note with a message whenever it guesses or
// skips something.
func NewReader(p *spec.Pipeline, source int, f File, note func(string)) (*Reader, error) {
	alone := *p
	alone.Sources = p.Sources[source:]
	r := &Reader{metadata: newMetadataSetter(&alone, f.Arrival), source: source}
	fields := records.FieldsOf(records.Plugin{Listed: f.Fields, Config: p.Plugin.Config}, r.metadata.paths())
	var err error
	r.records, err = records.NewReader(f.Input, records.Options{
		Name: f.Name, Format: f.Format, Decimal: f.Decimal, Fields: fields, Note: note,
	})
	if err != nil {
		return nil, err
	}
	r.arrival = f.Arrival != "" || r.records.Format() == records.Capture
	return r, nil
}

// HasArrival reports whether the file's records have arrival times.
func (r *Reader) HasArrival() bool { return r.arrival }

// Next returns the next record, which is valid until the next call, or io.EOF.
func (r *Reader) Next() (*records.Record, error) {
	record, err := r.records.Next()
	if err == nil {
		record.Input = r.source
		r.metadata.set(record)
	}
	return record, err
}

// AddTo puts a record into a batch, as a rejected one if it has a fault.
func AddTo(b *engine.Batch, r *records.Record) {
	if r.Fault == "" {
		b.Add(&r.Record)
	} else {
		b.Reject(&r.Record, r.Fault)
	}
}

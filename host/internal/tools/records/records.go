// Package records reads files of records: NDJSON, JSON, CSV and captures.
// It streams, and its memory is bounded by the limit on one record.
package records

import (
	"bytes"
	"fmt"
	"io"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Format is the layout of a file.
type Format string

// The formats.
const (
	NDJSON  Format = "ndjson"  // a record on each line, handed on as it is
	JSON    Format = "json"    // an array of records, or records that span lines
	CSV     Format = "csv"     // a header and rows, which become JSON objects
	Capture Format = "capture" // what a CaptureWriter writes
)

// Options says what is known of a file. All of it is optional.
type Options struct {
	Name    string // its extension is a hint
	Format  Format
	Decimal Mark // of the numbers in a CSV file
	Fields  Fields
	// Note is called with a message whenever the reader guesses or skips something.
	Note func(message string)
}

// Record is a record as it was read.
type Record struct {
	engine.Record
	// Fault says why the record cannot be used. Its payload is then the text in
	// the file or, if that is over the limit, the start of it.
	Fault string
}

// Reader reads the records of one file.
type Reader struct {
	format Format
	next   func(*Record) error
	record Record
}

// NewReader reads as much of src as it needs to tell its format. For most
// files that is one line, so that a slow pipe is not kept waiting.
func NewReader(src io.Reader, opts Options) (*Reader, error) {
	if opts.Note == nil {
		opts.Note = func(string) {}
	}
	src, err := decode(src)
	if err != nil {
		return nil, err
	}
	in := newLines(src)
	r := &Reader{format: opts.Format}
	if r.format == "" {
		r.format, err = detect(in, opts)
		if err != nil {
			return nil, err
		}
		if r.format == JSON && isReformattedCapture(in) {
			r.format = Capture
		}
	}
	switch r.format {
	case NDJSON:
		r.next = in.record
	case JSON:
		r.next = (&values{in: in, note: opts.Note}).record
	case Capture:
		in.longest = limit.CaptureLineBytes
		objects := in.record
		if isReformattedCapture(in) {
			objects = (&values{in: in, note: opts.Note}).record
		}
		r.next = (&captures{objects}).record
	case CSV:
		rows, err := newRows(in, opts)
		if err != nil {
			return nil, err
		}
		r.next = rows.record
	default:
		return nil, fmt.Errorf("unknown format %q", r.format)
	}
	return r, nil
}

// Format returns the format in which the file is read.
func (r *Reader) Format() Format { return r.format }

// Next returns the next record, which is valid until the next call, or io.EOF.
// Positions count from 1.
func (r *Reader) Next() (*Record, error) {
	r.record.Fault = ""
	if err := r.next(&r.record); err != nil {
		return nil, err
	}
	r.record.Position++
	return &r.record, nil
}

// keptBytes is how much of an oversized record is kept, enough to recognise it.
const keptBytes = 1 << 10

func (r *Record) oversized(start []byte) {
	r.Payload = bytes.Clone(start[:min(len(start), keptBytes)])
	r.Fault = fmt.Sprintf("the record is larger than %d MiB, the limit; only its first %d bytes are kept", limit.RecordBytes>>20, keptBytes)
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) && bytes.IndexByte(start, '[') > 0 {
		r.Fault += ". If it holds an array of records, take them out first: jq -c '.FIELD[]' FILE | wasmark replay PIPELINE -"
	}
}

package records

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const captureVersion = 1

// captureLine is the stored form. Each line carries the version, so that
// captures can be cut, filtered and joined with ordinary tools.
type captureLine struct {
	Version int                 `json:"wasmark_capture"`
	Subject string              `json:"subject,omitempty"`
	Headers map[string][]string `json:"headers,omitempty"`
	Arrival time.Time           `json:"arrival"`
	Payload
}

// Payload carries any bytes in a JSON object that embeds it: as text if they
// are UTF-8, and otherwise in base64.
type Payload struct {
	Text   *string `json:"payload,omitempty"`
	Base64 []byte  `json:"payload_base64,omitempty"`
}

// NewPayload returns the form that keeps data unchanged.
func NewPayload(data []byte) Payload {
	if utf8.Valid(data) {
		return Payload{Text: new(string(data))}
	}
	return Payload{Base64: data}
}

// CaptureWriter writes messages in the [Capture] format.
type CaptureWriter struct{ enc *json.Encoder }

// NewCaptureWriter returns a writer that hands w one whole line at a time.
func NewCaptureWriter(w io.Writer) *CaptureWriter {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return &CaptureWriter{enc}
}

// Write writes the subject, headers, arrival and payload of r.
func (w *CaptureWriter) Write(r *abi.Record) error {
	line := captureLine{
		Version: captureVersion,
		Subject: string(r.Subject),
		Headers: map[string][]string{},
		Arrival: time.Unix(0, r.Arrival).UTC(),
		Payload: NewPayload(r.Payload),
	}
	for frame, rest, ok := abi.Next(r.Headers); ok; frame, rest, ok = abi.Next(rest) {
		if h := new(abi.Header); h.Decode(frame) {
			line.Headers[string(h.Name)] = append(line.Headers[string(h.Name)], string(h.Value))
		}
	}
	if err := w.enc.Encode(line); err != nil {
		return fmt.Errorf("write capture: %w", err)
	}
	return nil
}

func isCapture(text []byte) bool {
	const marker = `"wasmark_capture"`
	var line struct {
		Version int `json:"wasmark_capture"`
	}
	return bytes.HasPrefix(text, []byte("{"+marker)) ||
		bytes.Contains(text, []byte(marker)) && json.Unmarshal(text, &line) == nil && line.Version > 0
}

// isReformattedCapture reports whether in starts with a capture that a tool such as jq has indented, or put in an array.
func isReformattedCapture(in *lines) bool {
	for _, line := range in.ahead(1) {
		if isCapture(bytes.TrimSpace(line.text)) {
			return false
		}
	}
	tokens := json.NewDecoder(io.LimitReader(&lookahead{in: in}, keptBytes))
	token, _ := tokens.Token() // nil after an error
	if token == json.Delim('[') {
		token, _ = tokens.Token()
	}
	if token != json.Delim('{') {
		return false
	}
	token, _ = tokens.Token()
	return token == "wasmark_capture"
}

// captures turns the JSON objects that next reads into the messages that they hold.
type captures struct{ next func(*Record) error }

func (c *captures) record(r *Record) error {
	r.Record.Record = abi.Record{Headers: r.Headers[:0]}
	if err := c.next(r); err != nil || r.Fault != "" {
		return err
	}
	var line captureLine
	err := json.Unmarshal(r.Payload, &line)
	switch {
	case line.Version > captureVersion:
		return fmt.Errorf("record %d is in version %d of the capture format, and this Wasmark reads up to %d; upgrade it", r.Position+1,
			line.Version, captureVersion)
	case err != nil:
		r.Fault = "not a line of a capture: " + err.Error()
	case line.Version < 1:
		r.Fault = `not a line of a capture: it has no "wasmark_capture"`
	case !time.Unix(0, line.Arrival.UnixNano()).Equal(line.Arrival):
		r.Fault = `the captured message has no "arrival" between the years 1678 and 2261`
	default:
		line.fill(r)
	}
	return nil
}

func (line *captureLine) fill(r *Record) {
	r.Subject, r.Payload = []byte(line.Subject), line.Base64
	r.HasArrival, r.Arrival = true, line.Arrival.UnixNano()
	if line.Text != nil {
		r.Payload = []byte(*line.Text)
	}
	if len(r.Payload) > limit.RecordBytes {
		r.oversized(r.Payload)
	}
	for _, name := range slices.Sorted(maps.Keys(line.Headers)) {
		for _, value := range line.Headers[name] {
			r.Headers = (&abi.Header{Name: []byte(name), Value: []byte(value)}).Append(r.Headers)
		}
	}
}

package pipetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/sdk/field"
)

type actionKind uint8

const (
	sendRecord    actionKind = iota
	sendWatermark            // from the source record.Input, arriving at record.Arrival
	tick
	endSource // record.Input
	endAll
	check
)

// action is one input for the engine, or one check of its outputs.
type action struct {
	kind   actionKind
	line   int
	record records.Record
	time   int64
	want   *expectation
}

// script is a test whose files have been read and whose times have been computed. The clock depends only on the
// steps, so every mistake in them is found before the test runs.
type script struct {
	*Suite
	actions []action
	notes   []string // from the readers of files

	clock    int64 // watermark.None until a step sets it
	ended    []bool
	position uint64
	bytes    int
	line     int
}

var (
	stepKinds = []string{"send", "send_file", "send_watermark", "advance", "end", "expect"}
	stepTakes = map[string][]string{
		"send":           {"source", "arrival", "subject", "headers"},
		"send_file":      {"source", "arrival_field", "format", "decimal"},
		"send_watermark": {"source", "arrival"},
	}
	stepKeys = slices.Concat(stepKinds, stepTakes["send"], stepTakes["send_file"][1:])
)

// compile turns a test's steps into actions. It records mistakes on the YAML values, where Err finds them.
func (s *Suite) compile(t *Test) *script {
	c := &script{Suite: s, clock: watermark.None, ended: make([]bool, max(len(s.Pipeline.Sources), 1))}
	if len(t.steps) == 0 {
		return c
	}
	last := t.steps[len(t.steps)-1]
	before := last.Faults()
	for _, step := range t.steps {
		c.step(step)
	}
	switch {
	case last.Faults() > before:
	case !slices.ContainsFunc(c.actions, func(a action) bool { return a.kind == check && a.want.canFail() }):
		last.Failf("the test %q expects nothing at all, so it cannot fail; end it with an expect step", t.Name)
	case c.actions[len(c.actions)-1].line != last.Line() || c.actions[len(c.actions)-1].kind != check:
		last.Failf("nothing checks this step; end the test with an expect step")
	}
	return c
}

func (c *script) step(v spec.Value) {
	before := v.Faults()
	fields := v.Fields("a step", stepKeys...)
	kinds := slices.DeleteFunc(slices.Clone(stepKinds), func(kind string) bool { _, ok := fields[kind]; return !ok })
	switch {
	case len(kinds) > 1:
		fields[kinds[1]].Failf("a step does one thing, and this has both %s and %s; start another with \"- \"", kinds[0], kinds[1])
		return
	case v.Faults() > before:
		return
	case len(kinds) == 0:
		v.Failf("a step needs one of %s", strings.Join(stepKinds, ", "))
		return
	}
	kind := kinds[0]
	for key, extra := range fields {
		if key != kind && !slices.Contains(stepTakes[kind], key) {
			extra.Failf("%s does not go with %s; remove it", key, kind)
		}
	}
	c.line = v.Line()
	v = fields[kind]
	switch kind {
	case "send":
		c.send(v, fields)
	case "send_file":
		c.sendFile(v, fields)
	case "send_watermark":
		c.sendWatermark(v, fields)
	case "advance":
		c.advance(v)
	case "end":
		c.end(v)
	default:
		c.push(action{kind: check, want: readExpectation(v)})
	}
}

func (c *script) push(a action) {
	a.line = c.line
	c.actions = append(c.actions, a)
}

func (c *script) sourceNames() (names []string) {
	for _, s := range c.Pipeline.Sources {
		names = append(names, s.Name())
	}
	return names
}

// namedSource returns the index of the source that v names, or -1. Since two sources may read one stream, v may also
// be a number in the list of sources.
func (c *script) namedSource(v spec.Value, others ...string) int {
	word, _ := v.Text()
	names := c.sourceNames()
	if n, err := strconv.Atoi(word); err == nil && !slices.Contains(names, word) && n >= 1 && n <= len(names) {
		return n - 1
	}
	return choose(v, "source", append(names, others...))
}

// source returns an empty record with the step's source and arrival time, and reports whether that source is another
// pipeline.
func (c *script) source(step spec.Value, fields map[string]spec.Value) (r records.Record, upstream, ok bool) {
	if v, given := fields["source"]; given {
		r.Input = c.namedSource(v)
		if r.Input < 0 {
			return r, false, false
		}
	}
	if c.ended[r.Input] {
		step.Failf("%s: an earlier step ended this input; move that step down, or start another test", step.Key())
		return r, false, false
	}
	if len(c.Pipeline.Sources) > 0 {
		s := &c.Pipeline.Sources[r.Input]
		r.Source, upstream = []byte(s.Name()), s.Pipeline != ""
	}
	r.Arrival = c.clock
	if v, given := fields["arrival"]; given {
		r.Arrival, ok = c.timeOrOffset(v)
		if !ok {
			return r, false, false
		}
	}
	r.HasArrival, c.clock = r.Arrival != watermark.None, max(c.clock, r.Arrival)
	return r, upstream, true
}

// timeOrOffset reads a time, or a duration that counts from the clock.
func (c *script) timeOrOffset(v spec.Value) (int64, bool) {
	word, _ := v.Text()
	if t, err := times.Parse([]byte(word)); err == nil {
		return t, true
	}
	d, err := spec.ParseDuration(strings.TrimPrefix(word, "+"))
	switch {
	case err != nil && strings.ContainsAny(word, ":/-") || word == "":
		return readTime(v, ", or a duration such as 30s")
	case err != nil:
		v.Failf("%s: %v", v.Key(), err)
	case c.clock == watermark.None:
		v.Failf("%s: %s counts from the clock, which no step has set; "+
			"give the first record an arrival, as in \"arrival: 2026-03-01T10:00:00Z\"", v.Key(), word)
	case d < 0 || watermark.Later(c.clock, int64(d)) == watermark.End:
		v.Failf("%s: %s is out of range; the clock runs forwards, until the year 2262", v.Key(), word)
	default:
		return c.clock + int64(d), true
	}
	return 0, false
}

func (c *script) send(v spec.Value, fields map[string]spec.Value) {
	r, upstream, ok := c.source(v, fields)
	if !ok {
		return
	}
	if subject, ok := fields["subject"]; ok {
		r.Subject = []byte(text(subject))
	}
	if headers, ok := fields["headers"]; ok {
		r.Headers = readHeaders(headers)
	}
	items := oneOrMany(v)
	if len(items) == 0 {
		v.Failf("send: the list is empty; add a record")
	}
	for _, item := range items {
		r.Payload = item.JSON()
		if word, isText := item.Text(); isText {
			r.Payload = []byte(word)
		} else if string(r.Payload) == "null" {
			item.Failf("send: expected a record, as a map or as text; its keys go beneath send, indented further")
		}
		r.HasTime = upstream
		if upstream {
			r.Time = resultTime(item, r.Payload)
		}
		c.add(v, r)
	}
}

func readHeaders(v spec.Value) (list []byte) {
	entries, ok := v.Entries()
	if !ok {
		v.Failf("headers: expected names and values, as in {Region: eu}, not %s", v.Describe())
	}
	slices.SortFunc(entries, func(a, b spec.Value) int { return strings.Compare(a.Key(), b.Key()) })
	for _, e := range entries {
		for _, value := range oneOrMany(e) {
			word, ok := value.Text()
			if !ok {
				value.Failf("headers: expected text for %s, not %s", e.Key(), value.Describe())
			}
			list = (&abi.Header{Name: []byte(e.Key()), Value: []byte(word)}).Append(list)
		}
	}
	return list
}

// resultTime returns the event time of another pipeline's result.
func resultTime(v spec.Value, payload []byte) (t int64) {
	var reader field.Reader
	end := reader.Field("end")
	err := reader.Read(payload)
	if err == nil {
		t, err = end.Time(nil)
	}
	if err != nil {
		v.Failf("send: a record from a pipeline is one of its results, such as {key: a, end: 2026-03-01T10:05:00Z, value: {n: 3}}: %v", err)
	}
	return watermark.Earlier(t, 1)
}

// recordOverhead is about what a record or an output takes in memory besides its bytes.
const recordOverhead = 256

func (c *script) add(step spec.Value, r records.Record) bool {
	if c.bytes > limit.TestBytes {
		return false
	}
	c.bytes += recordOverhead + len(r.Payload) + len(r.Headers) + len(r.Subject)
	if c.bytes > limit.TestBytes {
		step.Failf("%s: the test's records take more than %s, the limit; use a smaller sample, or wasmark replay", step.Key(),
			humanize.Bytes(limit.TestBytes))
		return false
	}
	c.position++
	r.Position = c.position
	c.push(action{kind: sendRecord, record: r})
	return true
}

func (c *script) sendFile(v spec.Value, fields map[string]spec.Value) {
	before := v.Faults()
	from, _, ok := c.source(v, fields)
	file := replay.File{Name: c.resolve(text(v))}
	if name, ok := fields["arrival_field"]; ok {
		file.Arrival = text(name)
	}
	if format, ok := fields["format"]; ok && choose(format, "format", []string{"ndjson", "json", "csv", "capture"}) >= 0 {
		file.Format = records.Format(text(format))
	}
	if mark, ok := fields["decimal"]; ok {
		file.Decimal = []records.Mark{0, records.Point, records.Comma}[1+choose(mark, "decimal mark", []string{"point", "comma"})]
	}
	if !ok || v.Faults() > before {
		return
	}
	if err := c.readFile(v, from.Input, file); errors.Is(err, os.ErrNotExist) {
		v.Failf("send_file: there is no file %s; a relative path counts from the test file's folder", file.Name)
	} else if err != nil {
		v.Failf("send_file: read %s: %w", file.Name, err)
	}
}

func (c *script) readFile(v spec.Value, source int, file replay.File) error {
	f, err := os.Open(file.Name)
	if err != nil {
		return err
	}
	defer f.Close()
	file.Input, file.Fields = f, c.fields()
	reader, err := replay.NewReader(&c.Pipeline.Pipeline, source, file, func(note string) {
		c.notes = append(c.notes, fmt.Sprintf("%s: %s", file.Name, note))
	})
	for first := true; err == nil; first = false {
		var next *records.Record
		next, err = reader.Next()
		if errors.Is(err, io.EOF) && first {
			return errors.New("it has no records")
		} else if err != nil {
			break
		}
		r := *next
		r.Subject, r.Headers, r.Payload = bytes.Clone(r.Subject), bytes.Clone(r.Headers), bytes.Clone(r.Payload)
		if !r.HasArrival {
			r.Arrival, r.HasArrival = c.clock, c.clock != watermark.None
		}
		c.clock = max(c.clock, r.Arrival)
		if !c.add(v, r) {
			return nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *script) sendWatermark(v spec.Value, fields map[string]spec.Value) {
	r, upstream, ok := c.source(v, fields)
	if ok && !upstream {
		v.Failf("send_watermark: only a source that is a pipeline sends watermarks; " +
			"name one with \"source: NAME\", or send a record that moves the watermark")
	} else if t, ok := readTime(v, ""); ok {
		c.push(action{kind: sendWatermark, record: r, time: t})
	}
}

func (c *script) advance(v spec.Value) {
	word, _ := v.Text()
	switch t, ok := c.timeOrOffset(v); {
	case !ok:
	case t < c.clock && strings.Trim(word, "0123456789.") == "":
		v.Failf("advance: %s is a Unix time, and behind the clock; a duration needs a unit, such as %[1]ss", word)
	case t < c.clock:
		v.Failf("advance: the clock is at %s, and never goes back", humanize.UnixNano(c.clock))
	default:
		c.clock = t
		c.push(action{kind: tick, time: t})
	}
}

func (c *script) end(v spec.Value) {
	a := action{kind: endSource}
	a.record.Input = c.namedSource(v, "all")
	if a.record.Input == len(c.Pipeline.Sources) {
		a.kind, c.ended = endAll, slices.Repeat([]bool{true}, len(c.ended))
	} else if a.record.Input >= 0 {
		c.ended[a.record.Input] = true
	}
	c.push(a)
}

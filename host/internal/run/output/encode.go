package output

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

const (
	// headroom is left free in each message for the Nats-* headers of a commit and for a traceparent.
	headroom = 400
	// headerBytes is JetStream's limit for the headers of a message.
	headerBytes = 1<<16 - 1
	// listedEvents bounds the list in the Events header.
	listedEvents = 1000
)

// Encoder turns a pipeline's outputs into messages.
type Encoder struct {
	p           *spec.Pipeline
	generation  uint64
	maxSize     int              // of a message, not counting the headroom
	common      jetstream.Header // the headers of every message
	shardFields string           // the JSON fields that name the shard in a watermark message

	before, after string // the parts of the result subject before and after {key}
	keyed         bool

	// Consecutive results with the same window end share one header.
	end    int64
	header jetstream.Header
}

// NewEncoder returns an Encoder for a sink that takes messages of up to maxSize bytes.
func NewEncoder(p *spec.Pipeline, generation uint64, maxSize int) *Encoder {
	e := &Encoder{p: p, generation: generation, maxSize: maxSize - headroom}
	e.common = jetstream.Header{{Name: Pipeline, Value: p.Name}, {Name: Generation, Value: strconv.FormatUint(generation, 10)}}
	e.before, e.after, e.keyed = strings.Cut(p.Sink.Subject, "{key}")
	return e
}

// AsShard adds the number of a shard to every message.
func (e *Encoder) AsShard(shard, shards int) {
	e.common = e.with(Shard, strconv.Itoa(shard), Shards, strconv.Itoa(shards))
	e.shardFields += fmt.Sprintf(`"shard":%d,"shards":%d,`, shard, shards)
}

// AfterResharding adds to every message how often the number of shards has changed.
func (e *Encoder) AfterResharding(resharding uint64) {
	e.common = e.with(Resharding, strconv.FormatUint(resharding, 10))
	e.shardFields += fmt.Sprintf(`"resharding":%d,`, resharding)
}

// AsRecompute adds the number of a recompute to every message.
func (e *Encoder) AsRecompute(number uint64) {
	e.common = e.with(Recompute, strconv.FormatUint(number, 10))
}

// Encode returns the message for o. It has no subject if the spec does not publish such outputs.
// A result that is too large for the sink becomes a rejected window, and o is changed to match.
func (e *Encoder) Encode(o *engine.Output) jetstream.Message {
	switch o.Kind {
	case engine.Result:
		m := e.result(o)
		if m.Size() <= e.maxSize {
			return m
		}
		o.Kind = engine.RejectedWindow
		o.Reason = fmt.Sprintf("the result has %d bytes, and the sink takes messages of up to %d with their headers",
			len(o.Body), e.maxSize+headroom)
		fallthrough
	case engine.RejectedWindow:
		return e.window(o)
	case engine.LateRecord:
		return e.record(e.p.Late.Subject, o)
	case engine.RejectedRecord:
		return e.record(e.p.Rejected.Subject, o)
	case engine.WatermarkOutput:
		return e.watermark(o)
	case engine.Warning:
	}
	return jetstream.Message{}
}

// Fits reports whether m still fits the sink with more bytes added.
func (e *Encoder) Fits(m *jetstream.Message, more int) bool { return m.Size()+more <= e.maxSize }

// with returns the common headers followed by pairs of name and value.
func (e *Encoder) with(pairs ...string) jetstream.Header {
	h := slices.Clip(e.common)
	for i := 0; i < len(pairs); i += 2 {
		h = append(h, jetstream.Field{Name: pairs[i], Value: pairs[i+1]})
	}
	return h
}

func (e *Encoder) result(o *engine.Output) jetstream.Message {
	if e.header == nil || e.end != o.Window.End {
		e.end, e.header = o.Window.End, e.with(Time, humanize.UnixNano(o.Window.End-1))
	}
	subject := e.before
	if e.keyed {
		subject = e.before + Token(o.Window.Key) + e.after
	}
	return jetstream.Message{Subject: subject, Header: e.header, Data: bytes.Clone(o.Body)}
}

func (e *Encoder) window(o *engine.Output) jetstream.Message {
	m := jetstream.Message{Subject: e.p.Rejected.Subject}
	m.Header = e.with(
		Reason, Escape(o.Reason),
		Start, humanize.UnixNano(o.Window.Start), End, humanize.UnixNano(o.Window.End),
		Key, Escape(o.Window.Key),
	)
	if m.Size() > e.maxSize {
		m.Header[len(m.Header)-1].Value = Token(o.Window.Key)
		m.Header = append(m.Header, jetstream.Field{Name: Omitted, Value: "key"})
	}
	return m
}

// record encodes a late or rejected record. If it does not fit, its own headers are left out, and then its payload too.
func (e *Encoder) record(subject string, o *engine.Output) jetstream.Message {
	if subject == "" {
		return jetstream.Message{}
	}
	r := &o.Record
	pairs := []string{
		Reason, Escape(o.Reason),
		Source, e.p.Sources[r.Input].Origin(), Input, strconv.Itoa(r.Input),
		Position, strconv.FormatUint(r.Position, 10), Subject, Escape(string(r.Subject)),
	}
	if o.HasTime {
		pairs = append(pairs, Time, humanize.UnixNano(o.Time))
	} else if r.HasTime {
		pairs = append(pairs, Time, humanize.UnixNano(r.Time))
	}
	if o.HasWatermark {
		pairs = append(pairs, Watermark, humanize.UnixNano(o.Watermark))
	}
	if len(o.Events) > 0 {
		pairs = append(pairs, Events, eventList(o.Events))
	}
	m := jetstream.Message{Subject: subject, Header: e.with(pairs...)}
	ownHeaders := len(m.Header)
	for frame, rest, ok := abi.Next(r.Headers); ok; frame, rest, ok = abi.Next(rest) {
		var h abi.Header
		decoded := h.Decode(frame)
		// Leave out Nats-* headers, because the server would act on them a second time.
		if decoded && sendable(h.Name) && !bytes.HasPrefix(h.Name, []byte("Nats-")) && !bytes.HasPrefix(h.Name, []byte(Prefix)) {
			name := string(h.Name)
			if strings.EqualFold(name, TraceParent) || strings.EqualFold(name, TraceState) {
				name = strings.ToLower(name)
			}
			m.Header = append(m.Header, jetstream.Field{Name: name, Value: string(h.Value)})
		}
	}
	if size := m.Size(); size > headerBytes-headroom || size+len(r.Payload) > e.maxSize {
		m.Header = append(m.Header[:ownHeaders], jetstream.Field{Name: Omitted, Value: "headers"})
		if m.Size()+len(r.Payload) > e.maxSize {
			m.Header[ownHeaders].Value = "headers, payload"
			return m
		}
	}
	m.Data = bytes.Clone(r.Payload)
	return m
}

// sendable reports whether the NATS client can publish a header with this name. It accepts more names when it reads.
func sendable(name []byte) bool {
	invalid := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	return len(name) > 0 && !bytes.ContainsFunc(name, invalid)
}

func eventList(events []int) string {
	var list []byte
	for _, i := range events[:min(len(events), listedEvents)] {
		list = append(strconv.AppendInt(list, int64(i), 10), ',')
	}
	if len(events) > listedEvents {
		return string(list) + "..."
	}
	return string(list[:len(list)-1])
}

// watermarkVersion is the format of the watermark message's body.
const watermarkVersion = 1

func (e *Encoder) watermark(o *engine.Output) jetstream.Message {
	text := humanize.UnixNano(o.Watermark)
	pairs, partial := []string{Watermark, text}, ""
	if o.HasPartialUntil {
		until := humanize.UnixNano(o.PartialUntil)
		pairs, partial = append(pairs, PartialUntil, until), fmt.Sprintf(`,"partial_until":%q`, until)
	}
	return jetstream.Message{
		Subject: WatermarkSubject(e.p.Sink.Stream, e.p.Name),
		Header:  e.with(pairs...),
		Data: fmt.Appendf(nil, `{"version":%d,"pipeline":%q,"generation":%d,%s"watermark":%q%s}`,
			watermarkVersion, e.p.Name, e.generation, e.shardFields, text, partial),
	}
}

// WatermarkOf decodes a watermark message that was read from an upstream pipeline.
func WatermarkOf(m *jetstream.Message, input int) engine.WatermarkMessage {
	w := engine.WatermarkMessage{Input: input, Position: m.Seq, Arrival: m.Time}
	w.Shard, w.Shards, _ = ShardOf(m)
	w.Resharding, _ = strconv.ParseUint(m.Header.Get(Resharding), 10, 64)
	w.Watermark, _ = TimeOf(m, Watermark)
	w.PartialUntil, w.HasPartialUntil = TimeOf(m, PartialUntil)
	return w
}

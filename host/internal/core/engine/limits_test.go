package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const tens = "window: {type: tumbling, size: 10s}\n"

// wantRejected checks that a record is given back whole, and that it moves nothing.
func (r *rig) wantRejected(record *engine.Record, reason string) {
	r.t.Helper()
	w, windows, partitions := r.Watermark(), r.OpenWindows(), r.Explain(0).PartitionCount
	got := r.send(record)
	if len(got) != 1 || got[0].Kind != engine.RejectedRecord || !bytes.Equal(got[0].Record.Payload, record.Payload) {
		r.t.Fatalf("want the record rejected, got %d outputs", len(got))
	}
	if text := got[0].Reason; !strings.Contains(text, reason) || len(text) > limit.ReasonBytes || !utf8.ValidString(text) {
		r.t.Errorf("the reason is %q, want one with %q", text, reason)
	}
	if r.Watermark() != w || r.OpenWindows() != windows || r.Explain(0).PartitionCount != partitions {
		r.t.Error("the rejected record changed the state")
	}
}

func (r *rig) wantAggregated(record *engine.Record) {
	r.t.Helper()
	before := r.Counts().Aggregated
	if got := r.send(record); r.Counts().Aggregated != before+1 {
		r.t.Fatalf("the record was not aggregated: %d outputs", len(got))
	}
}

func TestRecordLimits(t *testing.T) {
	filler := func(n int) []byte { return bytes.Repeat([]byte("x"), n) }
	for _, c := range []struct {
		name   string
		limit  int
		record func(n int) *engine.Record
	}{
		{"record", limit.RecordBytes, func(n int) *engine.Record {
			return record(abi.Output{Value: filler(n - len(record(abi.Output{}).Payload))})
		}},
		{"key", limit.KeyBytes, func(n int) *engine.Record { return record(event(5, "first"), abi.Output{Key: filler(n)}) }},
		{"partition",
			limit.PartitionBytes, func(n int) *engine.Record { return record(event(5, "first"), abi.Output{Partition: filler(n)}) }},
		{"events", limit.EventsPerRecord, func(n int) *engine.Record { return record(make([]abi.Output, n)...) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, tens+"watermark: {partition_by: plugin}", counter)
			r.wantRejected(c.record(c.limit+1), strconv.Itoa(c.limit))
			r.wantAggregated(c.record(c.limit))
		})
	}
}

func TestOversizedRecordSkipsThePlugin(t *testing.T) {
	r := newRig(t, tens, pluginFunc(func(abi.Op, []byte, []byte) ([]byte, error) { return nil, errors.New("called") }))
	r.wantRejected(&engine.Record{Record: abi.Record{Payload: make([]byte, limit.RecordBytes+1)}}, "split it")
}

func TestPartitionLimit(t *testing.T) {
	r := newRig(t, tens+"watermark: {partition_by: plugin, idle_timeout: 1s}", counter)
	from := func(names ...string) *engine.Record {
		var outputs []abi.Output
		for _, name := range names {
			outputs = append(outputs, abi.Output{Partition: []byte(name)})
		}
		r := record(outputs...)
		r.HasArrival = true
		return r
	}
	names := make([]string, limit.Partitions-1)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	for some := range slices.Chunk(names, limit.EventsPerRecord) {
		r.wantAggregated(from(some...))
	}
	r.wantRejected(from("a", "b"), "idle_timeout")
	r.wantAggregated(from("a", "a", "0"))
	r.wantRejected(from("b"), strconv.Itoa(limit.Partitions))
	must(t, r.Tick(int64(10*time.Second)-1))
	r.wantRejected(from("b"), "partitions")
	must(t, r.Tick(int64(10*time.Second)))
	r.wantAggregated(from("b"))
}

func TestHostileExtractReplies(t *testing.T) {
	r := newRig(t, tens, counter)
	payload := func(text string) *engine.Record { return &engine.Record{Record: abi.Record{Payload: []byte(text)}} }
	whole := string(record(event(1, "key")).Payload)
	for n := 1; n < len(whole); n++ {
		r.wantRejected(payload(whole+whole[:n]), "malformed")
		r.wantRejected(payload(string(abi.AppendFrame(nil, whole[4:][:min(n-1, len(whole)-5)]))), "malformed")
	}
	r.wantRejected(record(event(1, "a\xffb")), "UTF-8")
	r.wantRejected(payload("bad "), "no reason")
	r.wantRejected(payload("bad "+strings.Repeat("x", limit.ReasonBytes)), strings.Repeat("x", limit.ReasonBytes))
	r.wantRejected(payload("bad "+strings.Repeat("x", limit.ReasonBytes+1)), "x…")
	r.wantRejected(payload("bad \xff"+strings.Repeat("한", limit.ReasonBytes)), "한…")
	r.wantAggregated(payload("\x01\x00\x00\x00\x63" + whole)) // a kind from the future, with a layout of its own
}

func TestWarningsGoOutOnce(t *testing.T) {
	r := newRig(t, tens, counter)
	var records []*engine.Record
	for i := range 2*limit.Warnings + 2 {
		records = append(records,
			record(abi.Output{Kind: abi.KindWarning, Key: fmt.Append(nil, i/2), Value: fmt.Append(nil, "message ", i)}))
	}
	got := r.send(records...)
	if len(got) != limit.Warnings || got[1].Kind != engine.Warning || got[1].Reason != "message 2" {
		t.Errorf("got %d warnings, the second %+v", len(got), got[1])
	}
}

func TestTimesNearTheEnds(t *testing.T) {
	for _, c := range []struct {
		window string
		margin time.Duration
	}{
		{"{type: tumbling, size: 7s, offset: 3s}", 7 * time.Second},
		{"{type: tumbling, size: 36500d}", 36500 * 24 * time.Hour},
		{"{type: sliding, size: 100s, slide: 3s}", 100 * time.Second},
		{"{type: session, gap: 7s}", 7 * time.Second},
		{"{type: calendar, unit: month, time_zone: Pacific/Kiritimati}", 33 * 24 * time.Hour},
	} {
		t.Run(c.window, func(t *testing.T) {
			least, greatest := math.MinInt64+int64(c.margin)+2, math.MaxInt64-int64(c.margin)-2
			p := pipeline(t, "late: {allowed: 1000d}\nwatermark: {lag: 1000d, max_future: off, advance_on_silence: 1d, interval: 1ms}\n"+
				"window: "+c.window)
			r := &rig{t: t}
			r.options = engine.Options{Arrival: true, LoadZone: time.LoadLocation, Emit: r.keep}
			var err error
			r.Engine, err = engine.New(p, counter, r.options)
			must(t, err)
			for _, at := range []int64{math.MinInt64, least - 1, greatest + 1, math.MaxInt64} {
				r.wantRejected(record(event(at, "k")), "2262")
			}
			first := record(event(least, "least"), event(greatest, "greatest"))
			first.Arrival, first.HasArrival = math.MinInt64+1, true
			r.wantAggregated(first)
			snapshot, err := r.Snapshot(nil)
			must(t, err)
			r.Engine, err = engine.Restore(p, counter, r.options, snapshot)
			must(t, err)
			must(t, r.Tick(math.MaxInt64))
			seen := map[string]bool{}
			for _, o := range r.finish() {
				seen[o.Window.Key] = true
				if at := map[string]int64{"least": least, "greatest": greatest}[o.Window.Key]; at < o.Window.Start || at >= o.Window.End {
					t.Errorf("%s does not hold its event", o.Body)
				}
			}
			if len(seen) != 2 {
				t.Errorf("only %v gave results", seen)
			}
		})
	}
}

func TestMisuseIsAnError(t *testing.T) {
	var stray, message engine.Batch
	stray.Add(&engine.Record{Input: 1})
	message.AddWatermark(engine.WatermarkMessage{Position: 1, Arrival: 1, Watermark: 1})
	for name, err := range map[string]error{
		"no input 1":     newRig(t, tens, counter).Process(&stray),
		"no input -1":    newRig(t, tens, counter).EndInput(-1),
		"not a pipeline": newRig(t, tens, counter).Process(&message),
	} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("want an error with %q, got %v", name, err)
		}
	}
}

func TestAnErrorEndsTheEngine(t *testing.T) {
	broken := errors.New("broken")
	for _, where := range []abi.Op{abi.OpExtract, abi.OpAdd, abi.OpMerge, abi.OpFinish, "emit"} {
		outputs := 0
		plugin := pluginFunc(func(op abi.Op, request, reply []byte) ([]byte, error) {
			if op == where {
				return nil, broken
			}
			return counter.Call(op, request, reply)
		})
		e, err := engine.New(pipeline(t, "window: {type: sliding, size: 2s, slide: 1s}"), plugin,
			engine.Options{Emit: func(*engine.Output) error { outputs++; return broken }})
		must(t, err)
		var b engine.Batch
		b.Add(record(event(0, "k"), event(1e9, "k"), event(9e9, "k")))
		first := e.Process(&b)
		_, saving := e.Snapshot(nil)
		for _, err := range []error{first, saving, e.Tick(1), e.Process(&b), e.Finish()} {
			if !errors.Is(err, broken) || outputs > 1 {
				t.Errorf("after %s failed: error %v and %d outputs", where, err, outputs)
			}
		}
	}
}

// The encoder turns a result that is too large into a rejection, and a backfill's message ids cover each output's reason.
func TestAChangeToOneOutputDoesNotReachTheNext(t *testing.T) {
	results := 0
	e, err := engine.New(pipeline(t, tens), counter, engine.Options{Emit: func(o *engine.Output) error {
		results++
		if o.Kind != engine.Result || o.Reason != "" {
			t.Errorf("output %d has kind %v and reason %q", results, o.Kind, o.Reason)
		}
		o.Kind, o.Reason = engine.RejectedWindow, "too large"
		return nil
	}})
	must(t, err)
	must(t, e.Process(workload(t, 20, 3, 1)[0]))
	must(t, e.Finish())
	if results < 2 {
		t.Errorf("%d results came", results)
	}
}

func TestShortReplyIsAnError(t *testing.T) {
	var b engine.Batch
	b.Add(record())
	err := b.Extract(pluginFunc(func(_ abi.Op, _, reply []byte) ([]byte, error) { return reply, nil }))
	if err == nil || !strings.Contains(err.Error(), "fewer items") {
		t.Errorf("got %v", err)
	}
}

func TestResultJSON(t *testing.T) {
	r := newRig(t, tens, counter)
	keys := []string{"", "\x00\x1f\x7f", "a\"b\\c\n\t\r", "a.b <*>", "z" + strings.Repeat("한😀", 1500)}
	for _, key := range slices.Backward(keys) {
		r.send(record(event(1500e6, key)))
	}
	got := r.finish()
	const first = `{"pipeline":"p","key":"","start":"1970-01-01T00:00:00Z","end":"1970-01-01T00:00:10Z",` +
		`"timing":"on_time","generation":1,"revision":0,"final":true,"value":{"n":1}}`
	if string(got[0].Body) != first {
		t.Errorf("got %s", got[0].Body)
	}
	for i, key := range keys {
		var body result
		must(t, json.Unmarshal(got[i].Body, &body))
		if body.Key != key {
			t.Errorf("result %d has key %q, want %q", i, body.Key, key)
		}
	}
}

// FuzzResultValue holds the engine's check of a plugin's result to encoding/json's.
func FuzzResultValue(f *testing.F) {
	for _, seed := range []string{
		`{"n":12,"avg":-0.25}`, "{\n \"a\": [1,\r\n 2]\n}\n", `{}`, ``,
		`1,"final":true`, `"` + "\xff" + `"`, `{"n":01}`, `{"n":1.}`, `{"n":-}`,
		`{"n":1,}`, `{"n"}`, `{"n}`, `{"n":}`, `{"n":1}}`, `{"n":NaN}`, `{"\":1}`, "{\"\n\":1}", `{"n":1e5}`, `{"n":1"m":2}`,
	} {
		f.Add([]byte(seed))
	}
	p := pipeline(f, tens)
	f.Fuzz(func(t *testing.T, value []byte) {
		plugin, r := counter, &rig{t: t}
		plugin.finish = func([]byte, *abi.Window) ([]byte, abi.Status) { return value, abi.StatusOK }
		var err error
		r.Engine, err = engine.New(p, plugin, engine.Options{Emit: r.keep})
		must(t, err)
		r.send(record(event(1, "k")))
		got := r.finish()[0]
		var want bytes.Buffer
		if json.Compact(&want, value) != nil || !utf8.Valid(value) {
			if got.Kind != engine.RejectedWindow || !strings.Contains(got.Reason, "not valid JSON") {
				t.Errorf("%q gave %s%s", value, got.Body, got.Reason)
			}
		} else if !bytes.HasSuffix(got.Body, []byte(`"value":`+want.String()+"}")) {
			t.Errorf("%q gave %s%s", value, got.Body, got.Reason)
		}
	})
}

func TestPartitionHeaderPrefersTheExactName(t *testing.T) {
	for want, headers := range map[string][]string{
		"exact": {"zone", "folded", "Zone", "exact", "Zone", "second"}, "folded": {"Other", "x", "ZONE", "folded"}, "": {"Zones", "x"},
	} {
		r, in := newRig(t, tens+`watermark: {partition_by: "header:Zone"}`, counter), record(event(1, "k"))
		for h := range slices.Chunk(headers, 2) {
			in.Headers = (&abi.Header{Name: []byte(h[0]), Value: []byte(h[1])}).Append(in.Headers)
		}
		r.send(in)
		if r.Explain(1).Partitions[0].Name != want {
			t.Errorf("%q gave %+v", headers, r.Explain(1).Partitions)
		}
	}
}

func TestALargeMergeIsSplit(t *testing.T) {
	// An accumulator is 3 MiB that start with the seconds of its events, in order.
	const size = 3 << 20
	seconds := func(acc []byte) []byte { return bytes.TrimRight(acc, "\x00") }
	padded := func(acc []byte) []byte { return append(acc, make([]byte, size-len(acc))...) }
	for rules, want := range map[engine.Rules]int{engine.NewestRules: 2, engine.FirstRules: 6} {
		mostParts := 0
		plugin := native{
			add: func(acc []byte, v *abi.Value) ([]byte, bool) {
				return padded(append(seconds(acc), '0'+byte(v.Time/1e9))), true
			},
			merge: func(dst []byte, parts [][]byte) ([]byte, bool) {
				mostParts = max(mostParts, len(parts))
				for _, part := range parts {
					dst = append(dst, seconds(part)...)
				}
				return padded(dst), true
			},
			finish: func(dst []byte, w *abi.Window) ([]byte, abi.Status) {
				return append(dst, seconds(w.Accumulator)...), abi.StatusOK
			},
		}
		r := &rig{t: t}
		var err error
		r.Engine, err = engine.New(pipeline(t, "window: {type: sliding, size: 6s, slide: 1s}\nwatermark: {lag: 1m}"), plugin,
			engine.Options{Rules: rules, Emit: r.keep})
		must(t, err)
		for second := range int64(6) {
			r.send(record(event((second+1)*1e9, "k")))
		}
		var values []string
		for _, o := range r.finish() {
			_, value, _ := strings.Cut(string(o.Body), `"value":`)
			values = append(values, strings.TrimSuffix(value, "}"))
		}
		if got := strings.Join(values, " "); got != "1 12 123 1234 12345 123456 23456 3456 456 56 6" || mostParts != want {
			t.Errorf("rules %d: got %s, with up to %d parts at once", rules, got, mostParts)
		}
	}
}

package engine_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

var update = flag.Bool("update", false, "rewrite the transcripts, and add the snapshot samples that are missing")

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// native is a plugin that speaks the wire format without Wasm. A record's
// payload is the body of its reply, or a reason to fail if it starts with "bad ".
type native struct {
	add    func(acc []byte, v *abi.Value) ([]byte, bool)
	merge  func(dst []byte, parts [][]byte) ([]byte, bool)
	finish func(dst []byte, w *abi.Window) ([]byte, abi.Status)
}

func (p native) Call(op abi.Op, request, out []byte) ([]byte, error) {
	var body []byte
	var parts [][]byte
	var value abi.Value
	var window abi.Window
	for frame := range frames(request) {
		status, ok := abi.StatusOK, true
		switch op {
		case abi.OpExtract:
			var r abi.Record
			r.Decode(frame)
			reason, bad := bytes.CutPrefix(unwrapped(r.Payload), []byte("bad "))
			body, ok = append(body[:0], reason...), !bad
		case abi.OpAdd:
			var g abi.Group
			g.Decode(frame)
			body = append(body[:0], g.Accumulator...)
			for frame := range frames(g.Values) {
				value.Decode(frame)
				body, ok = p.add(body, &value)
				if !ok {
					break
				}
			}
		case abi.OpMerge:
			var m abi.Merge
			m.Decode(frame)
			parts = parts[:0]
			for part := range frames(m.Accumulators) {
				parts = append(parts, part)
			}
			body, ok = p.merge(body[:0], parts)
		case abi.OpFinish:
			window.Decode(frame)
			body, status = p.finish(body[:0], &window)
		default:
			return nil, fmt.Errorf("unexpected %s", op)
		}
		if !ok {
			status = abi.StatusFailed
		}
		out = (&abi.Reply{Status: status, Body: body}).Append(out)
	}
	return out, nil
}

// upstreamResult is a payload that passes for an upstream pipeline's result, and holds a native plugin's reply.
type upstreamResult struct {
	Partial bool   `json:"partial"`
	Value   []byte `json:"value"`
}

func partialResult(payload []byte) []byte {
	wrapped, _ := json.Marshal(upstreamResult{Partial: true, Value: payload})
	return wrapped
}

func unwrapped(payload []byte) []byte {
	if !bytes.HasPrefix(payload, []byte(`{"partial"`)) {
		return payload
	}
	var r upstreamResult
	if err := json.Unmarshal(payload, &r); err != nil {
		panic(err)
	}
	return r.Value
}

func frames(list []byte) func(func([]byte) bool) {
	return func(yield func([]byte) bool) {
		for frame, rest, ok := abi.Next(list); ok && yield(frame); {
			frame, rest, ok = abi.Next(rest)
		}
	}
}

var le = binary.LittleEndian

// counter counts values and sums their lengths.
var counter = native{
	add: func(acc []byte, v *abi.Value) ([]byte, bool) {
		if len(acc) != 16 {
			acc = append(acc[:0], make([]byte, 16)...)
		}
		le.PutUint64(acc, le.Uint64(acc)+1)
		le.PutUint64(acc[8:], le.Uint64(acc[8:])+uint64(len(v.Bytes)))
		return acc, true
	},
	merge: func(dst []byte, parts [][]byte) ([]byte, bool) {
		var n, total uint64
		for _, p := range parts {
			n, total = n+le.Uint64(p), total+le.Uint64(p[8:])
		}
		return le.AppendUint64(le.AppendUint64(dst, n), total), true
	},
	finish: func(dst []byte, w *abi.Window) ([]byte, abi.Status) {
		dst = strconv.AppendUint(append(dst, `{"n":`...), le.Uint64(w.Accumulator), 10)
		if total := le.Uint64(w.Accumulator[8:]); total > 0 {
			dst = strconv.AppendUint(append(dst, `,"total":`...), total, 10)
		}
		return append(dst, '}'), abi.StatusOK
	},
}

// tracer spells out every call that made a value, so that any change of order
// or grouping shows. The value "!" fails add, "?" fails merge and "#" fails
// finish, and a window gives no result while it holds an odd number of "_".
var tracer = native{
	add: func(acc []byte, v *abi.Value) ([]byte, bool) {
		if string(v.Bytes) == "!" {
			return []byte("cannot add"), false
		}
		return fmt.Appendf(acc, " %d@%d%s", v.Ordinal, v.Time, v.Bytes), true
	},
	merge: func(dst []byte, parts [][]byte) ([]byte, bool) {
		dst = fmt.Appendf(dst, "(%s)", bytes.Join(parts, []byte("|")))
		if bytes.Contains(dst, []byte("?")) {
			return []byte("cannot merge"), false
		}
		return dst, len(parts) > 1
	},
	finish: func(dst []byte, w *abi.Window) ([]byte, abi.Status) {
		switch {
		case bytes.Contains(w.Accumulator, []byte("#")):
			return []byte("cannot finish"), abi.StatusFailed
		case bytes.Count(w.Accumulator, []byte("_"))%2 == 1:
			return nil, abi.StatusNone
		}
		return fmt.Appendf(dst, `"%s %d %d %s %t:%s"`, w.Key, w.Start, w.End, w.Timing, w.Final, w.Accumulator), abi.StatusOK
	},
}

type pluginFunc func(op abi.Op, request, reply []byte) ([]byte, error)

func (f pluginFunc) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	return f(op, request, reply)
}

func event(time int64, key string) abi.Output { return abi.Output{Time: time, Key: []byte(key)} }

// record returns a record from which a native plugin extracts the outputs.
func record(outputs ...abi.Output) *engine.Record {
	r := new(engine.Record)
	for _, o := range outputs {
		r.Payload = o.Append(r.Payload)
	}
	return r
}

func pipeline(t testing.TB, yaml string) *spec.Pipeline {
	t.Helper()
	files, err := spec.Parse("test.yaml", []byte("name: p\nplugin: {ref: builtin:stats}\n"+yaml))
	must(t, err)
	return &files[0].Pipeline
}

func must(t interface {
	Helper()
	Fatal(...any)
}, err error,
) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is an engine that keeps its outputs.
type rig struct {
	*engine.Engine
	t       testing.TB
	options engine.Options
	outputs []engine.Output
}

func newRig(t testing.TB, yaml string, plugin engine.Plugin) *rig {
	t.Helper()
	r := &rig{t: t}
	r.options = engine.Options{Generation: 1, Arrival: true, LoadZone: time.LoadLocation, Emit: r.keep}
	var err error
	r.Engine, err = engine.New(pipeline(t, yaml), plugin, r.options)
	must(t, err)
	return r
}

func (r *rig) keep(o *engine.Output) error {
	kept := *o
	kept.Body, kept.Record.Payload, kept.Events = bytes.Clone(o.Body), bytes.Clone(o.Record.Payload), nil
	r.outputs = append(r.outputs, kept)
	return nil
}

// send processes records in one batch, and returns the outputs since the last call.
func (r *rig) send(records ...*engine.Record) (outputs []engine.Output) {
	r.t.Helper()
	var b engine.Batch
	for _, record := range records {
		b.Add(record)
	}
	must(r.t, r.Process(&b))
	outputs, r.outputs = r.outputs, nil
	return outputs
}

func (r *rig) finish() []engine.Output {
	r.t.Helper()
	must(r.t, r.Finish())
	return r.send()
}

package sandbox

import (
	"context"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/wasmark/wasmark/abi"
	w "github.com/wasmark/wasmark/host/internal/meter/wasmtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// badModules compiles testdata/bad once, in a Runtime that lasts as long as the tests.
var badModules = sync.OnceValues(func() (*load, error) {
	wasm, err := w.BuildGo("./testdata/bad")
	if err != nil {
		return nil, err
	}
	r, err := NewRuntime(Options{})
	if err != nil {
		return nil, err
	}
	return r.load(context.Background(), wasm, true)
})

func bad(t testing.TB) *load {
	t.Helper()
	l, err := badModules()
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func newRuntime(t testing.TB, o Options) *Runtime {
	t.Helper()
	r, err := NewRuntime(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func open(t testing.TB, m *Module, c Config) *Plugin {
	t.Helper()
	p, err := m.Open(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func frames(items ...string) (list []byte) {
	for _, item := range items {
		list = abi.AppendFrame(list, item)
	}
	return list
}

// ask calls extract, and returns the body of each reply, after "failed: " if it failed.
func ask(t testing.TB, p *Plugin, items ...string) (bodies []string) {
	t.Helper()
	list, err := p.Call(abi.OpExtract, frames(items...), nil)
	if err != nil {
		t.Fatal(err)
	}
	for len(list) > 0 {
		var reply abi.Reply
		frame, rest, ok := abi.Next(list)
		if !ok || !reply.Decode(frame) {
			t.Fatalf("malformed reply %q", list)
		}
		body := string(reply.Body)
		if reply.Status == abi.StatusFailed {
			body = "failed: " + body
		}
		bodies, list = append(bodies, body), rest
	}
	if len(bodies) != len(items) {
		t.Fatalf("%d replies to %d items", len(bodies), len(items))
	}
	return bodies
}

const i32x3 = w.I32 + w.I32 + w.I32

// tiny is a hand-built plugin, whose extract runs the given code and then gives
// one empty reply. The given functions come first.
func tiny(extract string, first ...w.Func) w.Module {
	return tinyDescribed(abi.Description{Version: abi.Version, Name: []byte("tiny")}, extract, first...)
}

func tinyDescribed(d abi.Description, extract string, first ...w.Func) w.Module {
	var data []byte
	op := func(name abi.Op, code string, body []byte) w.Func {
		start := len(data)
		data = (&abi.Reply{Body: body}).Append(data)
		code += w.Const64(int64(start)<<32 | int64(len(data)-start))
		return w.Func{Name: string(name), Params: i32x3, Results: w.I64, Code: code}
	}
	funcs := slices.Concat(first, []w.Func{
		{Name: abi.ExportMarker},
		{Name: abi.ExportBuffer, Params: w.I32, Results: w.I32, Code: w.Const(1024)},
		op(abi.OpDescribe, "", d.Append(nil)),
		op(abi.OpConfigure, "", (&abi.Configured{}).Append(nil)),
		op(abi.OpRelease, "", nil),
		op(abi.OpAdd, "", nil),
		op(abi.OpFinish, "", nil),
		op(abi.OpExtract, extract, nil),
	})
	segment := "\x00" + w.Const(0) + w.End + w.Sized(string(data))
	return w.Module{Funcs: funcs, Pages: 16, Sections: map[byte]string{11: w.Vector(segment)}}
}

func loadTiny(t testing.TB, r *Runtime, m w.Module) *Module {
	t.Helper()
	module, err := r.Load(t.Context(), m.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return module
}

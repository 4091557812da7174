package sandbox

import (
	"context"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/wasmark/wasmark/abi"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// badModule compiles testdata/bad once, in a Runtime that lasts as long as the tests.
var badModule = sync.OnceValues(func() (*Module, error) { return loadGo("./testdata/bad") })

func loadGo(pkg string) (*Module, error) {
	wasm, err := w.BuildGo(pkg)
	if err != nil {
		return nil, err
	}
	r, err := NewRuntime(Options{CacheDir: w.CacheDir()})
	if err != nil {
		return nil, err
	}
	return r.LoadSource(context.Background(), Source{Wasm: wasm, Trusted: true})
}

func bad(t testing.TB) *Module {
	t.Helper()
	m, err := badModule()
	if err != nil {
		t.Fatal(err)
	}
	return m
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
func ask(t testing.TB, p *Plugin, items ...string) []string {
	t.Helper()
	return askOp(t, p, abi.OpExtract, items...)
}

func askOp(t testing.TB, p *Plugin, op abi.Op, items ...string) (bodies []string) {
	t.Helper()
	list, err := p.Call(op, frames(items...), nil)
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

func loadTiny(t testing.TB, r *Runtime, m w.Module) *Module {
	t.Helper()
	module, err := r.Load(t.Context(), m.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return module
}

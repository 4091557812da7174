package sandbox

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/limit"
	w "github.com/wasmark/wasmark/host/internal/meter/wasmtest"
)

func TestOpen(t *testing.T) {
	m := bad(t).private
	p := open(t, m, Config{JSON: []byte("{}")})
	if m.Name() != "bad" || m.Features() != 0 || p.Fingerprint() != "{}" || p.Summary() != "Misbehaves." {
		t.Errorf("got %q, %d, %q, %q", m.Name(), m.Features(), p.Fingerprint(), p.Summary())
	}

	_, err := m.Open(t.Context(), Config{JSON: []byte("refuse")})
	if refusal, ok := errors.AsType[*ConfigError](err); !ok || *refusal != (ConfigError{"/key", "no such field"}) {
		t.Errorf("got %v", err)
	}
	for _, c := range []struct {
		Config
		want string
	}{
		{Config{JSON: []byte("panic")}, "configure: the plugin trapped (unreachable): panic: in configure"},
		{Config{Memory: m.memory - 1}, "must be between"},
		{Config{Memory: m.memory}, "ran out of memory"},
		{Config{Memory: limit.GuestMemory + 1}, "must be between"},
	} {
		if _, err := m.Open(t.Context(), c.Config); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	ask(t, open(t, m, Config{Memory: limit.GuestMemory}), "a")
}

func TestSharedInstances(t *testing.T) {
	m := bad(t).shared
	a, b := open(t, m, Config{JSON: []byte("a")}), open(t, m, Config{JSON: []byte("b")})
	expect := func(p *Plugin, config, handles string) {
		t.Helper()
		if got := ask(t, p, "config", "handles"); got[0] != config || got[1] != handles {
			t.Errorf("got config %s among %s, want %s among %s", got[0], got[1], config, handles)
		}
	}
	expect(a, "a", "2")
	expect(open(t, m, Config{JSON: []byte("other"), Memory: 32 << 20}), "other", "1")
	expect(open(t, bad(t).private, Config{JSON: []byte("own")}), "own", "1")

	if _, err := m.Open(t.Context(), Config{JSON: []byte("refuse")}); err == nil {
		t.Error("a bad config was accepted")
	}
	a.Close()
	expect(b, "b", "1")
	c := open(t, m, Config{JSON: []byte("c")})
	expect(c, "c", "2")
	expect(b, "b", "2")

	ask(t, c, "panic")
	expect(b, "b", "1")
	expect(c, "c", "2")
}

func TestQuietInstancesAreDropped(t *testing.T) {
	r := newRuntime(t, Options{})
	r.quiet = time.Millisecond
	p := open(t, loadTiny(t, r, w.Plugin("")), Config{})
	for range 2 {
		for idle(p) > 0 {
			runtime.Gosched()
		}
		ask(t, p, "")
	}
	if p.Close(); idle(p) > 0 || len(r.pools) > 0 {
		t.Error("Close left an instance or a pool")
	}
}

func TestNoFreshInstanceMeansBroken(t *testing.T) {
	p := open(t, bad(t).private, Config{})
	p.pool.memory = p.module.memory // too little for Go's runtime to start
	_, err := p.Call(abi.OpExtract, frames("panic"), nil)
	if _, ok := errors.AsType[*BrokenError](err); !ok || !strings.Contains(err.Error(), "start an instance") {
		t.Errorf("got %v", err)
	}
}

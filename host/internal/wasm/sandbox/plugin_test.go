package sandbox

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

func TestOpen(t *testing.T) {
	m := bad(t)
	p := open(t, m, Config{JSON: []byte("{}")})
	if m.Name() != "bad" || m.Features() != abi.FeatureHold || p.Fingerprint() != "{}" || p.Summary() != "Misbehaves." {
		t.Errorf("got %q, %d, %q, %q", m.Name(), m.Features(), p.Fingerprint(), p.Summary())
	}

	_, err := m.Open(t.Context(), Config{JSON: []byte("refuse")})
	if refusal, ok := errors.AsType[*ConfigError](err); !ok || *refusal != (ConfigError{Pointer: "/key", Message: "no such field"}) {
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
	m := bad(t)
	a, b := open(t, m, Config{Shared: true, JSON: []byte("a")}), open(t, m, Config{Shared: true, JSON: []byte("b")})
	expect := func(p *Plugin, config, handles string) {
		t.Helper()
		if got := ask(t, p, "config", "handles"); got[0] != config || got[1] != handles {
			t.Errorf("got config %s among %s, want %s among %s", got[0], got[1], config, handles)
		}
	}
	expect(a, "a", "2")
	expect(open(t, m, Config{Shared: true, JSON: []byte("other"), Memory: 32 << 20}), "other", "1")
	expect(open(t, bad(t), Config{JSON: []byte("own")}), "own", "1")

	if _, err := m.Open(t.Context(), Config{Shared: true, JSON: []byte("refuse")}); err == nil {
		t.Error("a bad config was accepted")
	}
	a.Close()
	expect(b, "b", "1")
	c := open(t, m, Config{Shared: true, JSON: []byte("c")})
	expect(c, "c", "2")
	expect(b, "b", "2")

	ask(t, c, "panic")
	expect(b, "b", "1")
	expect(c, "c", "2")
}

func TestFewEnoughShareAnInstance(t *testing.T) {
	m := loadTiny(t, newRuntime(t, Options{}), w.Plugin(""))
	c := Config{Shared: true}
	first := open(t, m, c)
	for range limit.DefaultGuestMemory/limit.SharedConfigs/c.configCost() - 1 {
		if open(t, m, c).pool != first.pool {
			t.Fatal("a pool with room was passed over")
		}
	}
	if open(t, m, c).pool == first.pool {
		t.Error("a full pool took another")
	}
	first.Close()
	if open(t, m, Config{Shared: true, JSON: []byte("{}")}).pool == first.pool || open(t, m, c).pool != first.pool {
		t.Error("the room that one left must go to one of its size, and to no larger")
	}
}

func TestWhatIsQuietIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRuntime(t, Options{})
		m := loadTiny(t, r, w.Plugin(""))
		p := open(t, m, Config{})
		for _, c := range []struct {
			after     time.Duration
			instances int
		}{{idleTimeout - time.Second, 1}, {idleTimeout - time.Second, 1}, {2 * idleTimeout, 0}, {idleTimeout - time.Second, 1}} {
			ask(t, p, "")
			time.Sleep(c.after)
			if idle(p) != c.instances || loadTiny(t, r, w.Plugin("")) != m {
				t.Errorf("after %s: %d instances, want %d and the same module", c.after, idle(p), c.instances)
			}
		}
		p.Close()
		if idle(p) > 0 {
			t.Error("Close left an instance")
		}
		time.Sleep(2 * idleTimeout)
		if loadTiny(t, r, w.Plugin("")) == m {
			t.Error("an unused module was kept")
		}
		ask(t, open(t, m, Config{}), "") // whoever still has it can use it
	})
}

func TestNoFreshInstanceMeansBroken(t *testing.T) {
	p := open(t, bad(t), Config{})
	p.pool.memory = p.module.memory // too little for Go's runtime to start
	_, err := p.Call(abi.OpExtract, frames("panic"), nil)
	if _, ok := errors.AsType[*BrokenError](err); !ok || !strings.Contains(err.Error(), "start an instance") {
		t.Errorf("got %v", err)
	}
}

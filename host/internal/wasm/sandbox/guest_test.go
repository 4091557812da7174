package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

func imported(name string) w.Func {
	f := wasiFunctions[name]
	return w.Func{From: wasiModule, Name: name, Params: string(f.params), Results: string(f.results)}
}

// costly burns fuel in no time, since the compiler drops it.
var costly = strings.Repeat(w.Const(0)+w.Drop, 1000)

func consts(values ...int) (code string) {
	for _, v := range values {
		code += w.Const(v)
	}
	return code
}

func TestHandBuiltBadPlugins(t *testing.T) {
	const half = 1 << 19
	r := newRuntime(t, Options{})
	for name, c := range map[string]struct {
		module w.Module
		want   string
	}{
		"loop":              {w.Plugin(w.Forever("")), outOfFuel},
		"endless recursion": {w.Plugin(w.Call(0), w.Func{Code: w.Call(0)}), "failed: the plugin trapped (stack overflow)"},
		"call tree":         {w.Plugin(w.Call(0), w.CallTree(0)...), outOfFuel},
		"fill":              {w.Plugin(w.Forever(consts(half, 0, half) + w.MemoryFill)), outOfFuel},
		"grow a table":      {w.TableGrower(), "failed: the plugin trapped (unreachable)"},
		"grow memory": {
			w.Plugin(w.Loop + w.Const(1) + w.MemoryGrow + w.Const(1) + w.Add + w.BrIf(0) + w.End + w.Unreachable),
			"failed: the plugin ran out of memory (limits.memory is 64MiB)",
		},
		"read past memory": {w.Plugin(w.Const(-8) + "\x28\x00\x00" + w.Drop), "failed: the plugin trapped (out of bounds memory access)"},
		"random_get":       {w.Plugin(w.Forever(consts(half, half)+w.Call(0)+w.Drop), imported("random_get")), outOfFuel},
		"fd_write":         {w.Plugin(w.Forever(consts(1, half, half/8, 2048)+w.Call(0)+w.Drop), imported("fd_write")), outOfFuel},
		"poll_oneoff":      {w.Plugin(w.Forever(consts(half, 4096, 10_000, 2048)+w.Call(0)+w.Drop), imported("poll_oneoff")), outOfFuel},
	} {
		if got := ask(t, open(t, loadTiny(t, r, c.module), Config{}), "")[0]; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWASIRefusesWildArguments(t *testing.T) {
	r := newRuntime(t, Options{})
	for _, c := range []struct {
		name string
		args []int
		want errno
	}{
		{"random_get", []int{2048, -1}, badAddress},
		{"fd_write", []int{1, 2048, -1, 2048}, badAddress},
		{"fd_write", []int{1, 4096, 1, 2048}, badAddress}, // the vector's length is set below
		{"fd_write", []int{3, 2048, 1, 2048}, badDescriptor},
		{"poll_oneoff", []int{2048, 2048, 1 << 28, 2048}, badAddress},
		{"poll_oneoff", []int{2048, 2048, 0, 2048}, invalid},
		{"environ_sizes_get", []int{2048, -2}, badAddress},
		{"fd_read", []int{0, 2048, -1, 2048}, success},
		{"fd_prestat_get", []int{3, 2048}, badDescriptor},
	} {
		code := consts(4100, -1) + "\x36\x00\x00" + consts(c.args...) + w.Call(0)
		m := w.Plugin(code+w.Const(int(c.want))+w.Sub+w.If+w.Unreachable+w.End, imported(c.name))
		if got := ask(t, open(t, loadTiny(t, r, m), Config{}), "")[0]; got != "" {
			t.Errorf("%s%v did not return %d: %s", c.name, c.args, c.want, got)
		}
	}
}

func TestWASIIsComplete(t *testing.T) {
	r := wazero.NewRuntime(t.Context())
	defer r.Close(t.Context())
	theirs, err := wasi_snapshot_preview1.NewBuilder(r).Compile(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range theirs.ExportedFunctions() {
		if f := wasiFunctions[name]; !slices.Equal(f.params, want.ParamTypes()) || !slices.Equal(f.results, want.ResultTypes()) {
			t.Errorf("%s is %s", name, f.signature())
		}
	}
	if got, want := len(wasiFunctions), len(theirs.ExportedFunctions()); got != want {
		t.Errorf("%d functions, want %d", got, want)
	}
}

func TestAGuestSeesNothingOfTheWorld(t *testing.T) {
	first := ask(t, open(t, bad(t), Config{}), "world", "random")
	if first[0] != "true [] 0 1970" {
		t.Errorf("no files, environment, arguments, year: %s", first[0])
	}
	if second := ask(t, open(t, bad(t), Config{}), "world", "random"); !slices.Equal(first, second) {
		t.Errorf("one instance saw %q and another %q", first, second)
	}
}

// onWrite is a log's destination.
type onWrite func(line []byte)

func (f onWrite) Write(line []byte) (int, error) {
	f(line)
	return len(line), nil
}

// spin starts a call that has fuel for minutes, and returns once the guest runs.
func spin(ctx context.Context, t *testing.T, r *Runtime, code string, funcs ...w.Func) (*Plugin, <-chan error) {
	t.Helper()
	store := func(at, value int) string { return consts(at, value) + "\x36\x00\x00" }
	greet := store(512, 520) + store(516, 2) + store(520, 'x'|'\n'<<8) + consts(1, 512, 1, 528) + w.Call(0) + w.Drop
	m := w.Plugin(greet+code, append([]w.Func{imported("fd_write")}, funcs...)...)
	m.Pages = 1000
	started, done := make(chan struct{}), make(chan error, 1)
	log := slog.New(slog.NewTextHandler(onWrite(func([]byte) { close(started) }), nil))
	p, err := loadTiny(t, r, m).Open(ctx, Config{Log: log})
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_, err := p.Call(abi.OpExtract, frames(strings.Repeat("x", 60<<20)), nil)
		done <- err
	}()
	<-started
	return p, done
}

func TestASpinningGuestLetsTheCollectorRunAndCanBeStopped(t *testing.T) {
	r := newRuntime(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	_, looping := spin(ctx, t, r, w.Forever(""))
	p, recursing := spin(t.Context(), t, r, w.Call(1), w.CallTree(1)...)
	_, filling := spin(t.Context(), t, r, w.Forever(consts(4096, 0, 1<<20)+w.MemoryFill))
	runtime.GC() // were it held up, the calls would end for want of fuel, without an error

	cancel()
	if err := <-looping; !errors.Is(err, context.Canceled) {
		t.Errorf("after its context ended: %v", err)
	}
	p.Close()
	if err := <-recursing; !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	if err := errors.Join(r.Close(), <-filling); !errors.Is(err, ErrClosed) {
		t.Errorf("after the runtime's Close: %v", err)
	}
	if _, err := p.Call(abi.OpExtract, frames(""), nil); !errors.Is(err, ErrClosed) {
		t.Errorf("a call after Close: %v", err)
	}
}

func TestALogFloodIsCut(t *testing.T) {
	var mu sync.Mutex
	var lines [][]byte
	log := slog.New(slog.NewJSONHandler(onWrite(func(line []byte) {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, bytes.Clone(line))
	}), nil))
	if got := ask(t, open(t, bad(t), Config{Log: log}), "flood")[0]; got != "flood" {
		t.Fatal(got)
	}
	if len(lines) <= limit.LogLines || len(lines) > 10*limit.LogLines {
		t.Fatalf("%d lines", len(lines))
	}
	if want := `"stream":"stdout","text":"�[2J�xxx`; !bytes.Contains(lines[0], []byte(want)) || len(lines[0]) > limit.ReasonBytes+200 {
		t.Errorf("the first is %s", lines[0])
	}
	if all := bytes.Join(lines, nil); bytes.Count(all, []byte("prints too much")) != 1 {
		t.Error("want one warning")
	}
}

func TestLastWords(t *testing.T) {
	for printed, want := range map[string]string{
		"noise\npanic: boom\n\ngoroutine 1 [running]:\nmain.f(0x1400a0)\n":         "panic: boom",
		"\nthread 'main' panicked at src/lib.rs:4:5:\nboom\nnote: run with more\n": "boom",
		"first\nlast, without an end":                                              "last, without an end",
		"":                                                                         "",
	} {
		var o output
		o.begin(newGuestLog(nil))
		for i := range len(printed) {
			o.write(stderr, []byte(printed[i:i+1]))
		}
		o.write(stdout, []byte("not this\n"))
		if got := string(o.end()); got != want {
			t.Errorf("%q: got %q", printed, got)
		}
	}
}

func TestPrintable(t *testing.T) {
	for _, unit := range []string{"x", "é", "\xff", "\u2028"} {
		for n := limit.ReasonBytes/3 - 1; n <= limit.ReasonBytes+1; n++ {
			if got := printable([]byte(strings.Repeat(unit, n))); len(got) > limit.ReasonBytes || !utf8.ValidString(got) {
				t.Fatalf("%d of %q gave %q", n, unit, got)
			}
		}
	}
	if whole := fmt.Sprintf("%*s", limit.ReasonBytes, "x"); printable([]byte(whole)) != whole {
		t.Error("text at the limit was cut")
	}
}

package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
	"github.com/wasmark/wasmark/plugins"
)

func TestLoadRefusals(t *testing.T) {
	changed := func(name string, change func(*w.Func)) []byte {
		m := w.Plugin("")
		change(&m.Funcs[slices.IndexFunc(m.Funcs, func(f w.Func) bool { return f.Name == name })])
		return m.Bytes()
	}
	with := func(f w.Func) []byte { return w.Plugin("", f).Bytes() }
	noMemory := w.Plugin("")
	noMemory.Pages = 0
	r := newRuntime(t, Options{CacheDir: t.TempDir()})
	for want, wasm := range map[string][]byte{
		"not Wasm":                               []byte("package main"),
		"a Wasm component":                       []byte("\x00asm\x0d\x00\x01\x00"),
		"too big":                                make([]byte, limit.PluginBytes+1),
		"not valid Wasm":                         w.Plugin(w.Add).Bytes(),
		"a missing export: wasmark_abi_v1":       w.Module{}.Bytes(),
		"a missing export: memory":               noMemory.Bytes(),
		"a missing export: wasmark_add":          changed("wasmark_add", func(f *w.Func) { f.Name = "" }),
		"a missing export: wasmark_merge":        w.PluginDescribed(abi.Description{Version: 1, Features: abi.FeatureMerge}, "").Bytes(),
		"-buildmode=c-shared":                    with(w.Func{Name: "_start"}),
		"a wrong signature: export wasmark_add":  changed("wasmark_add", func(f *w.Func) { f.Params = "" }),
		"a wrong signature: export _initialize":  with(w.Func{Name: "_initialize", Params: w.I32}),
		"export wasmark_memory_limit":            with(w.Func{Name: abi.ExportMemoryLimit}),
		"a wrong signature: import fd_write":     with(w.Func{From: wasiModule, Name: "fd_write"}),
		`not offered: "fd_write" from "env"`:     with(w.Func{From: "env", Name: "fd_write"}),
		`not offered: "sock_open"`:               with(w.Func{From: wasiModule, Name: "sock_open"}),
		"newer ABI: the plugin needs version 2":  changed(abi.ExportMarker, func(f *w.Func) { f.Name = "wasmark_abi_v2" }),
		"newer ABI: the plugin needs version 3":  w.PluginDescribed(abi.Description{Version: 3}, "").Bytes(),
		"start an instance: the plugin trapped":  with(w.Func{Name: "_initialize", Code: w.Unreachable}),
		"describe: the plugin returned a buffer": changed(abi.ExportBuffer, func(f *w.Func) { f.Code = w.Const(-2) }),
	} {
		if _, err := r.Load(t.Context(), wasm); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if left, _ := os.ReadDir(string(r.cache)); len(left) > 0 {
		t.Errorf("refused modules left %v in the cache", left)
	}
}

func TestAStartFunctionIsMetered(t *testing.T) {
	m := w.Plugin("", w.Func{Code: w.Forever(costly)})
	m.Sections[8] = w.U(0)
	if _, err := newRuntime(t, Options{}).Load(t.Context(), m.Bytes()); err == nil || !strings.Contains(err.Error(), "out of fuel") {
		t.Errorf("got %v", err)
	}
}

func TestLoadCompilesOnce(t *testing.T) {
	r, wasm := newRuntime(t, Options{}), w.Plugin("").Bytes()
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = r.Load(gone, wasm) // must not spoil it for the others
	modules := make([]*Module, 8)
	var loads sync.WaitGroup
	for i := range modules {
		loads.Go(func() {
			var err error
			modules[i], err = r.LoadSource(t.Context(), Source{Wasm: wasm, Trusted: i%2 == 0})
			if err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	for _, m := range modules {
		if m != modules[0] || m.Name() != "tiny" || m.Digest() != fmt.Sprintf("sha256:%x", sha256.Sum256(wasm)) {
			t.Errorf("got %+v", m)
		}
	}
	if err := errors.Join(r.Close(), second(r.Load(t.Context(), wasm))); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func second[T any](_ T, err error) error { return err }

func TestCache(t *testing.T) {
	m := w.Plugin(w.Get(2) + w.Const(4) + w.Sub + w.If + w.Unreachable + w.End)
	// use loads the module in a new runtime, and returns the entry's file of code.
	use := func(t *testing.T, dir string) (name string, info os.FileInfo) {
		r := newRuntime(t, Options{CacheDir: dir})
		module := loadTiny(t, r, m)
		if got := ask(t, open(t, module, Config{}), "", "x"); got[0] != "" || !strings.Contains(got[1], "trapped") {
			t.Errorf("got %q", got)
		}
		name, _ = codeFile(string(r.cache.entry(module.Digest())))
		info, _ = os.Stat(name)
		return name, info
	}
	same := func(a, b os.FileInfo) bool { return a != nil && os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) }
	flip := func(name string, at int) error {
		b, err := os.ReadFile(name)
		if err == nil {
			b[at] ^= 0x40
			err = os.WriteFile(name, b, 0o600)
		}
		return err
	}
	beside := func(code, name string) string { return filepath.Join(filepath.Dir(filepath.Dir(code)), name) }

	for name, damage := range map[string]func(code string) error{
		"none":              func(string) error { return nil },
		"a function offset": func(code string) error { return flip(code, 30) },
		"the outline":       func(code string) error { return flip(beside(code, outlineFile), 200) },
		"cut short":         func(code string) error { return os.Truncate(code, 20) },
		"no checksum":       func(code string) error { return os.Remove(beside(code, sumFile)) },
		"another processor": func(code string) error { return os.Rename(code, code+"0") },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			code, first := use(t, dir)
			if err := damage(code); err != nil {
				t.Fatal(err)
			}
			_, repaired := use(t, dir)
			_, third := use(t, dir)
			if name == "none" && !same(first, repaired) || !same(repaired, third) {
				t.Error("the module was compiled again from a sound entry")
			}
		})
	}

	t.Run("unusable", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		use(t, file)
	})

	t.Run("old entries go", func(t *testing.T) {
		dir, old := t.TempDir(), time.Now().Add(-cacheAge-time.Hour)
		ours, other := filepath.Join(dir, entryPrefix+"old"), filepath.Join(dir, "other")
		for _, name := range []string{ours, other} {
			if err := errors.Join(os.Mkdir(name, 0o700), os.Chtimes(name, old, old)); err != nil {
				t.Fatal(err)
			}
		}
		use(t, dir)
		if second(os.Stat(ours)) == nil || second(os.Stat(other)) != nil {
			t.Error("want the old entry gone, and the other folder kept")
		}
	})
}

var statsConfig = Config{
	JSON:     []byte(`{"time":"ts","key":"key","aggregates":{"n":"count"}}`),
	Settings: abi.SettingUntimed,
	Shared:   true,
}

func openStats(t testing.TB, r *Runtime) *Plugin {
	t.Helper()
	wasm, _ := plugins.Builtin("stats")
	m, err := r.LoadSource(t.Context(), Source{Wasm: wasm, Trusted: true})
	if err != nil {
		t.Fatal(err)
	}
	return open(t, m, statsConfig)
}

func TestStatsFromTheCacheTakesTheLargestRecord(t *testing.T) {
	o := Options{CacheDir: t.TempDir()}
	openStats(t, newRuntime(t, o))
	p := openStats(t, newRuntime(t, o))
	const head, tail = `{"ts":1,"key":"the key","more":[`, `0]}`
	payload := head + strings.Repeat("1,", (limit.RecordBytes-len(head+tail))/2) + tail
	record, _, _ := abi.Next((&abi.Record{Payload: []byte(payload)}).Append(nil))
	if got := ask(t, p, string(record))[0]; !strings.Contains(got, "the key") {
		t.Errorf("got %q", got)
	}
}

func BenchmarkStart(b *testing.B) {
	warm := Options{CacheDir: b.TempDir()}
	start := func(b *testing.B, o Options) {
		r := newRuntime(b, o)
		openStats(b, r)
		if err := r.Close(); err != nil {
			b.Fatal(err)
		}
	}
	start(b, warm)
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			start(b, Options{CacheDir: b.TempDir()})
		}
	})
	b.Run("warm", func(b *testing.B) {
		for b.Loop() {
			start(b, warm)
		}
	})
	b.Run("instance", func(b *testing.B) {
		m := openStats(b, newRuntime(b, warm)).module
		for b.Loop() {
			open(b, m, Config{JSON: statsConfig.JSON, Settings: statsConfig.Settings, Memory: 32 << 20}).Close()
		}
	})
}

func TestAPanicInTheRewriterRefusesOnlyThatModule(t *testing.T) {
	r := newRuntime(t, Options{})
	r.rewrite = func([]byte) (*rewrite.Module, error) { panic("index out of range") }
	const want = "load plugin: internal error: index out of range; please report it, with the module"
	if _, err := r.Load(t.Context(), w.Plugin("").Bytes()); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	r.rewrite = rewrite.Rewrite
	ask(t, open(t, loadTiny(t, r, w.Plugin("")), Config{}), "")
}

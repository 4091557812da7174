package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/settings"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startHost(t *testing.T) *cluster.Host {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	s := settings.Settings{
		NATS: settings.Connection{InboxPrefix: "_INBOX", Timeout: time.Minute}, DataDir: t.TempDir(),
		NATSListen: "127.0.0.1:0", Sync: time.Minute,
	}
	conn, err := natsclient.Open(t.Context(), s, log)
	must(t, err)
	t.Cleanup(conn.Close)
	runtime, err := sandbox.NewRuntime(sandbox.Options{CacheDir: w.CacheDir()})
	must(t, err)
	h, err := cluster.Start(t.Context(), cluster.Options{
		Broker: conn, Runtime: runtime, Log: log, Name: "test", Prefix: "WASMARK", Lease: time.Minute, CheckpointInterval: time.Minute,
	})
	must(t, err)
	t.Cleanup(func() {
		must(t, h.Close())
		must(t, runtime.Close())
	})
	return h
}

func await(t *testing.T, h *cluster.Host, filter string, n int) (got []jetstream.Message) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	must(t, new(retry.Retrier).Do(ctx, "read "+filter, func() error {
		for len(got) < n {
			from := uint64(1)
			if len(got) > 0 {
				from = got[len(got)-1].Seq + 1
			}
			m, err := h.Broker.Next(ctx, "OUT", filter, from)
			if err != nil {
				return err
			}
			got = append(got, m)
		}
		return nil
	}))
	return got
}

// No compiler would produce these plugins. The end-to-end tests cover the bad plugins that one would.
func TestAHealthyPipelineBesideHandBuiltBadPlugins(t *testing.T) {
	h := startHost(t)
	apply := func(name, subject, plugin string, wasm []byte) error {
		files, err := spec.Parse(name, fmt.Appendf(nil, `name: %s
sources: [{stream: IN, subjects: [%s]}]
plugin: %s
window: {type: tumbling, size: 10s}
rejected: {subject: out.rejected.%[1]s}
sink: {stream: OUT, subject: out.results.%[1]s}
`, name, subject, plugin))
		must(t, err)
		_, err = admin.New(h).Apply(t.Context(), files[0], wasm, admin.ApplyOptions{})
		return err
	}
	must(t, h.Broker.Create(t.Context(), jetstream.Config{Name: "IN", Subjects: []string{"in.*"}}))
	must(t, apply("healthy", "in.*", "{ref: builtin:stats, config: {time: t, aggregates: {n: count}}}", nil))

	const half = 1 << 19
	bad := map[string]struct {
		module w.Module
		reason string
	}{
		"loop":    {w.Plugin(w.Forever("")), "fuel"},
		"recurse": {w.Plugin(w.Call(0), w.Func{Code: w.Call(0)}), "stack overflow"},
		"tree":    {w.Plugin(w.Call(0), w.CallTree(0)...), "fuel"},
		"fill":    {w.Plugin(w.Forever(w.Const(half) + w.Const(0) + w.Const(half) + w.MemoryFill)), "fuel"},
		"table":   {w.TableGrower(), "trapped"},
		"memory":  {w.Plugin(w.Loop + w.Const(1) + w.MemoryGrow + w.Const(1) + w.Add + w.BrIf(0) + w.End + w.Unreachable), "out of memory"},
		"pointer": {w.Plugin(w.Const64(-16<<32|9) + w.Return), "plugin"},
		"length":  {w.Plugin(w.Const64(1<<32-1) + w.Return), "plugin"},
	}
	for name, c := range bad {
		must(t, apply(name, "in.first", "{ref: ./bad.wasm}", c.module.Bytes()))
	}
	huge := w.Plugin("")
	huge.Sections[4] = w.U(1<<31 - 1)
	if err := apply("huge", "in.first", "{ref: ./bad.wasm}", huge.Bytes()); err == nil {
		t.Error("a module that declares two billion tables was taken")
	}

	events := []jetstream.Message{{Subject: "in.first", Data: []byte(`{"t":0}`)}}
	for second := 1; second <= 200; second++ {
		events = append(events, jetstream.Message{Subject: "in.more", Data: fmt.Appendf(nil, `{"t":%d}`, second)})
	}
	_, err := h.Broker.Publish(t.Context(), "IN", events...)
	must(t, err)
	for i, m := range await(t, h, "out.results.healthy", 20) {
		start := time.Unix(int64(10*i), 0).UTC().Format(time.RFC3339)
		if result := string(m.Data); !strings.Contains(result, `"start":"`+start) || !strings.HasSuffix(result, `"value":{"n":10}}`) {
			t.Errorf("result %d is %s", i, result)
		}
	}
	for name, c := range bad {
		if reason := await(t, h, "out.rejected."+name, 1)[0].Header.Get("Wasmark-Reason"); !strings.Contains(reason, c.reason) {
			t.Errorf("%s: the record was rejected because %s", name, reason)
		}
	}
}

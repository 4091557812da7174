package rewrite

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
	"github.com/wasmark/wasmark/plugins"
)

const batchRecords = 1000

// statsGuest is the built-in plugin, configured under handle 1.
type statsGuest struct{ *guest }

func startStats(t testing.TB, config wazero.RuntimeConfig, wasm []byte) statsGuest {
	g := statsGuest{start(t, config, wasm)}
	c := abi.Config{
		Settings: abi.SettingUntimed,
		JSON:     []byte(`{"time":"ts","key":"key","aggregates":{"n":"count","total":"sum(value)"}}`),
	}
	g.mustPass(t, g.op(t, abi.OpConfigure, c.Append(nil)))
	return g
}

func (g statsGuest) op(t testing.TB, op abi.Op, request []byte) []byte {
	ctx := context.Background()
	pointer, err := g.ExportedFunction(abi.ExportBuffer).Call(ctx, uint64(len(request)))
	if err != nil {
		t.Fatal(err)
	}
	g.Memory().Write(uint32(pointer[0]), request)
	result, err := g.call(string(op), 1, pointer[0], uint64(len(request)))
	if err != nil {
		t.Fatal(err)
	}
	reply, _ := g.Memory().Read(uint32(result[0]>>32), uint32(result[0]))
	return reply
}

func (statsGuest) mustPass(t testing.TB, list []byte) {
	var reply abi.Reply
	if frame, _, _ := abi.Next(list); !reply.Decode(frame) || reply.Status != abi.StatusOK {
		t.Fatalf("the plugin replied %q", reply.Body)
	}
}

// sampleRecords returns an extract request, from the NDJSON file that
// WASMARK_BENCH_FILE names or else from made-up lines of the same shape.
func sampleRecords(t testing.TB) (request []byte) {
	var lines [][]byte
	if name := os.Getenv("WASMARK_BENCH_FILE"); name != "" {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		lines = bytes.SplitN(file, []byte("\n"), batchRecords+1)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for len(lines) < batchRecords {
		lines = append(lines, fmt.Appendf(nil, `{"id":%d,"key":"sensor-%04d","ts":%d,"value":%d,"site":"north-1","status":"ok"}`,
			len(lines), random.IntN(1000), 1_700_000_000_000+random.Int64N(2000), random.IntN(1000)))
	}
	for _, line := range lines[:batchRecords] {
		request = (&abi.Record{Payload: line}).Append(request)
	}
	return request
}

func BenchmarkExtract(b *testing.B) {
	stats, _ := plugins.Builtin("stats")
	request := sampleRecords(b)
	for _, variant := range []struct {
		name string
		wasm []byte
	}{
		{"unmetered", stats},
		{"metered", mustRewrite(b, stats, false)},
		{"metered+threaded", mustRewrite(b, stats, true)},
	} {
		g := startStats(b, wazero.NewRuntimeConfigCompiler(), variant.wasm)
		g.mustPass(b, g.op(b, abi.OpExtract, request))
		b.Run(variant.name, func(b *testing.B) {
			g.burnt = 0
			for b.Loop() {
				g.op(b, abi.OpExtract, request)
			}
			records := float64(b.N * batchRecords)
			b.ReportMetric(float64(b.Elapsed())/records, "ns/record")
			b.ReportMetric(float64(g.burnt)/records, "fuel/record")
		})
	}
}

func BenchmarkRewrite(b *testing.B) {
	stats, _ := plugins.Builtin("stats")
	b.ReportAllocs()
	for b.Loop() {
		mustRewrite(b, stats, true)
	}
}

func TestStatsComputesTheSame(t *testing.T) {
	stats, _ := plugins.Builtin("stats")
	before := startStats(t, wazero.NewRuntimeConfigInterpreter(), stats)
	after := startStats(t, wazero.NewRuntimeConfig(), mustRewrite(t, stats, true))
	after.slice = 1000
	both := func(op abi.Op, request []byte) (bodies [][]byte) {
		want, got := before.op(t, op, request), after.op(t, op, request)
		if !bytes.Equal(got, want) {
			t.Fatalf("%s: got %.200q, want %.200q", op, got, want)
		}
		before.mustPass(t, want)
		for frame, rest, ok := abi.Next(want); ok; frame, rest, ok = abi.Next(rest) {
			var reply abi.Reply
			reply.Decode(frame)
			if reply.Status == abi.StatusOK {
				bodies = append(bodies, bytes.Clone(reply.Body))
			}
		}
		return bodies
	}

	request := sampleRecords(t)
	const odd = `{"ts":"2026-03-01 10:00:00.5+0100","key":"é\u00e9","more":[1,{"a":null}],"value":-1.5e3}`
	for n := range len(odd) + 1 {
		request = (&abi.Record{Payload: []byte(odd[:n])}).Append(request)
	}
	var group abi.Group
	for i, body := range both(abi.OpExtract, request) {
		var event abi.Output
		if frame, _, _ := abi.Next(body); event.Decode(frame) && event.Kind == abi.KindEvent {
			group.Values = (&abi.Value{Time: event.Time, Ordinal: uint64(i), Bytes: event.Value}).Append(group.Values)
		}
	}
	window := abi.Window{Accumulator: both(abi.OpAdd, group.Append(nil))[0]}
	if result := both(abi.OpFinish, window.Append(nil))[0]; !bytes.Contains(result, []byte(`"n":1001`)) {
		t.Errorf("the result is %s", result)
	}
}

func TestGoRuntimeComputesTheSame(t *testing.T) {
	wasm, err := wasmtest.BuildGo("./testdata/library")
	if err != nil {
		t.Fatal(err)
	}
	before := start(t, wazero.NewRuntimeConfigInterpreter(), wasm)
	after := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, wasm, true))
	for _, n := range []uint64{0, 3, 10} {
		want, wantErr := before.call("run", n)
		got, err := after.call("run", n)
		if err != nil || wantErr != nil || got[0] != want[0] {
			t.Errorf("run(%d): got %v, %v; want %v, %v", n, got, err, want, wantErr)
		}
	}
}

package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var sharedRuntime = sync.OnceValues(func() (*sandbox.Runtime, error) { return sandbox.NewRuntime(sandbox.Options{}) })

const (
	counting = "name: p\nplugin: {ref: builtin:stats, config: {time: ts, key: key, aggregates: {n: count, total: sum(value)}}}\n"
	tumbling = "watermark: {lag: 2s}\nwindow: {type: tumbling, size: 10s}\n"
)

// newReplay returns a replay that writes all that it gives out to the one transcript.
func newReplay(t testing.TB, rest string, input io.Reader, transcript io.Writer) *Replay {
	t.Helper()
	files, err := spec.Parse("p.yaml", []byte(counting+rest))
	rt, noRuntime := sharedRuntime()
	err = errors.Join(err, noRuntime)
	if err != nil {
		t.Fatal(err)
	}
	lines := NewLines(transcript)
	return &Replay{
		Pipeline: files[0], File: File{Input: input, Name: "in"}, Results: lines, Late: lines, Rejected: lines,
		Open: func(arrival bool) (engine.Plugin, error) {
			return loader.Open(t.Context(), rt, files[0], loader.Options{Arrival: arrival})
		},
		Warn: func(message string) { t.Error("warning:", message) },
	}
}

// events returns records a millisecond apart, out of order by up to disorder, and a broken one in every broken.
func events(n, keys, disorder, broken int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	var data []byte
	for i := 1; i <= n; i++ {
		if i%broken == 0 {
			data = append(data, "{\"ts\":\xff\n"...)
			continue
		}
		at := 1_700_000_000_000 + int64(i)
		data = fmt.Appendf(data, `{"at":%d,"key":"sensor-%04d","ts":%d,"value":%d,"site":"seoul-2"}`+"\n",
			at, random.IntN(keys), at-random.Int64N(int64(disorder)), random.IntN(1000))
	}
	return data
}

// onDisk returns an input that cannot stall, which the engine's goroutine reads too.
func onDisk(t *testing.T, data []byte) io.Reader {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func TestAnInterruptEndsAReplayWithItsReadAheadFull(t *testing.T) {
	input := events(1500, 5, 200, 97)
	for workers, input := range map[int]io.Reader{1: onDisk(t, input), 2: onDisk(t, input), 3: bytes.NewReader(input)} {
		ctx, cancel := context.WithCancel(t.Context())
		r := newReplay(t, tumbling, input, io.Discard)
		r.Workers, r.BatchRecords, r.Progress = workers, 1, func(engine.Counts) { cancel() }
		ahead := aheadInFile
		if mayBlock(input) {
			ahead = workers * aheadPerWorker
		}
		if summary, err := r.Run(ctx); !errors.Is(err, context.Canceled) || summary.Records > uint64(1+ahead) {
			t.Errorf("%d workers: got %v after %d records", workers, err, summary.Records)
		}
	}
}

func TestBatchesWorkersAndReadsChangeNothing(t *testing.T) {
	input := events(1500, 5, 200, 97)
	for _, rest := range []string{
		"window: {type: tumbling, size: 50ms}\nwatermark: {lag: 20ms}\nlate: {allowed: 30ms}",
		"window: {type: sliding, size: 60ms, slide: 20ms}\nwatermark: {lag: 20ms, interval: 7ms}\nemit: {early: 5ms}",
		"window: {type: session, gap: 8ms}\nwatermark: {lag: 50ms}\nlate: {allowed: 30ms}",
	} {
		run := func(workers, batch int, input io.Reader) (string, *Summary) {
			var transcript strings.Builder
			r := newReplay(t, rest, input, &transcript)
			r.Workers, r.BatchRecords, r.Arrival = workers, batch, "at"
			summary, err := r.Run(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			return transcript.String(), summary
		}
		want, summary := run(1, 0, bytes.NewReader(input))
		if summary.Records != 1500 || summary.Rejected != 15 || summary.Late == 0 || summary.Results < 100 {
			t.Fatalf("%s: the input does not try every path: %+v", rest, summary.Counts)
		}
		for _, c := range []struct {
			workers, batch int
			input          io.Reader
		}{
			{1, 1, bytes.NewReader(input)}, {4, 3, bytes.NewReader(input)}, {2, 0, iotest.OneByteReader(bytes.NewReader(input))},
			{1, 7, onDisk(t, input)}, {3, 200, onDisk(t, input)},
		} {
			got, gotSummary := run(c.workers, c.batch, c.input)
			if diff := cmp.Diff(want, got) + cmp.Diff(summary, gotSummary); diff != "" {
				t.Errorf("%s\n%d workers, batches of %d: %.2000s", rest, c.workers, c.batch, diff)
			}
		}
	}
}

func TestPayloadsStayUnchanged(t *testing.T) {
	var got strings.Builder
	r := newReplay(t, tumbling, strings.NewReader("{\"ts\":1,\"key\":1,\"value\":1}\n\xff\x00\n"), &got)
	if _, err := r.Run(t.Context()); err != nil || !strings.Contains(got.String(), `"payload_base64":"/wA="}`) {
		t.Errorf("got %s, %v", &got, err)
	}
}

func TestAFailedReadFiresNoOpenWindow(t *testing.T) {
	failure := errors.New("disk on fire")
	input := io.MultiReader(strings.NewReader("{\"ts\":1,\"key\":1,\"value\":1}\n{\"ts\":20,\"key\":1,\"value\":1}\n"),
		iotest.ErrReader(failure))
	summary, err := newReplay(t, tumbling, input, io.Discard).Run(t.Context())
	if !errors.Is(err, failure) || summary.Records != 2 || summary.Results != 1 {
		t.Errorf("got %+v, %v", summary, err)
	}
}

// endless repeats two records, of which the second is late.
type endless struct{ read atomic.Int64 }

func (e *endless) Read(p []byte) (int, error) {
	const pair = "{\"ts\":100,\"key\":1,\"value\":1}\n{\"ts\":1,\"key\":1,\"value\":1}\n"
	n := copy(p, strings.Repeat(pair, len(p)/len(pair)))
	e.read.Add(int64(n))
	return n, nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAFailedWriteStopsTheReading(t *testing.T) {
	failure := errors.New("disk full")
	input := &endless{}
	r := newReplay(t, tumbling, input, writerFunc(func([]byte) (int, error) { return 0, failure }))
	r.Workers = 2
	if _, err := r.Run(t.Context()); !errors.Is(err, failure) || strings.Count(err.Error(), "disk full") != 1 {
		t.Errorf("got %v", err)
	}
	if read := input.read.Load(); read > 3<<20 {
		t.Errorf("read %d bytes ahead", read)
	}
}

func TestLargeRecordsPassTheBoundOnReadAhead(t *testing.T) {
	const records = 6
	input := strings.Repeat(`{"ts":1,"key":1,"value":1}`+strings.Repeat(" ", limit.RecordBytes-26)+"\n", records)
	summary, err := newReplay(t, tumbling, strings.NewReader(input), io.Discard).Run(t.Context())
	if err != nil || summary.Aggregated != records {
		t.Errorf("got %+v, %v", summary, err)
	}
}

func BenchmarkReplayTumbling(b *testing.B) {
	const n = 1_000_000
	path := filepath.Join(b.TempDir(), "events.ndjson")
	if err := os.WriteFile(path, events(n, 1000, 2000, n+1), 0o600); err != nil {
		b.Fatal(err)
	}
	replay := func() {
		input, err := os.Open(path)
		if err != nil {
			b.Fatal(err)
		}
		defer input.Close()
		if summary, err := newReplay(b, tumbling, input, io.Discard).Run(b.Context()); err != nil || summary.Aggregated != n {
			b.Fatal(summary, err)
		}
	}
	replay() // compiles the plugin
	b.ReportAllocs()
	for b.Loop() {
		replay()
	}
	b.ReportMetric(float64(b.N)*n/b.Elapsed().Seconds(), "records/s")
}

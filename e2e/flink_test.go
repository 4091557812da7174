package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var runFlink = flag.Bool("run-flink", false, "write the inputs in testdata/flink again, and run Apache Flink for the answers")

// flinkCase is one job, stated once for Wasmark and once for bench/flink/Peer.java.
type flinkCase struct {
	name     string
	pipeline string
	flink    string
	start    int64 // the time around which the events begin, in milliseconds
}

var flinkCases = []flinkCase{
	{
		name:     "tumbling",
		pipeline: "watermark: {lag: 300ms}\nwindow: {type: tumbling, size: 1s}",
		flink:    "--lag 300 --size 1000",
		start:    -5000, // windows before 1970 must be aligned too
	},
	{
		name:     "sliding-offset",
		pipeline: "watermark: {lag: 200ms}\nwindow: {type: sliding, size: 1s, slide: 300ms, offset: 70ms}",
		flink:    "--lag 200 --size 1000 --slide 300 --offset 70",
		start:    1_700_000_000_000,
	},
	{
		// Wasmark's sessions fire a nanosecond after Flink's. Times are multiples of
		// 10 ms and the gap is not, so the watermark never stops exactly at a session's end.
		name:     "sessions",
		pipeline: "watermark: {lag: 100ms}\nwindow: {type: session, gap: 205ms}\nlate: {allowed: 400ms}",
		flink:    "--lag 100 --gap 205 --lateness 400",
		start:    1_700_000_000_000,
	},
	{
		name:     "allowed-lateness",
		pipeline: "watermark: {lag: 100ms}\nwindow: {type: tumbling, size: 1s}\nlate: {allowed: 700ms}",
		flink:    "--lag 100 --size 1000 --lateness 700",
		start:    1_700_000_000_000,
	},
	{
		name:     "partitions",
		pipeline: "watermark: {lag: 50ms, partition_by: plugin, partitions: [p0, p1, p2]}\nwindow: {type: tumbling, size: 500ms}",
		flink:    "--lag 50 --size 500 --partitions p0,p1,p2",
		start:    1_700_000_000_000,
	},
}

// TestReplayAgreesWithFlink compares every firing and every late record with
// what Apache Flink 2.2.0 gave for the same events. To make the files again:
//
//	go test ./e2e -run TestReplayAgreesWithFlink -run-flink
func TestReplayAgreesWithFlink(t *testing.T) {
	t.Parallel()
	for i, c := range flinkCases {
		t.Run(c.name, func(t *testing.T) {
			stem := filepath.Join("testdata", "flink", c.name)
			events, firings, late := stem+".ndjson", stem+".firings.tsv", stem+".late.txt"
			if *runFlink {
				harness.Must(t, "write the events", os.WriteFile(events, c.events(uint64(i)), 0o600))
				args := append(strings.Fields(c.flink), "--input", events, "--output", firings, "--late", late)
				if out, err := exec.CommandContext(t.Context(), "bench/flink/run", args...).CombinedOutput(); err != nil {
					t.Fatalf("run Flink: %v\n%s", err, out)
				}
			}
			wantFirings, wantLate := firingsByWindow(readText(t, firings)), strings.Fields(readText(t, late))
			if len(wantFirings) == 0 || len(wantLate) == 0 {
				t.Fatal("the case must give both results and late records")
			}
			gotFirings, gotLate := c.replay(t, events)
			if diff := cmp.Diff(wantFirings, firingsByWindow(gotFirings)); diff != "" {
				t.Errorf("counts and sums (-Flink +replay):\n%s", diff)
			}
			if diff := cmp.Diff(wantLate, gotLate); diff != "" {
				t.Errorf("late records (-Flink +replay):\n%s", diff)
			}
		})
	}
}

func (c flinkCase) partitioned() bool { return strings.Contains(c.flink, "--partitions") }

// events returns 300 events, about 40 ms apart. Each id is the event's position in the file.
// Most are slightly out of order, and one in five is delayed by up to two seconds.
func (c flinkCase) events(seed uint64) (lines []byte) {
	random := rand.New(rand.NewPCG(seed, 1))
	for id := int64(1); id <= 300; id++ {
		delay := 10 * random.Int64N(15)
		if random.IntN(5) == 0 {
			delay = 10 * random.Int64N(200)
		}
		partition := ""
		if c.partitioned() {
			n := random.Int64N(3)
			partition = fmt.Sprintf(`,"partition":"p%d"`, n)
			delay += 400 * n // the partitions run behind each other
		}
		lines = fmt.Appendf(lines, `{"id":%d,"key":"k%d","ts":%d,"value":%d%s}`+"\n",
			id, random.IntN(4), c.start+40*id-delay, random.IntN(1000)-200, partition)
	}
	return lines
}

// replay returns Wasmark's firings as Peer.java writes them, and the positions of the late records.
func (c flinkCase) replay(t *testing.T, events string) (firings string, late []string) {
	t.Helper()
	config := "time: ts, time_format: unix_ms, key: key, aggregates: {n: count, total: sum(value)}"
	if c.partitioned() {
		config += ", partition: partition"
	}
	pipeline := fmt.Sprintf("name: p\nplugin: {ref: builtin:stats, config: {%s}}\n%s\n", config, c.pipeline)
	lateFile := filepath.Join(t.TempDir(), "late")
	out := harness.Run(t, "replay", harness.File(t, "p.yaml", pipeline), events, "--late", lateFile)
	if out.Code != 0 {
		t.Fatalf("replay exited with %d: %s", out.Code, out.Stderr)
	}
	var rows []byte
	for line := range strings.Lines(out.Stdout) {
		var r struct {
			Key        string
			Start, End time.Time
			Value      struct{ N, Total int64 }
		}
		harness.Must(t, "read a result", json.Unmarshal([]byte(line), &r))
		rows = fmt.Appendf(rows, "%s\t%d\t%d\t%d\t%d\n", r.Key, r.Start.UnixMilli(), r.End.UnixMilli(), r.Value.N, r.Value.Total)
	}
	for line := range strings.Lines(readText(t, lateFile)) {
		var record struct{ Position json.Number }
		harness.Must(t, "read a late record", json.Unmarshal([]byte(line), &record))
		late = append(late, record.Position.String())
	}
	return string(rows), late
}

// firingsByWindow groups rows of key, start, end, count and sum by their window, and keeps each
// window's firings in order. Flink fires windows that end at the same time in no fixed order.
func firingsByWindow(rows string) map[string][]string {
	windows := map[string][]string{}
	for fields := range slices.Chunk(strings.Fields(rows), 5) {
		window := strings.Join(fields[:3], " ")
		windows[window] = append(windows[window], strings.Join(fields[3:], " "))
	}
	return windows
}

// Bench measures Wasmark beside its baselines in one run, and prints a Markdown
// table. Every run's results are checked before its time counts.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measurements each have a file of their own.
var measurements = map[string]func(*bench){
	"replay":     measureReplay,
	"rust":       measureRust,
	"sliding":    measureSliding,
	"features":   measureFeatures,
	"join":       measureJoin,
	"serve":      measureServe,
	"beside":     measureBeside,
	"latency":    measureLatency,
	"start":      measureStart,
	"windows":    measureWindows,
	"scaling":    measureScaling,
	"density":    measureDensity,
	"uploaded":   measureUploaded,
	"neighbours": measureNeighbours,
	"shards":     measureShards,

	"guarantee":  measureGuarantee,
	"writes":     measureWrites,
	"takeover":   measureTakeover,
	"handover":   measureHandover,
	"restore":    measureRestore,
	"checkpoint": measureCheckpoint,

	"spill":        measureSpill,
	"spill-rate":   measureSpillRate,
	"accumulators": measureAccumulators,
	"reshard":      measureReshard,

	"apply":   measureApply,
	"get":     measureGet,
	"swap":    measureSwap,
	"tracing": measureTracing,
	"console": measureConsole,
}

// headline is the table of docs/performance.md.
const headline = "replay,rust,sliding,serve,beside,latency,start,windows,scaling,density,uploaded,neighbours,shards," +
	"checkpoint,spill,spill-rate,accumulators,reshard,features,join,apply,get"

func main() {
	if report := os.Getenv(usageVariable); report != "" {
		os.Exit(runAndReport(report, os.Args[1:]))
	}
	b := &bench{inputs: map[string]*input{}}
	chosen := flag.String("measure", headline, "what to measure, with commas between; there are also guarantee, writes, takeover, "+
		"handover, restore, swap, tracing and console")
	loads := flag.String("workloads", "tumbling,many-keys,sessions", "for replay and guarantee; there is also sliding")
	replicas := flag.String("replicas", "1,3", "for writes: 1 for a single server, 3 for a cluster")
	flag.IntVar(&b.events, "events", 3_000_000, "events in each workload")
	flag.IntVar(&b.runs, "runs", 3, "runs of each side, of which the best counts")
	flag.BoolVar(&b.withFlink, "flink", true, "run Flink beside replay")
	flag.StringVar(&b.against, "against", "", "path of another wasmark binary, which replay and rust then alternate with in place of Flink")
	flag.Parse()

	os.Exit(harness.Main(func() int {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		ok := b.run(ctx, func() {
			if b.events < 1 || b.runs < 1 {
				b.Fatalf("-events and -runs must be at least 1")
			}
			b.workloads = pick(b, workloads, *loads)
			b.replicas = pick(b, map[string]int{"1": 1, "3": 3}, *replicas)
			for _, measure := range pick(b, measurements, *chosen) {
				measure(b)
			}
		})
		b.print(os.Stdout)
		if !ok {
			return 1
		}
		return 0
	}))
}

// A bench is one run of the program.
type bench struct {
	testEnv
	table

	events, runs int
	workloads    []workload
	replicas     []int
	withFlink    bool
	against      string // the path of a binary to compare replay with, or empty
	inputs       map[string]*input
}

func pick[T any](b *bench, known map[string]T, names string) (picked []T) {
	for name := range strings.SplitSeq(names, ",") {
		v, ok := known[name]
		if !ok {
			b.Fatalf("%q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		picked = append(picked, v)
	}
	return picked
}

func (b *bench) print(w io.Writer) {
	if len(b.rows) == 0 {
		return
	}
	b.table.print(w)
	fmt.Fprintf(w, "\nRuns: %d, on %s. A rate is over %s events, and is the best run's unless its row says otherwise.\n", b.runs,
		hardware(), thousands(float64(b.events)))
}

// rate logs one run, so that the spread behind the best can be seen.
func (b *bench) rate(what string, took time.Duration) figure { return b.rateOf(what, b.events, took) }

func (b *bench) rateOf(what string, events int, took time.Duration) figure {
	f := figure{float64(events) / took.Seconds(), "events/s"}
	b.Logf("%s: %s", what, f)
	return f
}

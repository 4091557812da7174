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
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measurements each have a file of their own.
var measurements = map[string]func(*bench){
	"live":    measureLive,
	"nexmark": measureNexmark,
	"latency": measureLatency,
	"fleet":   measureFleet,
	"batches": measureBatches,
	"publish": measurePublish,

	"replay":     measureReplay,
	"rust":       measureRust,
	"sliding":    measureSliding,
	"features":   measureFeatures,
	"join":       measureJoin,
	"beside":     measureBeside,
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

// headline is the first table of docs/performance.md.
const headline = "live,latency,fleet,nexmark"

func main() {
	if report := os.Getenv(usageVariable); report != "" {
		os.Exit(runAndReport(report, os.Args[1:]))
	}
	b := &bench{inputs: map[string]*input{}}
	chosen := flag.String("measure", headline, "what to measure, with commas between: "+strings.Join(slices.Sorted(maps.Keys(measurements)), ", "))
	questions := flag.String("questions", "q5,q7,q8,q11,q15,q16,q17,q19", "for nexmark")
	loads := flag.String("workloads", "tumbling,many-keys,sessions", "for replay and guarantee; there is also sliding")
	replicas := flag.String("replicas", "1,3", "for writes: 1 for a single server, 3 for a cluster")
	flag.IntVar(&b.events, "events", 3_000_000, "events in each workload")
	flag.IntVar(&b.runs, "runs", 5, "runs of each side")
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
			b.questions = pick(b, questionsByName(), *questions)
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
	questions    []question
	replicas     []int
	withFlink    bool
	against      string // the path of a binary to compare replay with, or empty
	inputs       map[string]*input
	auctionData  *auctionData // once it is written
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
	fmt.Fprintf(w, "\nRuns: %d, over %s events, on %s.\n", b.runs, thousands(float64(b.events)), hardware())
}

// path returns that of a file in this program's folder.
func (b *bench) path(names ...string) string {
	return filepath.Join(append([]string{harness.Root(b), "e2e", "bench"}, names...)...)
}

func (b *bench) text(names ...string) string {
	data, err := os.ReadFile(b.path(names...))
	harness.Must(b, "read a file", err)
	return string(data)
}

// settle lets the disk and this process finish what earlier runs have left them. An atomic batch goes through files, and stalls
// while the disk is busy.
func (b *bench) settle() {
	debug.FreeOSMemory()
	_ = exec.CommandContext(b.Context(), "sync").Run() // not every system has it
}

// rate logs one run, so that the spread behind a row can be seen.
func (b *bench) rate(what string, took time.Duration) figure { return b.rateOf(what, b.events, took) }

func (b *bench) rateOf(what string, events int, took time.Duration) figure {
	f := figure{float64(events) / took.Seconds(), "events/s"}
	b.Logf("%s: %s", what, f)
	return f
}

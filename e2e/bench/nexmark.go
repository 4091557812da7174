package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A question of the Nexmark benchmark is nexmark/NAME.yaml for Wasmark, and nexmark/NAME.sql for Flink.
type question struct {
	name, title string
	tables      []string
	chain       []string // the pipelines of its file, if there are several
}

var (
	bids         = []string{"bids"}
	hotItems     = question{"q5", "hot items", bids, []string{"bids-per-auction", "hot-items"}}
	highestBid   = question{"q7", "highest bid", bids, nil}
	allQuestions = []question{
		hotItems, highestBid, {"q8", "new sellers", []string{"people", "auctions"}, nil}, {"q11", "sessions", bids, nil},
		{"q15", "daily statistics", bids, nil}, {"q16", "by channel", bids, nil}, {"q17", "by auction", bids, nil},
		{"q19", "top ten bids", bids, nil},
	}
)

func questionsByName() map[string]question {
	byName := map[string]question{}
	for _, q := range allQuestions {
		byName[q.name] = q
	}
	return byName
}

// flinkWarmUps is how many runs come before those that choose Flink's parallelism.
const flinkWarmUps = 3

// measureNexmark sets the whole life of replay's processes against warm Flink SQL, less the time that it takes to start a job.
func measureNexmark(b *bench) {
	for _, q := range b.questions {
		records := 0
		for _, table := range q.tables {
			records += b.auctions().records[table]
		}
		_, want := b.replayQuestion(q, (*digest).addAsSQLRows) // it also fills the compile cache
		flink, stop := b.warmFlink(q, want)
		var ours, theirs []figure
		for range b.runs {
			b.settle()
			time.Sleep(time.Second) // the JVM goes on compiling after a run
			took, got := b.replayQuestion(q, (*digest).addAsSQLRows)
			want.check(b, q.name+": replay", got)
			ours = append(ours, b.rateOf(q.name+": replay", records, took))
			b.settle()
			theirs = append(theirs, flink(records))
		}
		stop()
		b.addPairs(fmt.Sprintf("`replay`, %s, %s", q.name, q.title), ours, "warm Flink SQL", theirs).goal = "3 or more"
	}
}

// warmFlink returns a function that makes one checked run, at the parallelism that has been the faster.
func (b *bench) warmFlink(q question, want digest) (run func(records int) figure, stop func()) {
	if !b.withFlink {
		return func(int) figure { return figure{} }, func() {}
	}
	data := b.auctions()
	f := b.startFlinkSQL(harness.File(b, "script.sql", b.text("nexmark", "tables.sql")+b.text("nexmark", q.name+".sql")))
	checked := func(parallelism int) time.Duration {
		took, got := f.run([]string{1: data.whole, 2: data.halves}[parallelism], parallelism)
		want.check(b, q.name+": Flink", got)
		b.Logf("%s: Flink with parallelism %d took %s", q.name, parallelism, took)
		return took
	}
	for range flinkWarmUps {
		checked(2)
	}
	parallelism := 2
	if checked(1) < checked(2) {
		parallelism = 1
	}
	starts := make([]time.Duration, 3)
	for i := range starts {
		starts[i], _ = f.run(data.oneLine, parallelism)
	}
	slices.Sort(starts)
	b.Logf("%s: Flink starts a job in %s", q.name, starts[1])
	return func(records int) figure { return b.rateOf(q.name+": Flink", records, checked(parallelism)-starts[1]) }, f.stop
}

// replayQuestion pipes each pipeline of a question into the next, and writes the results of the last to a file.
func (b *bench) replayQuestion(q question, add func(*digest, harness.T, string)) (took time.Duration, got digest) {
	inputs := []string{b.auctions().file(q.tables[0])}
	if len(q.tables) > 1 {
		inputs = nil
		for _, table := range q.tables {
			inputs = append(inputs, table+"="+b.auctions().file(table))
		}
	}
	var commands []*exec.Cmd
	for i := range max(len(q.chain), 1) {
		args := append([]string{"replay", b.path("nexmark", q.name+".yaml")}, inputs...)
		if q.chain != nil {
			args = append(args, "--name", q.chain[i])
		}
		commands, inputs = append(commands, harness.Command(b, harness.Binary(b), args...)), []string{"-"}
	}
	results := filepath.Join(b.TempDir(), "results.ndjson")
	took = b.runPiped(commands, results)
	for line := range fileLines(b, results) {
		add(&got, b, line)
	}
	harness.Must(b, "remove the results", os.Remove(results))
	return took, got
}

// runPiped runs commands as a shell's pipeline would, and returns how long that took.
func (b *bench) runPiped(commands []*exec.Cmd, output string) time.Duration {
	out, err := os.Create(output)
	harness.Must(b, "create an output file", err)
	defer out.Close()
	commands[len(commands)-1].Stdout = out
	stderrs, began := make([]strings.Builder, len(commands)), time.Now()
	for i, cmd := range commands {
		if i+1 < len(commands) {
			commands[i+1].Stdin, err = cmd.StdoutPipe()
		}
		cmd.Stderr = &stderrs[i]
		harness.Must(b, "start a command", errors.Join(err, cmd.Start()))
	}
	for i, cmd := range commands {
		if err := cmd.Wait(); err != nil {
			b.Fatalf("%s: %v\n%s", cmd, err, &stderrs[i])
		}
	}
	return time.Since(began)
}

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	smallSet, largeSet = 2000, 200_000
	eventsPerResult    = 100
)

// measureAccumulators compares the CPU time of an event on a large set with that on a small one, in alternating runs of replay.
// The Go and Rust plugins are those of a new project. Each run is set against one that only fills the set.
func measureAccumulators(b *bench) {
	events := max(b.events/3/eventsPerResult, 1) * eventsPerResult
	small, large := b.newVisits(smallSet, events), b.newVisits(largeSet, events)
	for _, p := range []struct{ name, plugin string }{
		{"`builtin:stats`", `{ref: "builtin:stats", config: {time: at, key: page, select: {users: count(distinct user)}}}`},
		{"Go plugin", module(harness.GoPlugin(b, "./host/internal/tools/scaffold/go"))},
		{"Rust plugin", b.rustPlugin("examples/visitors.wasm", "--example", "visitors")},
	} {
		if p.plugin == "" {
			continue
		}
		pipeline := harness.File(b, "pipeline.yaml",
			"name: visitors\nplugin: "+p.plugin+"\nwindow: {type: tumbling, size: 8760h}\nemit: {early: 1s}\n")
		b.replayVisits(pipeline, small.filling, small.users, 1) // so that the plugin is compiled
		var onLarge, onSmall []figure
		for range b.runs {
			onLarge, onSmall = append(onLarge, b.cpuPerVisit(pipeline, large)), append(onSmall, b.cpuPerVisit(pipeline, small))
		}
		b.addPairs(fmt.Sprintf("CPU for an event on a set of %s, early results on, %s, medians", thousands(largeSet), p.name),
			onLarge, "a set of "+thousands(smallSet), onSmall)
	}
}

// visits are two files of views of one page. One has a view by each user, and the other goes on with views by users at random.
type visits struct {
	users, events  int
	filling, whole string
}

func (b *bench) newVisits(users, events int) *visits {
	return &visits{users, events, b.writeVisits(users, 0), b.writeVisits(users, events)}
}

// writeVisits puts the first view of each user at one time. After those, a second passes with each eventsPerResult views.
func (b *bench) writeVisits(users, events int) (path string) {
	path = filepath.Join(b.TempDir(), "visits.ndjson")
	f, err := os.Create(path)
	harness.Must(b, "create the events", err)
	defer f.Close()
	out, random := bufio.NewWriter(f), rand.New(rand.NewPCG(1, 1))
	for i := range users + events {
		user, second := i, 0
		if i >= users {
			user, second = random.IntN(users), 1+(i-users)/eventsPerResult
		}
		fmt.Fprintf(out, `{"at":%d,"page":"home","user":"user-%08d"}`+"\n", firstTime+1000*int64(second), user)
	}
	harness.Must(b, "write the events", out.Flush())
	return path
}

func (b *bench) cpuPerVisit(pipeline string, v *visits) figure {
	took := b.replayVisits(pipeline, v.whole, v.users, 1+v.events/eventsPerResult) - b.replayVisits(pipeline, v.filling, v.users, 1)
	f := figure{float64(took.Nanoseconds()) / float64(v.events), "ns"}
	b.Logf("an event on a set of %d: %s", v.users, f)
	return f
}

// replayVisits returns the CPU time of a run, after it has checked that there are so many results and that each counts all users.
func (b *bench) replayVisits(pipeline, events string, users, results int) time.Duration {
	u, stdout := b.measure(harness.Command(b, harness.Binary(b), "replay", pipeline, events, "--arrival", "at"))
	got := 0
	for line := range fileLines(b, stdout) {
		var result struct{ Value json.RawMessage }
		harness.Must(b, "parse a result", json.Unmarshal([]byte(line), &result))
		if value := string(result.Value); value != fmt.Sprint(users) && value != fmt.Sprintf(`{"users":%d}`, users) {
			b.Fatalf("a result does not count %d users: %s", users, line)
		}
		got++
	}
	if u.Code != 0 || got != results {
		b.Fatalf("replay exited with %d after %d results, and %d are right:\n%s", u.Code, got, results, u.Stderr)
	}
	return u.CPU
}

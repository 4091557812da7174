package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var spillWindows = flag.Int("spill-windows", 20_000_000, "open windows for spill; spill-rate takes a part of them")

// A spillLoad opens one window for each key, in no order. Every revisit-th key gets a second event much later, when its
// window has gone to disk.
//
// The sink would take far longer over all results than the windows take to build, and so would hide the cost of the disk. So the
// values of a key add up to rightTotal, and serve's `having` passes only the windows whose total differs: the wrong ones, and
// those of one key in sampleEvery, whose values add up to more.
type spillLoad struct {
	workload
	revisit int
}

const (
	rightTotal  = 1000
	sampleEvery = 101
	perRecord   = 500
)

func newSpillLoad(windows, revisit int) spillLoad {
	return spillLoad{workload{name: "spill", keys: max(windows, 1), size: 60_000}, revisit}
}

func (l spillLoad) events(yield func(event) bool) {
	const prime = 2_147_483_647 // so that the steps reach every key
	id := 0
	visit := func(i int, again bool) bool {
		key := int(int64(i) * prime % int64(l.keys))
		value := int64(rightTotal)
		if key%sampleEvery == 0 {
			value += 1 + int64(key)
		}
		first := int64(1 + key%(rightTotal-1))
		switch {
		case again:
			value -= first
		case i%l.revisit == 0:
			value = first
		}
		id++
		return yield(event{id: id, key: key, ts: firstTime, value: value})
	}
	delay := l.keys / 2
	for i := range l.keys + delay {
		if i < l.keys && !visit(i, false) || i >= delay && (i-delay)%l.revisit == 0 && !visit(i-delay, true) {
			return
		}
	}
}

// stateMemory is 256 MiB for 20 million windows, and in proportion for fewer.
func (l spillLoad) stateMemory() string {
	kib := max(int64(l.keys)*(256<<10)/20_000_000, 1)
	if kib%1024 == 0 {
		return fmt.Sprintf("%dMiB", kib>>10)
	}
	return fmt.Sprintf("%dKiB", kib)
}

const allInMemory = "1TiB"

func spillLimits(stateMemory string) string {
	return fmt.Sprintf("limits: {state: 1TiB, state_memory: %s}\n", stateMemory)
}

// served returns the pipeline for serve. Its source has the keys in more.
func (l spillLoad) served(b *bench, id, more, stateMemory string) string {
	plugin := strings.Replace(stats, "time:", fmt.Sprintf("each: ., having: total != %d, time:", rightTotal), 1)
	return harness.File(b, "pipeline.yaml", l.pipelineOn(plugin)+spillLimits(stateMemory)+fmt.Sprintf(
		"sources: [{stream: %s%s}]\nsink: {stream: RESULTS_%s, subject: \"results.%[3]s.all\"}\n", eventStream, more, id))
}

// publish stores the events, many to a record. It returns their number, and the results that serve has to give.
func (l spillLoad) publish(b *bench, client *harness.Client) *input {
	b.Logf("%s: publishing the events of %s windows", l.name, thousands(float64(l.keys)))
	in := &input{workload: l.workload}
	var sample []event
	client.PublishAll(func(yield func(*nats.Msg) bool) {
		var record []byte
		for e := range l.events {
			in.count++
			record = append(record, e.json()...)
			if e.key%sampleEvery == 0 {
				sample = append(sample, e)
			}
			if in.count%perRecord == 0 {
				yield(&nats.Msg{Subject: "events", Data: record})
				record = nil
			}
		}
		if record != nil {
			yield(&nats.Msg{Subject: "events", Data: record})
		}
	})
	in.want = l.expected(slices.Values(sample))
	return in
}

// measureSpill takes a host's peak memory while it builds the windows, restores them after kill -9, and fires them.
func measureSpill(b *bench) {
	load := newSpillLoad(*spillWindows, 10)
	server, client := b.eventServer()
	defer server.Kill()
	defer client.NC.Close()
	in := load.publish(b, client)
	records, dir := client.Info(eventStream).State.LastSeq, b.TempDir()
	host := harness.Serve(b, "--nats", server.URL(), "--state-dir", dir, "--lease", "5s", "--checkpoint-interval", "10s",
		load.served(b, "spill", "", load.stateMemory()))
	allOpen := func() bool {
		s := b.spillStatus(host)
		if s.State == "running" && s.Counts.Records == records && (s.OpenWindows != load.keys || s.OnDisk == 0) {
			b.Fatalf("want %d open windows, some on disk, and got %+v", load.keys, s)
		}
		return s.State == "running" && s.Counts.Records == records
	}
	b.awaitLong("building the windows", allOpen)
	b.awaitLong("the last checkpoint", func() bool { return b.checkpointed(client, load.name) == records })
	peak := host.Usage().Peak
	b.Logf("the first host's peak is %s", memory(peak))

	host.Kill()
	harness.Must(b, "empty the disk", os.RemoveAll(dir))
	host.Restart()
	restoring := b.awaitLong("restoring the windows", allOpen)

	client.Publish("events", closer)
	b.awaitLong("firing the windows", func() bool {
		s := b.spillStatus(host)
		return s.Counts.Records > records && s.OpenWindows == 1
	})
	peak = max(peak, host.Usage().Peak)
	host.Stop() // which commits all results
	var got digest
	for _, m := range client.Read("RESULTS_spill", "results.spill.*") {
		got.addJSON(b, m.Data)
	}
	in.check(b, "serve", got)

	work := fmt.Sprintf("%s open windows with `state_memory: %s`", thousands(float64(load.keys)), load.stateMemory())
	b.add(work+", peak memory", memory(peak), "", figure{})
	b.add(work+", all back after `kill -9` with an empty disk", millis(restoring), "", figure{})
}

// awaitLong waits for longer than the harness would, and returns how long that took.
func (b *bench) awaitLong(what string, done func() bool) time.Duration {
	began := time.Now()
	for !done() {
		if time.Since(began) > 15*time.Minute || b.Context().Err() != nil {
			b.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(250 * time.Millisecond)
	}
	b.Logf("%s took %s", what, time.Since(began).Round(time.Millisecond))
	return time.Since(began)
}

type spillStatus struct {
	State, Cause string
	OpenWindows  int   `json:"open_windows"`
	OnDisk       int64 `json:"state_disk_bytes"`
	Counts       struct{ Records uint64 }
}

func (b *bench) spillStatus(host *harness.Host) (s spillStatus) {
	reply, err := http.Get("http://" + host.Listen + "/v1/pipelines/spill") //nolint:noctx // the host bounds its answer
	harness.Must(b, "ask for the status", err)
	defer reply.Body.Close()
	harness.Must(b, "read the status", json.NewDecoder(reply.Body).Decode(&s))
	if s.State == "stopped" {
		b.Fatalf("the pipeline has stopped: %s", s.Cause)
	}
	return s
}

// checkpointed returns the sequence of the source at which a pipeline's newest checkpoint stands.
func (b *bench) checkpointed(client *harness.Client, pipeline string) uint64 {
	var state struct {
		Checkpoints []struct {
			Cut struct{ Cursors []struct{ Seq uint64 } }
		}
	}
	stored := client.Await("WASMARK_CONTROL", "_wasmark.WASMARK_CONTROL.state."+pipeline, 1)
	harness.Must(b, "read the state record", json.Unmarshal([]byte(stored[len(stored)-1].Data), &state))
	return state.Checkpoints[0].Cut.Cursors[0].Seq
}

// measureSpillRate alternates runs that keep most of their windows on disk with runs that keep all in memory.
func measureSpillRate(b *bench) {
	for _, load := range []spillLoad{newSpillLoad(*spillWindows/5, 10), newSpillLoad(*spillWindows/10, 1)} {
		work := fmt.Sprintf("%s windows on disk, of which %d%% get a second event there", thousands(float64(load.keys)), 100/load.revisit)
		b.compareSpill("`serve`, "+work, load, b.spillServer(load))
		b.compareSpill("`replay`, "+work, load, b.spillReplayer(load))
	}
}

// A spillRun makes one checked run, and returns the number of its events and how long they took.
type spillRun func(stateMemory string) (events int, took time.Duration)

func (b *bench) compareSpill(work string, load spillLoad, run spillRun) {
	rate := func(stateMemory string) figure {
		events, took := run(stateMemory)
		return b.rateOf(work+", with "+stateMemory, events, took)
	}
	var onDisk, inMemory []figure
	for range b.runs {
		onDisk, inMemory = append(onDisk, rate(load.stateMemory())), append(inMemory, rate(allInMemory))
	}
	b.addPairs(work+", medians", onDisk, "all in memory", inMemory)
}

func (b *bench) spillServer(load spillLoad) spillRun {
	server, client := b.eventServer()
	in := load.publish(b, client)
	until := client.Info(eventStream).State.LastTime.Add(time.Millisecond).UTC().Format(time.RFC3339Nano)
	runs := 0
	return func(stateMemory string) (int, time.Duration) {
		runs++
		id := fmt.Sprint("run", runs)
		host := harness.Serve(b, "--nats", server.URL(), "--prefix", id, "--state-dir", b.TempDir(),
			load.served(b, id, ", until: "+until, stateMemory))
		b.awaitLong("the run", func() bool { return b.spillStatus(host).State == "complete" })
		if spilled := len(host.Logged("state goes to disk")) > 0; spilled == (stateMemory == allInMemory) {
			b.Fatalf("with state_memory: %s, the use of the disk is %v", stateMemory, spilled)
		}
		return in.count, b.finishDrain(host, in, "exactly_once", id)
	}
}

// spillReplayer has no `having`, so it checks the result of every window.
func (b *bench) spillReplayer(load spillLoad) spillRun {
	in := b.write(load.workload, load.events)
	runs := map[string]func() usage{}
	for _, stateMemory := range []string{load.stateMemory(), allInMemory} {
		file := harness.File(b, "pipeline.yaml", load.pipeline()+spillLimits(stateMemory))
		runs[stateMemory] = b.replayer(harness.Binary(b), in, file, "--state-dir", b.TempDir())
	}
	return func(stateMemory string) (int, time.Duration) { return in.count, runs[stateMemory]().Wall }
}

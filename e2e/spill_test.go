package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var spillWindows = map[string]string{
	"tumbling": "{type: tumbling, size: 6h}",
	"sliding":  "{type: sliding, size: 6h, slide: 2h}",
	"session":  "{type: session, gap: 3h}",
	"calendar": "{type: calendar, unit: day, time_zone: Asia/Seoul}",
}

// spillJob is a pipeline that reads a subject of IN, whose records have several events each. A sum of floats would show if
// spilling changed the order in which they are added.
func spillJob(name, subject, window, limits string) string {
	return fmt.Sprintf(`---
name: %s
sources: [{stream: IN, subjects: [%s]}]
plugin: {ref: "builtin:stats", config: {each: ., time: t, key: k, select: {n: count(*), total: sum(v / 7)}}}
watermark: {lag: 1h}
late: {allowed: 2h}
window: %s
sink: {stream: OUT, subject: out.%[1]s}
limits: {%[4]s}
`, name, subject, window, limits)
}

// scatteredEvents returns records of ten events each, which are out of order by up to four hours.
func scatteredEvents(records int) []string {
	random := rand.New(rand.NewPCG(1, 1))
	payloads := make([]string, records)
	for i := range 10 * records {
		payloads[i/10] += fmt.Sprintf(`{"t":%d,"k":"k%d","v":%d}`+"\n", 1_700_000_000+60*i-random.IntN(4*3600), random.IntN(200), random.IntN(1000))
	}
	return payloads
}

// sendKeys publishes an event at time 0 for each of so many keys, which have a length and are numbered from first.
func (r *rig) sendKeys(subject string, first, keys, length int) {
	r.t.Helper()
	const perRecord = 500
	var payloads []string
	for from := first; from < first+keys; from += perRecord {
		var payload []byte
		for key := from; key < from+perRecord; key++ {
			payload = fmt.Appendf(payload, `{"t":0,"k":"%0*d","v":1}`, length, key)
		}
		payloads = append(payloads, string(payload))
	}
	r.Publish(subject, payloads...)
}

func stateFolders(t *testing.T, dir string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(dir, "*"))
	harness.Must(t, "list the state folder", err)
	return found
}

func TestSpilledStateGivesTheSameResults(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	var jobs string
	for kind, window := range spillWindows {
		jobs += spillJob(kind, "in.a", window, "") + spillJob(kind+"-disk", "in.a", window, "state_memory: 4KiB")
	}
	dir, events := t.TempDir(), scatteredEvents(300)
	r.serve("--state-dir", dir, "--checkpoint-interval", "100ms", "--lease", "1s", harness.File(t, "jobs.yaml", jobs))
	o := newOperator(t, r.host, "")
	r.Publish("in.a", events[:150]...)
	for kind := range spillWindows {
		o.sees("status "+kind+"-disk", "150 read", "more is on disk")
		o.sees("status "+kind, "150 read", "!on disk")
	}

	r.Publish("in.a", events[150:200]...)
	r.host.Kill()
	harness.Must(t, "empty the state folder", os.RemoveAll(dir))
	r.host.Restart()
	r.host.Await("state goes to disk")
	leftover := stateFolders(t, dir)
	r.host.Restart()
	if _, err := os.Stat(leftover[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder of the killed host gives %v", err)
	}

	r.Publish("in.a", append(events[200:], `{"t":1750000000,"k":"last","v":0}`)...)
	results := func(name string) (all []string) {
		o.sees("status "+name, "301 read", " sent, and 1 window open")
		o.does("pause " + name) // which commits all that it has made
		o.sees("status "+name, "is paused")
		for _, m := range r.Read("OUT", "out."+name) {
			all = append(all, strings.Replace(m.Data, "-disk", "", 1))
		}
		return all
	}
	for kind := range spillWindows {
		want := results(kind)
		if diff := cmp.Diff(want, results(kind+"-disk")); diff != "" || len(want) < 400 {
			t.Errorf("%s has %d results (-in memory +on disk):\n%s", kind, len(want), diff)
		}
	}
	r.host.Stop()
	if left := stateFolders(t, dir); len(left) > 0 {
		t.Errorf("a clean stop leaves %s", left)
	}
}

func TestReplaySpills(t *testing.T) {
	t.Parallel()
	events := harness.File(t, "events.ndjson", strings.Join(scatteredEvents(300), ""))
	o := operator{t: t}
	for kind, window := range spillWindows {
		dir := filepath.Join(t.TempDir(), "state")
		replay := func(limits string) string {
			return o.run("replay --state-dir", dir, harness.File(t, "job.yaml", spillJob(kind, "in.a", window, limits)), events).Stdout
		}
		want := replay("")
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: without spilling, the state folder gives %v", kind, err)
		}
		if got := replay("state_memory: 4KiB"); got != want || strings.Count(want, "\n") < 400 {
			t.Errorf("%s (-in memory +on disk):\n%s", kind, cmp.Diff(want, got))
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s: after spilling, the state folder has %v, %v", kind, left, err)
		}
	}
	job := harness.File(t, "job.yaml", spillJob("p", "in.a", spillWindows["tumbling"], "state_memory: 4KiB"))
	o.exits(1, "replay --state-dir", events, job, events).has("write state to disk: "+events, "name another folder with --state-dir")
}

func TestHostWhosePipelinesFitCreatesNoDatabase(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	dir := filepath.Join(t.TempDir(), "state")
	r.serve("--state-dir", dir, harness.File(t, "job.yaml", spillJob("p", "in.a", spillWindows["session"], "")))
	r.sendKeys("in.a", 0, 10_000, 8)
	newOperator(t, r.host, "p").sees("status ¤ --json", `"open_windows":10000`, `"state_disk_bytes":0`, `!"state_memory_bytes":0`)
	r.host.Stop()
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the state folder gives %v", err)
	}
}

func TestIdlePipelineSpillsToKeepTheHostBelowItsMaximum(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	window := spillWindows["tumbling"]
	jobs := harness.File(t, "jobs.yaml", spillJob("idle", "in.idle", window, "")+spillJob("busy", "in.busy", window, ""))
	r.serve("--state-dir", t.TempDir(), "--max-memory", "160MiB", jobs)
	o := newOperator(t, r.host, "idle")
	r.sendKeys("in.idle", 0, 25_000, 900) // just below what state may always take
	o.sees("status ¤", "25000 windows open", "!on disk")
	sent := 0
	harness.Eventually(t, func() error {
		r.sendKeys("in.busy", sent, 5000, 900)
		sent += 5000
		o.sees("status busy", fmt.Sprintf(" %d windows open", sent))
		// Asking for the idle pipeline's status would wake it.
		return said{o, metricsWith(t, r.host)}.lacks(`wasmark_state_disk_bytes{pipeline="¤"} `, `!wasmark_state_disk_bytes{pipeline="¤"} 0`)
	})
}

// spillingKeys of 900 bytes are more than the database holds in memory.
const spillingKeys = 40_000

func TestPipelineRecoversWhenItsStateFolderIsRemoved(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	dir := t.TempDir()
	r.serve("--state-dir", dir, harness.File(t, "job.yaml", spillJob("p", "in.a", spillWindows["tumbling"], "state_memory: 1MiB")))
	o := newOperator(t, r.host, "p")
	r.sendKeys("in.a", 0, 5000, 900)
	o.sees("status ¤", "5000 windows open", "more is on disk")
	harness.Must(t, "remove the state folder", os.RemoveAll(dir))
	r.sendKeys("in.a", 0, spillingKeys, 900)
	r.host.Await("pipeline waiting", "step", "recover from the checkpoint")
	o.sees("status ¤", "is running", "90 read", "40000 windows open")
}

func TestPipelineWaitsWhileItsStateDiskIsFull(t *testing.T) {
	if !harness.Isolate(t) {
		return
	}
	r, disk, window := newRig(t, jetstream.StreamConfig{}), harness.NewDisk(t), spillWindows["tumbling"]
	jobs := spillJob("large", "in.large", window, "state_memory: 1MiB") + spillJob("small", "in.small", window, "")
	r.serve("--state-dir", disk.Dir, harness.File(t, "jobs.yaml", jobs))
	o := newOperator(t, r.host, "large")
	awaitWaiting := func() {
		t.Helper()
		o.sees("status ¤", "waiting to write state to disk: "+disk.Dir+": the disk is full", "Make room on that disk")
	}

	disk.Fill()
	r.sendKeys("in.large", 0, spillingKeys, 900)
	awaitWaiting()
	r.sendKeys("in.small", 0, 500, 8)
	o.sees("status small", "is running", "500 windows open")
	o.does("pause ¤")
	o.sees("status ¤", "is paused")
	o.does("resume ¤")
	awaitWaiting()
	r.host.Stop()
	r.host.Restart()
	awaitWaiting()

	disk.Free()
	o.sees("status ¤", "is running", "40000 windows open", "!Make room")

	disk.Fill()
	r.sendKeys("in.large", spillingKeys, spillingKeys, 900)
	awaitWaiting()
	o.does("delete ¤")
	harness.Eventually(t, func() error {
		if left := stateFolders(t, disk.Dir); len(left) != 1 {
			return fmt.Errorf("the disk holds %s, want only the filler", left)
		}
		return nil
	})
}

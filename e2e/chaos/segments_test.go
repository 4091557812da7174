package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	uploadKills     = "kills during the upload of a segment"
	compactionKills = "kills during a compaction"

	// The state is about 1 MB. A third of it changes every 100 ms, so most checkpoints have a segment, and many compact.
	segmentedKeys, segmentedKeyBytes = 450, 2000

	segmentedPipeline = `name: large
sources: [{stream: IN}]
plugin: {ref: builtin:stats, config: {time: t, key: k, aggregates: {n: count}}}
window: {type: tumbling, size: 1h}
sink: {stream: OUT, subject: out.large}
`
	segmentedObjects = "_wasmark.WASMARK_OBJECTS.checkpoint.large."
)

func TestKilledHostsWhileTheyUploadAndCompactSegments(t *testing.T) {
	short := plan{4 * time.Second, hits{uploadKills: 2, compactionKills: 1}}
	trials(t, short, plan{20 * time.Second, hits{uploadKills: 30, compactionKills: 10}}, func(tr *trial) {
		url := harness.NATS(tr).URL()
		tr.client = harness.Connect(tr, url)
		tr.client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}})
		host := tr.addHost("a", "--nats", url, "--checkpoint-interval", "150ms", "--log-level", "debug",
			harness.File(tr, "large.yaml", segmentedPipeline))
		tr.until = time.Now().Add(tr.span)
		tr.stopFlow = flow(tr.client.NC, 15, tr.traffic.largeKeysInTurn())
		tr.Cleanup(tr.stopFlow)
		for tr.going() {
			tr.killInUpload(host, tr.random.IntN(4))
			tr.restart(host)
		}
		tr.stopFlow()
		tr.judgeCounts()

		// The window has expired, so no checkpoint names a segment any more.
		tr.eventually(func() error {
			if left := tr.client.Read("WASMARK_OBJECTS", segmentedObjects+"segment.>"); len(left) > 0 {
				return fmt.Errorf("%s is left", left[0].Subject)
			}
			return nil
		})
	})
}

// largeKeysInTurn returns a function that makes a record for one key after another.
func (g *traffic) largeKeysInTurn() func() string {
	keys := make([]string, segmentedKeys)
	for i := range keys {
		for len(keys[i]) < segmentedKeyBytes {
			keys[i] += fmt.Sprintf("%x", g.random.Uint64())
		}
	}
	return func() string {
		g.made++
		return fmt.Sprintf(`{"t":1,"k":%q}`, keys[g.made%segmentedKeys])
	}
}

// killInUpload lets a host upload some segments, and kills it as it begins the next.
func (tr *trial) killInUpload(host *harness.Host, segments int) {
	uploads, err := tr.client.NC.SubscribeSync(segmentedObjects + ">")
	harness.Must(tr, "watch the uploads", err)
	var last *nats.Msg
	for begun := 0; begun <= segments; {
		last, err = uploads.NextMsg(harness.Timeout)
		harness.Must(tr, "wait for a segment", err)
		if strings.Contains(last.Subject, ".segment.") && strings.HasSuffix(last.Subject, ".0") {
			begun++
		}
	}
	host.Kill()
	harness.Must(tr, "receive the last uploads", tr.client.NC.Flush())
	for m, err := uploads.NextMsg(0); err == nil; m, err = uploads.NextMsg(0) {
		last = m
	}
	harness.Must(tr, "stop watching", uploads.Unsubscribe())
	if !strings.Contains(last.Subject, ".segment.") {
		return // the manifest was quicker
	}
	tr.hits[uploadKills]++
	compactions, stored := host.Logged("checkpoint compacting"), host.Logged("checkpoint stored")
	if len(compactions) > 0 && (len(stored) == 0 || compactions[len(compactions)-1].Time().After(stored[len(stored)-1].Time())) {
		tr.hits[compactionKills]++
	}
}

// judgeCounts closes the window, and compares its results with the records that the source holds.
func (tr *trial) judgeCounts() {
	type counted struct {
		K, Key string
		Value  struct{ N int }
	}
	read := func(m harness.Message) (c counted) {
		harness.Must(tr, "read a message", json.Unmarshal([]byte(m.Data), &c))
		return c
	}
	tr.client.Publish("in", `{"t":7200,"k":"later"}`)
	got, want := map[string]int{}, map[string]int{}
	for _, m := range tr.client.Read("IN", ">") {
		want[read(m).K]++
	}
	delete(want, "later")
	for _, m := range tr.client.Await("OUT", "out.large", len(want)) {
		got[read(m).Key] += read(m).Value.N
	}
	if !maps.Equal(got, want) {
		tr.Errorf("the results of %d keys differ from the counts of the source's %d keys", len(got), len(want))
	}
}

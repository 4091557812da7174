package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// awaitCompletion waits until every pipeline has reached its `until`, and returns what each logged then.
func (tr *trial) awaitCompletion() map[string]harness.Entry {
	summaries := map[string]harness.Entry{}
	tr.eventually(func() error {
		for _, e := range tr.logged("pipeline complete") {
			summaries[e.Text("pipeline")] = e
		}
		if len(summaries) < len(pipelines) {
			return fmt.Errorf("only %v are complete", slices.Collect(maps.Keys(summaries)))
		}
		return nil
	})
	return summaries
}

// judge lets the pipelines complete, and holds the sink to an undisturbed run.
func (tr *trial) judge() {
	summaries := tr.awaitCompletion()
	if stops := tr.logged("pipeline stopped"); len(stops) > 0 {
		tr.Errorf("a pipeline stopped: %v", stops[0])
	}
	tr.stopFlow()
	tr.collect()
	var records uint64
	for _, m := range tr.client.Read("IN", ">") {
		if !m.Time.After(tr.until) {
			records++
		}
	}

	got, want := byPipeline(tr.seen), byPipeline(tr.undisturbed())
	for _, p := range pipelines {
		tr.compare(p, got[p.name], want[p.name])
		tr.account(p, got[p.name], records, summaries[p.name])
		tr.hits["messages compared"] += len(want[p.name])
	}
	tr.hits["records"] += int(records)
	tr.hits[shared] += sharedBatches(tr.seen)
	tr.hits[recoveries] += len(tr.logged("pipeline started")) - len(tr.logged("pipeline started", "to_recover", "0"))
}

// Every trial counts these.
const (
	shared     = "batches that pipelines shared"
	recoveries = "starts with results beyond the checkpoint"
)

// collect adds what is new in the sink to what has been seen.
func (tr *trial) collect() {
	for _, m := range tr.client.Read("OUT", ">") {
		if len(tr.seen) == 0 || m.Sequence > tr.seen[len(tr.seen)-1].Sequence {
			tr.seen = append(tr.seen, m)
		}
	}
}

// undisturbed has one host, which shares no state with the others, fill the sink anew.
func (tr *trial) undisturbed() []harness.Message {
	// A host that has yet to learn of a takeover would write to the new sink. One that is alone may hold the broker.
	if len(tr.hosts) > 1 {
		for _, h := range tr.hosts {
			h.Kill()
		}
	}
	tr.client.DeleteStream("OUT")
	calm := newTrial(tr.T, 0, 0, nil)
	calm.addHost("calm", "--nats", tr.url, "--prefix", "CALM", "--lease", "12s", "--checkpoint-interval", "30s", tr.file)
	calm.awaitCompletion()
	return tr.client.Read("OUT", ">")
}

// byPipeline sets markers and anchors apart, as they name no pipeline in their headers.
func byPipeline(msgs []harness.Message) map[string][]harness.Message {
	split := map[string][]harness.Message{}
	for _, m := range msgs {
		name := m.Header.Get("Wasmark-Pipeline")
		split[name] = append(split[name], m)
	}
	return split
}

func sharedBatches(msgs []harness.Message) int {
	writer, mixed := map[string]string{}, map[string]bool{}
	for _, m := range msgs {
		id, name := m.Header.Get("Nats-Batch-Id"), m.Header.Get("Wasmark-Pipeline")
		if id == "" || name == "" {
			continue
		}
		if writer[id] != "" && writer[id] != name {
			mixed[id] = true
		}
		writer[id] = name
	}
	return len(mixed)
}

func (tr *trial) compare(p pipeline, got, want []harness.Message) {
	for i := range max(len(got), len(want)) {
		if g, w := textAt(got, i), textAt(want, i); g != w {
			tr.Errorf("%s has %d messages, and undisturbed %d. They part at number %d:\n got %s\nwant %s", p.name, len(got), len(want), i+1, g, w)
			return
		}
	}
}

func textAt(msgs []harness.Message, i int) string {
	if i >= len(msgs) {
		return "nothing"
	}
	header := nats.Header{}
	for name, values := range msgs[i].Header {
		if !strings.HasPrefix(name, "Nats-") {
			header[name] = values
		}
	}
	return fmt.Sprintf("%s %q %s", msgs[i].Subject, header, msgs[i].Data)
}

// account looks for every record in the sink, which would show a fault that both runs share.
func (tr *trial) account(p pipeline, msgs []harness.Message, records uint64, summary harness.Entry) {
	type span struct{ Start, End string }
	type window struct {
		key string
		span
	}
	counts := map[string]uint64{"records": records}
	standing := map[window]uint64{}
	for _, m := range msgs {
		switch kind := strings.TrimPrefix(m.Subject, "out."+p.name+"."); {
		case kind == "late", kind == "rejected":
			counts[kind]++
		case strings.HasPrefix(kind, "result."):
			var r struct {
				span
				Key      string
				Replaces []span
				Value    struct{ N uint64 }
			}
			harness.Must(tr, "read a result", json.Unmarshal([]byte(m.Data), &r))
			for _, old := range r.Replaces {
				delete(standing, window{r.Key, old})
			}
			standing[window{r.Key, r.span}] = r.Value.N
			counts["results"]++
		}
	}
	for _, name := range []string{"records", "results", "late", "rejected"} {
		if summary.Text(name) != fmt.Sprint(counts[name]) {
			tr.Errorf("%s counts %s %s, and the streams hold %d", p.name, summary.Text(name), name, counts[name])
		}
	}
	found := counts["late"] + counts["rejected"]
	for _, n := range standing {
		found += n
	}
	if p.disjoint && found != records {
		tr.Errorf("the output of %s accounts for %d of %d records", p.name, found, records)
	}
}

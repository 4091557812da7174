package runner

import (
	"context"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

var keep = flag.String("keep", "", "write a new file of this name to testdata/stored; the ones that are there never change")

// storedBroker is a broker as a crashed host of some release left it: checkpoints
// behind the marker, and a journal between them.
type storedBroker struct {
	At         time.Duration
	Definition json.RawMessage
	Streams    map[string]storedStream
	Rest       []string // the results that the pipeline has yet to send
}

type storedStream struct {
	Config   jetstream.Config
	Created  int64
	Last     uint64
	Messages []storedMessage
}

type storedMessage struct {
	Seq     uint64
	Time    int64
	Subject string
	Text    string `json:",omitempty"`
	Bytes   []byte `json:",omitempty"`
}

// resume starts the pipeline from the stored broker, and returns the results that it sends.
func (s *storedBroker) resume(t *testing.T, sizes checkpoint.Sizes) (results []string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(s.At)
		ended, end := context.WithCancel(t.Context())
		sim := &simCluster{Server: jetstreamtest.NewServer(), ended: ended, random: rand.New(rand.NewPCG(1, 1)), plan: noFaults, sizes: sizes}
		for name, from := range s.Streams {
			st := jetstreamtest.Stream{Config: from.Config, Created: from.Created, History: make([]jetstream.Message, from.Last)}
			for _, m := range from.Messages {
				data := slices.Concat(m.Bytes, []byte(m.Text))
				st.Messages = append(st.Messages, jetstream.Message{Seq: m.Seq, Time: m.Time, Subject: m.Subject, Data: data})
			}
			sim.Create(jetstream.Config{Name: name})
			sim.Alter(name, func(empty *jetstreamtest.Stream) { *empty = st })
		}
		def := &stored.Definition{}
		must(t, store.Decode(&jetstream.Message{Data: s.Definition}, stored.DefinitionVersion, def))
		sim.mu.Lock()
		sim.defs = []*stored.Definition{def}
		sim.replace(nil, func() {})
		sim.mu.Unlock()
		time.Sleep(simEnd)
		end()
		sim.tasks.Wait()
		time.Sleep(time.Second)
		if len(sim.failures) > 0 {
			t.Fatal(sim.failures)
		}
		for _, m := range sinkMessages(sim, def.Name) {
			if strings.Contains(m.Subject, ".results.") {
				results = append(results, string(m.Data))
			}
		}
	})
	return results
}

func TestWhatAnyReleaseStoredStillRecovers(t *testing.T) {
	if *keep != "" {
		writeStoredSample(t)
	}
	files, err := filepath.Glob("testdata/stored/*.json")
	if err != nil || len(files) == 0 {
		t.Fatal("no stored states", err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		var s storedBroker
		must(t, json.Unmarshal(data, &s))
		for _, sizes := range []checkpoint.Sizes{{}, tinySizes} {
			if diff := cmp.Diff(s.Rest, s.resume(t, sizes)); diff != "" || len(s.Rest) == 0 {
				t.Errorf("%s, with the sizes %+v (-want +got):\n%s", file, sizes, diff)
			}
		}
	}
}

// writeStoredSample searches for a moment at which a recovery needs segments, the marker and its journal, and saves the broker
// as it is then.
func writeStoredSample(t *testing.T) {
	t.Helper()
	for seed := uint64(1); ; seed++ {
		scenario := newScenario(seed, spec.ExactlyOnce, true)
		s := storedBroker{At: 2600 * time.Millisecond, Streams: map[string]storedStream{}}
		scenario.useOneTraceablePipeline()
		scenario.sizes = tinySizes
		p, err := parseOnce("p", scenario.specs[0])
		must(t, err)
		scenario.specs[0] = string(p.YAML())
		useful := false
		scenario.run(t, noFaults, func(sim *simCluster) {
			time.Sleep(s.At)
			state, _, err := sim.states(sim.direct()).Read(sim.ended, "p")
			must(t, err)
			marker, err := sim.direct().Last(sim.ended, simSink, "_wasmark.OUT.marker.p")
			useful = err == nil && state.Dirty && state.Checkpoints[0].SegmentsFrom > 0 && strings.Contains(string(marker.Data), `"journal"`)
			s.Definition = store.Encode(stored.Definition{
				Version: stored.DefinitionVersion, Name: "p", Revision: 1, Generation: 1, Spec: scenario.specs[0],
			})
			for _, name := range sim.Names() {
				sim.Alter(name, func(st *jetstreamtest.Stream) {
					s.Streams[name] = storedStream{st.Config, st.Created, uint64(len(st.History)), storedMessages(name, st.Messages)}
				})
			}
		})
		s.Rest = s.resume(t, scenario.sizes)
		if useful && len(s.Rest) > 2 {
			data, err := json.MarshalIndent(s, "", " ")
			must(t, err)
			f, err := os.OpenFile(filepath.Join("testdata", "stored", *keep+".json"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			must(t, err)
			defer f.Close()
			_, err = f.Write(append(data, '\n'))
			must(t, err)
			return
		}
	}
}

func storedMessages(name string, msgs []jetstream.Message) (kept []storedMessage) {
	for _, m := range msgs {
		switch s := (storedMessage{Seq: m.Seq, Time: m.Time, Subject: m.Subject}); {
		case name == simObjects:
			s.Bytes = m.Data
			kept = append(kept, s)
		case name != simSink || strings.Contains(m.Subject, ".marker."):
			s.Text = string(m.Data)
			kept = append(kept, s)
		}
	}
	return kept
}

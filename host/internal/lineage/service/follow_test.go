package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// faultyTable is a stream with one message for each subject, which can be put back to an earlier state, and can fail a read.
type faultyTable struct {
	jetstream.Broker
	messages []jetstream.Message
	last     uint64
	clock    int64
	reads    int
	failAt   int // the number of the read that fails
}

func (f *faultyTable) write(key string, r record) {
	subject := store.Table{}.Subject(key)
	f.last, f.clock = f.last+1, f.clock+1
	f.messages = slices.DeleteFunc(slices.Clone(f.messages), func(m jetstream.Message) bool { return m.Subject == subject })
	f.messages = append(f.messages, jetstream.Message{Subject: subject, Seq: f.last, Time: f.clock, Data: store.Encode(r.toStored())})
}

func (f *faultyTable) Next(_ context.Context, _, _ string, from uint64) (jetstream.Message, error) {
	f.reads++
	if f.reads == f.failAt {
		return jetstream.Message{}, errors.New("no answer")
	}
	if i := slices.IndexFunc(f.messages, func(m jetstream.Message) bool { return m.Seq >= from }); i >= 0 {
		return f.messages[i], nil
	}
	return jetstream.Message{}, jetstream.ErrNoMessage
}

func (f *faultyTable) Find(ctx context.Context, name, filter string, from uint64) (jetstream.StreamPosition, error) {
	m, err := f.Next(ctx, name, filter, from)
	return m.Position(), err
}

func openOn(table jetstream.Broker) *recordStore {
	s := &recordStore{}
	s.open(context.Background(), store.Table{Broker: table}, store.Objects{})
	return s
}

func mustCatchUp(t *testing.T, s *recordStore) map[string]string {
	t.Helper()
	if _, err := s.catchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	owners := map[string]string{}
	for key, r := range s.records {
		owners[key] = r.System.Owner
	}
	return owners
}

func TestAStoreFollowsAStreamThatGoesBackAndGrowsAgain(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		table := &faultyTable{}
		running, backup := openOn(table), *table
		for step := range 100 {
			key := fmt.Sprint(stored.LineagePrefix, random.IntN(8))
			switch random.IntN(12) {
			case 0:
				backup = *table
			case 1:
				table.messages, table.last = backup.messages, backup.last
			case 2:
				table.write(key, record{})
			case 3:
				table.failAt = table.reads + 1 + random.IntN(6)
				_, _ = running.catchUp(t.Context()) // it is cut short
				table.failAt = 0
			case 4, 5:
				if got, want := mustCatchUp(t, running), mustCatchUp(t, openOn(table)); !maps.Equal(got, want) {
					t.Fatalf("seed %d, step %d: a running host has %v, and a new one %v", seed, step, got, want)
				}
			default:
				table.write(key, record{System: &spec.System{Owner: fmt.Sprint(step)}})
			}
		}
	}
}

// slowTable takes a second of the bubble's clock for each read.
type slowTable struct{ *faultyTable }

func (s slowTable) Next(ctx context.Context, name, filter string, from uint64) (jetstream.Message, error) {
	if err := retry.Sleep(ctx, time.Second); err != nil {
		return jetstream.Message{}, err
	}
	return s.faultyTable.Next(ctx, name, filter, from)
}

func TestAReadOutlastsTheRequestThatStartedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 20
		table := &faultyTable{}
		for i := range records {
			table.write(fmt.Sprint(stored.LineagePrefix, i), record{System: &spec.System{}})
		}
		s := openOn(slowTable{table})
		for range records {
			limited, cancel := context.WithTimeout(t.Context(), storeTimeout)
			_, err := s.catchUp(limited)
			cancel()
			if err == nil && len(s.records) == records {
				return
			}
		}
		t.Error("no request ever got all the records")
	})
}

func TestReplacingTheNewestRecordDoesNotCostAWholeRead(t *testing.T) {
	table := &faultyTable{}
	for i := range fewRecords - 1 {
		table.write(fmt.Sprint(stored.LineagePrefix, i), record{System: &spec.System{}})
	}
	s := openOn(table)
	for range 20 {
		table.write(stored.LineagePrefix+fmt.Sprint(fewRecords-2), record{System: &spec.System{}})
		first := len(s.records) == 0
		table.reads = 0
		mustCatchUp(t, s)
		if !first && table.reads > 4 {
			t.Fatalf("one change took %d reads", table.reads)
		}
	}
}

func TestDatasetsThatNoJobWritesAnyMoreAreForgotten(t *testing.T) {
	table := &faultyTable{}
	s := openOn(table)
	completed := time.Unix(1, 0).UTC()
	for day := range 100 {
		dataset := graph.Imported{Key: fmt.Sprint("d", day), Node: graph.Node{Name: fmt.Sprint("orders_", day)}}
		job := graph.Imported{Key: "j", Writes: []string{dataset.Key}}
		table.write(stored.LineagePrefix+"job", record{
			Import: &graph.Import{Nodes: []graph.Imported{job, dataset}}, Run: &graph.RunState{Completed: completed},
		})
		if _, err := s.catchUp(t.Context()); err != nil || len(s.produced) != 1 || !s.lastProduced(dataset.Name).Equal(completed) {
			t.Fatalf("on day %d the store has %v; %v", day, s.produced, err)
		}
	}
	table.write(stored.LineagePrefix+"job", record{})
	mustCatchUp(t, s)
	if len(s.produced) != 0 {
		t.Errorf("with the job forgotten, the store has %v", s.produced)
	}
}

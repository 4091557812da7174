package jetstreamtest_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/settings"
)

// broker is one implementation of [jetstream.Broker], with a stream S that takes s.> and allows atomic batches.
type broker struct {
	jetstream.Broker
	deleteStream func(name string)
}

// onBothBrokers runs a test against the simulation and against a real server, so that the two cannot drift apart.
func onBothBrokers(t *testing.T, test func(*testing.T, broker)) {
	t.Helper()
	t.Parallel()
	config := jetstream.Config{Name: "S", Subjects: []string{"s.>"}, Atomic: true, Ours: true}
	t.Run("simulated", func(t *testing.T) {
		server := jetstreamtest.NewServer(config)
		test(t, broker{server.Client(nil), server.Delete})
	})
	t.Run("real", func(t *testing.T) {
		embedded := settings.Settings{DataDir: t.TempDir(), NATSListen: "127.0.0.1:0", Sync: time.Minute}
		conn := sure(natsclient.Open(t.Context(), embedded, slog.New(slog.DiscardHandler)))
		t.Cleanup(conn.Close)
		must(t, conn.Create(t.Context(), config))
		test(t, broker{conn, func(name string) { must(t, conn.JS.DeleteStream(t.Context(), name)) }})
	})
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// publish stores one message on each subject. A message's data is its subject.
func (b broker) publish(t *testing.T, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		must(t, errorOf(b.Publish(t.Context(), "S", jetstream.Message{Subject: subject, Data: []byte(subject)})))
	}
}

// read returns the sequences of a consumer's next n messages.
func read(t *testing.T, c jetstream.Consumer, n int) (seqs []uint64) {
	t.Helper()
	for len(seqs) < n {
		for _, m := range sure(c.Read(t.Context())) {
			seqs = append(seqs, m.Seq)
		}
	}
	return seqs
}

func marker(after uint64) jetstream.Message {
	return jetstream.Message{Subject: "s.marker", Swap: true, After: after, Rollup: true}
}

func TestABatchIsStoredOnlyIfItsMarkerIs(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		result := jetstream.Message{Subject: "s.result"}
		for _, step := range []struct {
			after, seq, held uint64
			err              error
		}{{0, 3, 3, nil}, {0, 0, 3, jetstream.ErrConflict}, {3, 6, 5, nil}, {3, 0, 5, jetstream.ErrConflict}} {
			seq, err := b.PublishAtomic(t.Context(), "S", []jetstream.Message{result, result, marker(step.after)})
			if info := sure(b.Info(t.Context(), "S")); seq != step.seq || !errors.Is(err, step.err) || info.Msgs != step.held {
				t.Fatalf("%+v: got %d, %v, with %d held", step, seq, err, info.Msgs)
			}
		}
	})
}

func TestAWriteThatNoStreamTakesFails(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		msgs := []jetstream.Message{{Subject: "gone.result"}, {Subject: "gone.marker"}}
		if _, err := b.Publish(t.Context(), "GONE", msgs...); err == nil {
			t.Error("single messages count as stored")
		}
		if _, err := b.PublishAtomic(t.Context(), "GONE", msgs); err == nil {
			t.Error("a batch counts as stored")
		}
	})
}

func TestARemovedMarkerCountsAsNone(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx := t.Context()
		seq := sure(b.Publish(ctx, "S", marker(0)))
		must(t, b.Purge(ctx, "S", "s.marker", seq+1))
		if _, err := b.Last(ctx, "S", "s.marker"); !errors.Is(err, jetstream.ErrNoMessage) {
			t.Errorf("reading it gives %v", err)
		}
		if _, err := b.Publish(ctx, "S", marker(seq)); !errors.Is(err, jetstream.ErrConflict) {
			t.Errorf("replacing it gives %v", err)
		}
		must(t, errorOf(b.Publish(ctx, "S", marker(0))))
	})
}

func TestARepeatedIDIsStoredOnce(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		one, two := jetstream.Message{Subject: "s.a", ID: "1"}, jetstream.Message{Subject: "s.a", ID: "2"}
		ctx := t.Context()
		got := []uint64{sure(b.Publish(ctx, "S", one)), sure(b.Publish(ctx, "S", two, one)), sure(b.Publish(ctx, "S", one))}
		if held := sure(b.Info(t.Context(), "S")).Msgs; !slices.Equal(got, []uint64{1, 2, 1}) || held != 2 {
			t.Errorf("the writes gave the sequences %v, and left %d messages", got, held)
		}
	})
}

func TestLookupsSkipRemovedMessagesAndOtherSubjects(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx := t.Context()
		b.publish(t, "s.a", "s.b", "s.a", "s.a", "s.c")
		must(t, b.Purge(ctx, "S", "s.a", 4))
		next := sure(b.Next(ctx, "S", "s.a", 1))
		if next.Seq != 4 || string(next.Data) != "s.a" || sure(b.Find(ctx, "S", ">", 3)) != next.Position() {
			t.Errorf("Next found %+v, and Find has to agree", next)
		}
		if exact, wild := sure(b.Last(ctx, "S", "s.b")), sure(b.Last(ctx, "S", "s.*")); exact.Seq != 2 || wild.Seq != 5 {
			t.Errorf("Last found %d and %d", exact.Seq, wild.Seq)
		}
		if since := sure(b.Since(ctx, "S", time.Unix(0, next.Time))); since.Time != next.Time || since.Seq > next.Seq {
			t.Errorf("Since found %+v for %+v", since, next.Position())
		}
		for call, err := range map[string]error{
			"Last":  errorOf(b.Last(ctx, "S", "s.none")),
			"Next":  errorOf(b.Next(ctx, "S", "s.b", 3)),
			"Find":  errorOf(b.Find(ctx, "S", ">", 6)),
			"Since": errorOf(b.Since(ctx, "S", time.Now().Add(time.Hour))),
		} {
			if !errors.Is(err, jetstream.ErrNoMessage) {
				t.Errorf("%s with nothing to find gives %v", call, err)
			}
		}
	})
}

func TestInfoShowsWhatHasBeenRemoved(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx := t.Context()
		b.publish(t, "s.a", "s.b", "s.a", "s.b")
		must(t, b.Purge(ctx, "S", "s.a", 5))
		info := sure(b.Info(ctx, "S"))
		if info.First != 2 || info.Msgs != 2 || !info.HasGaps() || !info.Sparse || !info.Ours || info.Retention != "limits" ||
			info.Oldest != sure(b.Find(ctx, "S", ">", 2)).Time || info.End() != sure(b.Find(ctx, "S", ">", 4)) {
			t.Errorf("with gaps: %+v", info)
		}
		must(t, b.Purge(ctx, "S", "s.>", 5))
		if emptied := sure(b.Info(ctx, "S")); emptied.First != 5 || emptied.Last != 4 || emptied.Msgs != 0 || !emptied.Is(info.Created) {
			t.Errorf("emptied: %+v", emptied)
		}
	})
}

func TestAConsumerDeliversWhatMatchesAndThenFollowsTheStream(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		b.publish(t, "s.a", "s.a", "s.b", "s.c.gone", "s.c.kept")
		must(t, b.Purge(t.Context(), "S", "s.c.gone", 6))
		c := sure(b.Consume(t.Context(), "S", []string{"s.a", "s.c.*"}, 2))
		defer c.Close()
		got := read(t, c, 2)
		must(t, b.Send(t.Context(), []jetstream.Message{{Subject: "s.b"}, {Subject: "s.a"}}))
		got = append(got, read(t, c, 1)...)
		if !slices.Equal(got, []uint64{2, 5, 7}) {
			t.Errorf("it delivered %v", got)
		}
	})
}

func TestADeletedStreamEndsItsConsumersAndIsReportedMissing(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx := t.Context()
		b.publish(t, "s.a")
		c := sure(b.Consume(ctx, "S", nil, 1))
		defer c.Close()
		read(t, c, 1)
		b.deleteStream("S")
		if _, err := c.Read(ctx); err == nil {
			t.Error("the consumer outlived its stream")
		}
		for call, err := range map[string]error{
			"Info":    errorOf(b.Info(ctx, "S")),
			"Last":    errorOf(b.Last(ctx, "S", "s.a")),
			"Consume": errorOf(b.Consume(ctx, "S", nil, 1)),
			"Purge":   b.Purge(ctx, "S", "s.a", 2),
		} {
			if !errors.Is(err, jetstream.ErrNoStream) {
				t.Errorf("%s gives %v", call, err)
			}
		}
	})
}

func TestUpdateAddsSubjectsAndAtomicBatches(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx := t.Context()
		must(t, b.Create(ctx, jetstream.Config{Name: "T", Description: "kept", Subjects: []string{"t.a"}}))
		must(t, b.Update(ctx, jetstream.Config{Name: "T", Subjects: []string{"t.a", "t.b"}, Atomic: true}))
		info := sure(b.Info(ctx, "T"))
		if !slices.Equal(info.Subjects, []string{"t.a", "t.b"}) || !info.Atomic || info.Description != "kept" {
			t.Errorf("%+v", info.Config)
		}
	})
}

func (b broker) privateStream(t *testing.T) string {
	t.Helper()
	must(t, b.Create(t.Context(), jetstream.Config{Name: "P", Subjects: []string{jetstream.Private("P", ">")}, PerSubject: 1}))
	return "P"
}

type document struct {
	Version int `json:"version"`
	N       int `json:"n"`
}

func TestATableKeepsOneDocumentAndRefusesAStaleWrite(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx, table := t.Context(), store.Table{Broker: b, Stream: b.privateStream(t)}
		first := sure(table.Swap(ctx, "key", 0, document{1, 1}))
		second := sure(table.Swap(ctx, "key", first, document{1, 2}))
		if _, err := table.Swap(ctx, "key", first, document{1, 3}); !errors.Is(err, jetstream.ErrConflict) {
			t.Errorf("a stale write gives %v", err)
		}
		var got document
		if seq := sure(table.Get(ctx, "key", 1, &got)); seq != second || got.N != 2 || sure(b.Info(ctx, table.Stream)).Msgs != 1 {
			t.Errorf("read %v at %d, want the second document alone", got, seq)
		}
	})
}

func TestATableIsScannedAndEmptiedByFilter(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx, table := t.Context(), store.Table{Broker: b, Stream: b.privateStream(t)}
		for n, key := range []string{"a.1", "b.1", "a.2", "a.1"} {
			must(t, table.Put(ctx, key, document{Version: 1, N: n}))
		}
		if found := sure(store.Scan[document](ctx, table, "a.*", 1)); len(found) != 2 || found[0].N != 2 || found[1].N != 3 {
			t.Errorf("the scan found %s", store.Encode(found))
		}
		must(t, table.Remove(ctx, "a.*"))
		if left := sure(store.Scan[document](ctx, table, ">", 1)); len(left) != 1 || left[0].N != 1 {
			t.Errorf("the removal left %s", store.Encode(left))
		}
	})
}

func TestObjectsAreListedAndRemovedByAge(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		ctx, objects := t.Context(), store.Objects{Broker: b, Stream: b.privateStream(t)}
		big := []byte(strings.Repeat("0123456789", 120_000))
		older := sure(objects.Put(ctx, "p.1", big))
		other := sure(objects.Put(ctx, "q.1", big[:5]))
		newer := sure(objects.Put(ctx, "p.2", big))
		if listed := sure(objects.List(ctx, "p")); !slices.Equal(listed, []store.Object{older, newer}) {
			t.Errorf("listed %v", listed)
		}
		must(t, errors.Join(objects.Remove(ctx, "p", older.First), objects.Remove(ctx, "p", newer.First)))
		if _, err := objects.Get(ctx, older); !errors.Is(err, jetstream.ErrNoMessage) {
			t.Errorf("the older one: %v", err)
		}
		if string(sure(objects.Get(ctx, newer))) != string(big) || string(sure(objects.Get(ctx, other))) != "01234" {
			t.Error("an object that is kept has changed")
		}
	})
}

func TestAskingForABatchsSizeStoresNothing(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b broker) {
		takes := func(messages int) bool { return sure(b.TakesBatch(t.Context(), "S", "s.marker", messages)) }
		if !takes(jetstreamtest.MaxBatch) || takes(10_001) {
			t.Error("a small batch is not taken, or a huge one is")
		}
		if seq := sure(b.PublishAtomic(t.Context(), "S", []jetstream.Message{{Subject: "s.result"}, marker(0)})); seq != 2 {
			t.Errorf("the first batch ends at sequence %d", seq)
		}
	})
}

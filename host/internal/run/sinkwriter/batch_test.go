package sinkwriter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// faultySink is a stream that takes a few milliseconds for a batch, and fails as it is told to.
type faultySink struct {
	jetstream.Broker

	mu      sync.Mutex
	fault   func(batch []jetstream.Message) error
	markers map[string]jetstream.Message
	last    uint64
	batches int
}

func (s *faultySink) Info(context.Context, string) (jetstream.Info, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	config := jetstream.Config{Name: "OUT", Subjects: []string{">"}, Atomic: true, Replicas: 1}
	return jetstream.Info{Config: config, Retention: "limits", CanAtomic: true, InSync: 1, Msgs: 1, First: s.last + 1, Last: s.last, Now: time.Now().UnixNano()}, nil
}

func (s *faultySink) Last(_ context.Context, _, subject string) (jetstream.Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m, ok := s.markers[subject]; ok {
		return m, nil
	}
	return jetstream.Message{}, jetstream.ErrNoMessage
}

func (s *faultySink) Publish(ctx context.Context, name string, msgs ...jetstream.Message) (uint64, error) {
	return s.PublishAtomic(ctx, name, msgs)
}

func (s *faultySink) PublishAtomic(_ context.Context, _ string, msgs []jetstream.Message) (uint64, error) {
	time.Sleep(5 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		if err := s.fault(msgs); err != nil {
			return 0, err
		}
	}
	for _, m := range msgs {
		s.last++
		m.Seq = s.last
		s.markers[m.Subject] = m
	}
	s.batches++
	return s.last, nil
}

func (s *faultySink) fail(fault func([]jetstream.Message) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

func claimedWriters(t *testing.T, n int) (*faultySink, []*Writer) {
	t.Helper()
	b := &faultySink{markers: map[string]jetstream.Message{}}
	sinks, writers := &Sinks{Broker: b}, make([]*Writer, n)
	for i := range writers {
		writers[i] = &Writer{
			Sink: sinks.Get("OUT"), Requirements: Requirements{Sink: spec.Sink{Stream: "OUT", Guarantee: spec.ExactlyOnce}}, Pipeline: fmt.Sprint("p", i), Generation: 1,
			Retrier: &retry.Retrier{}, Confirm: func(context.Context) error { return nil }, Stored: func([]Entry) {},
		}
		if _, err := writers[i].Claim(t.Context(), false, func(*stored.CommitProgress) (stored.CommitProgress, error) { return stored.CommitProgress{}, nil }); err != nil {
			t.Fatal(err)
		}
	}
	return b, writers
}

// commitAll has each writer commit some outputs at once, and returns how many batches that took.
func commitAll(t *testing.T, b *faultySink, writers []*Writer, outputs uint64) (batches int, err error) {
	t.Helper()
	before, failures := b.batches, make([]error, len(writers))
	var commits sync.WaitGroup
	for i, w := range writers {
		var entries []Entry
		for n := range outputs {
			entries = append(entries, Entry{Message: jetstream.Message{Subject: "out"}, Digest: stored.OutputDigest{Outputs: w.progress.Outputs + n + 1}, Path: &stored.ReplayPath{}})
		}
		commits.Go(func() { failures[i] = w.Commit(t.Context(), entries) })
	}
	commits.Wait()
	return b.batches - before, errors.Join(failures...)
}

func TestWritersShareBatchesAgainOnceAFullSinkHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, writers := claimedWriters(t, 50)
		b.fail(func([]jetstream.Message) error { return jetstream.ErrRefused })
		time.AfterFunc(3*time.Second, func() { b.fail(nil) })
		if _, err := commitAll(t, b, writers, 3); err != nil {
			t.Fatal(err)
		}
		if batches, err := commitAll(t, b, writers, 3); err != nil || batches > 4 {
			t.Errorf("50 commits took %d batches: %v", batches, err)
		}
	})
}

func TestWritersLearnTheServersBatchLimitAndStillShareBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, writers := claimedWriters(t, 50)
		b.fail(func(batch []jetstream.Message) error {
			if len(batch) > 40 {
				return errors.Join(jetstream.ErrRefused, jetstream.ErrBatchTooLarge)
			}
			return nil
		})
		var batches int
		for range 4 {
			var err error
			if batches, err = commitAll(t, b, writers, 3); err != nil {
				t.Fatal(err)
			}
		}
		if batches > 12 {
			t.Errorf("50 commits took %d batches", batches)
		}
	})
}

func TestAPanicInASharedBatchHaltsItsWritersAndNotTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, writers := claimedWriters(t, 2)
		b.fail(func([]jetstream.Message) error { panic("a bug") })
		if _, err := commitAll(t, b, writers, 1); fatal.As(err) == nil || !strings.Contains(err.Error(), "internal error: a bug") {
			t.Errorf("the commits ended with %v", err)
		}
	})
}

package sinkwriter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// busyHost runs many pipelines on one sink, which takes a few milliseconds for a batch of any size.
type busyHost struct {
	ctx     context.Context
	writers []*Writer
	batches atomic.Int64
}

// newBusyHost returns a host whose writers have claimed their markers. From then on, fault can fail a batch.
func newBusyHost(p *pipeline, writers int, fault func(batch []jetstream.Message) error) *busyHost {
	first := p.start()
	h := &busyHost{ctx: first.ctx}
	for i := range writers {
		w := *first.Writer
		w.Pipeline, w.Stored = fmt.Sprint("p", i), func([]Entry) {}
		_, err := w.Claim(h.ctx, false, keepProgress)
		p.wantError(err, nil)
		h.writers = append(h.writers, &w)
	}
	first.onWrite = func(batch []jetstream.Message, _ func() (uint64, error)) (uint64, error) {
		time.Sleep(5 * time.Millisecond)
		if err := fault(batch); err != nil {
			return 0, err
		}
		h.batches.Add(1)
		return p.Append("OUT", batch...)
	}
	return h
}

// commitAll has every writer commit three outputs at once, and returns how many batches that took.
func (h *busyHost) commitAll() (batches int64, err error) {
	h.batches.Store(0)
	failures := make([]error, len(h.writers))
	var commits sync.WaitGroup
	for i, w := range h.writers {
		commits.Go(func() { failures[i] = w.Commit(h.ctx, entriesTo(w, w.progress.Outputs+3)) })
	}
	commits.Wait()
	return h.batches.Load(), errors.Join(failures...)
}

func TestWritersShareBatchesAgainOnceAFullSinkHasRoom(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		fullUntil := time.Now().Add(3 * time.Second)
		h := newBusyHost(p, 50, func([]jetstream.Message) error {
			if time.Now().Before(fullUntil) {
				return jetstream.ErrRefused
			}
			return nil
		})
		_, err := h.commitAll()
		p.wantError(err, nil)
		if batches, err := h.commitAll(); err != nil || batches > 4 {
			p.t.Errorf("50 commits took %d batches: %v", batches, err)
		}
	})
}

func TestWritersLearnTheServersBatchLimitAndStillShareBatches(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		h := newBusyHost(p, 50, func(batch []jetstream.Message) error {
			if len(batch) > 40 {
				return errors.Join(jetstream.ErrRefused, jetstream.ErrBatchTooLarge)
			}
			return nil
		})
		for range 3 {
			_, err := h.commitAll()
			p.wantError(err, nil)
		}
		if batches, err := h.commitAll(); err != nil || batches > 12 {
			p.t.Errorf("50 commits took %d batches: %v", batches, err)
		}
	})
}

func TestAPanicInASharedBatchStopsItsWritersAndNotTheProcess(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		h := newBusyHost(p, 2, func([]jetstream.Message) error { panic("a bug") })
		if _, err := h.commitAll(); fatal.As(err) == nil || !strings.Contains(err.Error(), "internal error: a bug") {
			p.t.Errorf("the commits ended with %v", err)
		}
	})
}

// sizedBroker takes batches of up to so many messages, and a time for each message.
type sizedBroker struct {
	jetstream.Broker
	most, asked int
	unanswered  int // so many of the first questions
	perMessage  time.Duration
}

func (b *sizedBroker) PublishAtomic(_ context.Context, _ string, msgs []jetstream.Message) (uint64, error) {
	time.Sleep(time.Duration(len(msgs)) * b.perMessage)
	if len(msgs) > b.most {
		return 0, errors.Join(jetstream.ErrRefused, jetstream.ErrBatchTooLarge)
	}
	return uint64(len(msgs)), nil
}

func (b *sizedBroker) TakesBatch(_ context.Context, _, _ string, messages int) (bool, error) {
	b.asked++
	if b.asked <= b.unanswered {
		return false, context.DeadlineExceeded
	}
	return messages <= b.most, nil
}

func TestFullBatchesGrowWhileTheServerTakesThemQuickly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			most, unanswered int
			perMessage       time.Duration
			want, asked      int
		}{
			{1000, 0, time.Microsecond, 1000, 1},
			{5000, 0, time.Microsecond, 4000, 3},
			{5000, 2, time.Microsecond, 4000, 5},
			{100_000, 0, time.Microsecond, mostBatchMessages, 3},
			{100_000, 0, 30 * time.Microsecond, 2000, 1},
		} {
			b := &sizedBroker{most: c.most, unanswered: c.unanswered, perMessage: c.perMessage}
			s := (&Sinks{Broker: b}).Get("OUT")
			fill := func() int {
				for range 10 {
					if _, err := s.publishBatch(t.Context(), make([]jetstream.Message, s.LargestBatch())); err != nil {
						t.Fatalf("%+v: %v", c, err)
					}
				}
				return s.LargestBatch()
			}
			if got := fill(); got != c.want || b.asked != c.asked {
				t.Errorf("%+v: batches of %d, after %d questions", c, got, b.asked)
			}
			b.perMessage = time.Millisecond
			if got := fill(); got != BatchMessages {
				t.Errorf("%+v: batches of %d once the server is slow", c, got)
			}
		}
	})
}

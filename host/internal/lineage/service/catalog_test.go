package service

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

func TestARateEvensOutBursts(t *testing.T) {
	var counts counterHistory
	for second := range 100 {
		counts = counts.with(time.Unix(int64(second), 0), uint64(second/5*10))
		if second >= 30 && *counts.rate() != 2 {
			t.Fatalf("at %d s the rate is %v", second, *counts.rate())
		}
	}
	if len(counts) != 31 || counts.with(time.Unix(100, 0), 0).rate() != nil || counts.with(time.Unix(200, 0), 500).rate() != nil {
		t.Errorf("a trail of %d values outlives its window, a reset or a long gap", len(counts))
	}
}

func TestOnlyAQuickReadingIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var takes atomic.Int64
		r := poller[int]{ctx: t.Context(), poll: func(_ context.Context, before *int) *int {
			time.Sleep(time.Duration(takes.Load()))
			return new(*before + 1)
		}}
		for i, step := range []struct {
			after, takes time.Duration
			want         int
		}{
			{0, 0, 1}, {freshFor, 0, 1}, {time.Millisecond, time.Second, 2},
			{9 * time.Second, time.Second, 2}, {2 * time.Second, time.Second, 2}, {2 * time.Second, time.Second, 3},
			{expiresAfter, time.Second, 4},
		} {
			time.Sleep(step.after) // of the bubble's clock
			takes.Store(int64(step.takes))
			if *r.get(t.Context()) != step.want {
				t.Fatalf("step %d did not give reading %d", i, step.want)
			}
		}
	})
}

func TestAReadingThatPanicsKeepsItsLastValue(t *testing.T) {
	var logged strings.Builder
	r := poller[int]{ctx: t.Context(), log: slog.New(slog.NewTextHandler(&logged, nil)), value: new(7)}
	r.poll = func(context.Context, *int) *int { panic("a bug") }
	if got := *r.get(t.Context()); got != 7 || !strings.Contains(logged.String(), "a bug") {
		t.Errorf("got %d, and the log has %q", got, &logged)
	}
}

// emptyBroker is a broker that has no record, and stores nothing.
type emptyBroker struct{ jetstream.Broker }

func (emptyBroker) Next(context.Context, string, string, uint64) (jetstream.Message, error) {
	return jetstream.Message{}, jetstream.ErrNoMessage
}

func TestLimitsOnWhatIsStored(t *testing.T) {
	c := &Catalog{}
	c.store.open(t.Context(), store.Table{Broker: emptyBroker{}}, store.Objects{})
	for i := range limit.LineageRecords - 1 {
		c.store.records[fmt.Sprint(i)] = nil
	}
	if err := c.store.checkRecordLimit(t.Context()); err != nil {
		t.Error(err)
	}
	c.store.records["last"] = nil
	if err := c.store.checkRecordLimit(t.Context()); err == nil || !strings.Contains(err.Error(), "lineage forget") {
		t.Errorf("at the limit, got %v", err)
	}
	project := &graph.Import{}
	project.Name = strings.Repeat("x", limit.LineageImportBytes+1-len(store.Encode(importToStored(project))))
	if err := c.Import(t.Context(), project); err == nil || !strings.Contains(err.Error(), "the limit is 32MiB") {
		t.Errorf("one byte past the limit, got %v", err)
	}
}

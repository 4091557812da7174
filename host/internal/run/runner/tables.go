package runner

import (
	"context"
	"math"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/run/tables"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// This file gives each step the rows that its records see.
//
// A record sees a bucket as it stood at the record's arrival, which follows from the bucket's history. But a change can still be on
// its way into the bucket when a later record is read. So an input position says how much of each history its records have seen,
// and a recovery sees no more. If a change turns up that earlier records should have seen, their position goes into the journal.

// bucketReader belongs to whichever of the driver's goroutines is in read.
type bucketReader struct {
	position stored.InputPosition // after the last step
	recordAt int64                // no record has arrived after this
}

// openTables opens the tables of e's active program.
func (r *Runner) openTables(ctx context.Context, e *execution) (err error) {
	e.state.tables, err = r.host.Tables.Open(ctx, &r.retrier, r.def, e.active.spec)
	e.tableUses = table.UsesOf(e.active.plugin)
	e.buckets = bucketReader{e.state.position, e.state.position.Clock}
	return err
}

// chooseTables sets the tables of a step that has just been read. One of a recovery has its views from the replay path.
func (e *execution) chooseTables(j *job, replayed bool) error {
	open, next, previous := e.state.tables, &j.Data, e.buckets.position
	hasRecords := j.Batch().Len() > 0
	switch {
	case replayed:
		if err := open.CheckHas(next.Position.Buckets); err != nil {
			return err
		}
	// A step that only moves the clock reads the buckets too, because the hosts remove old rows by the checkpoints' clocks.
	case hasRecords || next.Position.Clock > previous.Clock:
		views, err := open.CatchUp(e.reader.ctx)
		if err != nil {
			return err
		}
		if open.ChangesThePast(e.buckets.recordAt, previous.Buckets, views) {
			next.journalFirst = &previous
		}
		next.Position.Buckets = views
	default:
		next.Position.Buckets = previous.Buckets
	}
	e.buckets.position = next.Position
	if hasRecords {
		next.tables, e.buckets.recordAt = open.Tables(next.Position.Buckets, previous.Clock), next.Position.Clock
	}
	return nil
}

// redriveTables returns the tables that redriven records see: those of the time at which the redrive was asked for.
func (e *execution) redriveTables() (table.Set, error) {
	s := e.state
	if len(s.base.Pending) == 0 {
		return nil, nil
	}
	views, err := s.tables.CatchUp(e.reader.ctx)
	return s.tables.Tables(views, max(s.base.PendingAt, s.base.Position.Clock)), err
}

// extractWith has the plugin extract a batch, traced under the span that *parent holds.
func (e *execution) extractWith(set table.Set, batch *engine.Batch, parent *context.Context) error {
	return batch.Extract(table.Attach(e.observer.observePlugin(e.active.plugin, parent), set, e.tableUses))
}

// nextHistoryTick returns when the clock has to move although nothing is due, so that old rows of buckets can be removed.
func (e *execution) nextHistoryTick() int64 {
	if !e.state.tables.HasBuckets() {
		return math.MaxInt64
	}
	return e.state.position.Clock + int64(tables.HistoryInterval(e.checkpointer.interval))
}

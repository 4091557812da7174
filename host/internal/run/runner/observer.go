package runner

import (
	"context"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const (
	explainedPartitions = 50
	maxSamples          = 10
	maxSampleBytes      = 1 << 10
	// An engine that does not answer within queryTimeout is probably waiting for its sink.
	queryTimeout = 500 * time.Millisecond
)

// observer keeps what others can see of a run: its status, its metrics and its
// traces. It outlives the run's executions, and is safe for concurrent use.
type observer struct {
	instruments *Instruments
	name        string
	log         *slog.Logger
	retrier     *retry.Retrier
	tracer      tracer
	// queries are called between steps by the goroutine that drives the engine. They must change nothing.
	queries chan func(*workingState)

	pluginCalls, commits, checkpoints effortCounter
	traps                             atomic.Uint64
	queued                            atomic.Int64 // results that the sink has yet to store

	mu           sync.Mutex
	status       Status
	executing    bool           // an execution is serving queries
	runID        uint64         // see [Metrics.Run]
	countsAtLive *engine.Counts // the counts when the first recovery ended
	watermark    int64
	largest      *engine.LargestAccumulator
	keys         int
	freshness    time.Duration
	streams      []string // of each source
	lastRecordAt time.Time
}

func newObserver(host *Host, def *stored.Definition, log *slog.Logger, retrier *retry.Retrier) *observer {
	o := &observer{
		instruments: &host.Instruments, name: def.Name, log: log, retrier: retrier,
		tracer:    tracer{instruments: &host.Instruments, pipeline: def.Name, shard: def.Shard},
		queries:   make(chan func(*workingState)),
		status:    Status{Name: def.Name, Shard: def.Shard, Host: host.ID, Generation: def.Generation},
		watermark: math.MinInt64,
	}
	o.setPhase(Starting)
	return o
}

func (o *observer) currentStatus() Status {
	o.mu.Lock()
	status := o.status
	status.Positions = slices.Clone(status.Positions)
	status.Late, status.Rejected = slices.Clone(status.Late), slices.Clone(status.Rejected)
	status.Queued = uint64(max(o.queued.Load(), 0))
	o.mu.Unlock()
	if reason := o.waitReason(status.Phase); reason != "" {
		status.Phase, status.Cause = Waiting, reason
	}
	return status
}

// waitReason returns what a run in a phase is waiting for, or "" if it is not waiting.
func (o *observer) waitReason(phase Phase) string {
	if phase != Starting && phase != Recovering && phase != Running {
		return ""
	}
	return o.withName(o.retrier.Reason())
}

// logWait logs that a step has begun to be retried or, if cause is nil, that it has succeeded.
func (o *observer) logWait(step string, cause error) {
	if cause != nil {
		o.log.Warn("pipeline waiting", "step", step, "cause", o.withName(cause.Error()))
	} else {
		o.log.Info("pipeline resumed", "step", step)
	}
}

var commandWithName = regexp.MustCompile("(`wasmark [a-z]+ )NAME\\b")

// withName fills the pipeline's name into the commands that a text suggests.
func (o *observer) withName(text string) string {
	return commandWithName.ReplaceAllString(text, "${1}"+o.name)
}

// query has the goroutine that drives the engine call do, and reports whether it did.
func (o *observer) query(ctx context.Context, do func(*workingState)) bool {
	o.mu.Lock()
	executing := o.executing
	o.mu.Unlock()
	if !executing {
		return false
	}
	done := make(chan struct{})
	select {
	case o.queries <- func(s *workingState) { defer close(done); do(s) }:
		<-done
		return true
	case <-time.After(queryTimeout):
	case <-ctx.Done():
	}
	return false
}

// refreshExplanation asks the engine, if one is running, to explain its event time.
func (o *observer) refreshExplanation(ctx context.Context) {
	o.query(ctx, func(state *workingState) {
		explanation := state.engine.Explain(explainedPartitions)
		o.update(func(s *Status) { s.Time = &explanation })
	})
}

// update changes the status with the lock held.
func (o *observer) update(change func(*Status)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.status)
}

func (o *observer) setPhase(phase Phase) {
	o.update(func(s *Status) { s.Phase, s.Since = phase, time.Now().UTC() })
}

// restored records that a checkpoint has been restored to run under a revision and read from streams.
func (o *observer) restored(s *workingState, revision uint64, streams []string, freshness time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.streams, o.freshness = streams, freshness
	o.status.Revision = revision
	o.status.Counts.Results = s.engine.Counts().Results - s.oversized
	if len(s.base.Pending) == 0 {
		o.status.Redrive.Through = s.base.Redriven
	}
}

// started records that an execution has started, and has to recover up to a position.
func (o *observer) started(s *workingState, recoverTo stored.InputPosition) {
	o.setPhase(Recovering)
	handled := s.position.Handled()
	o.log.Info("pipeline started", "generation", o.currentStatus().Generation, "open_windows", s.engine.OpenWindows(),
		"to_recover", max(recoverTo.Handled(), handled)-handled)
}

// recovered records that all further input is new.
func (o *observer) recovered(s *workingState) {
	o.publish(s)
	o.mu.Lock()
	if o.countsAtLive == nil {
		o.countsAtLive = new(o.status.Counts)
	}
	o.mu.Unlock()
	o.setPhase(Running)
}

// completed records that the pipeline has reached the end of its input.
func (o *observer) completed(s *workingState) {
	o.publishFinal(s)
	o.setPhase(Complete)
	c := s.engine.Counts()
	o.log.Info("pipeline complete", "records", c.Records, "results", c.Results-s.oversized, "late", c.Late, "rejected", c.Rejected)
}

// stopped records that a fatal error has ended the run.
func (o *observer) stopped(failure *fatal.Error) {
	remedy := o.withName(failure.Remedy)
	o.update(func(s *Status) {
		s.Phase, s.Since = Stopped, time.Now().UTC()
		s.Cause, s.Remedy = failure.Cause, remedy
	})
	o.log.Error("pipeline stopped", "cause", failure.Cause, "way_on", remedy)
}

// swapFailed records why a change could not be made, and which revision goes on running.
func (o *observer) swapFailed(cause error, running uint64) {
	o.log.Error("swap failed", "cause", cause, "running_revision", running)
	o.update(func(s *Status) { s.SwapError, s.Revision = cause.Error(), running })
}

// publish copies the counts of a running engine to the status.
func (o *observer) publish(s *workingState) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.copyCounts(s)
	o.executing = true
	o.status.StateInMemory = s.engine.MemoryBytes()
	o.status.StateOnDisk = o.status.StateBytes - o.status.StateInMemory
}

// publishFinal is publish for an engine that will answer no more requests. It keeps a last explanation.
func (o *observer) publishFinal(s *workingState) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.copyCounts(s)
	o.executing, o.status.StateInMemory, o.status.StateOnDisk = false, 0, 0
	o.status.Time = new(s.engine.Explain(explainedPartitions))
}

func (o *observer) copyCounts(s *workingState) {
	status, counts := &o.status, s.engine.Counts()
	if counts.Records != status.Counts.Records {
		o.lastRecordAt = time.Now()
	}
	counts.Results = status.Counts.Results // the engine also counts results that are only queued; see countSent
	counts.RejectedWindows += s.oversized
	status.Counts, status.OpenWindows, status.StateBytes = counts, s.engine.OpenWindows(), s.engine.StateBytes()
	status.Positions = status.Positions[:0]
	for _, cursor := range s.position.Cursors {
		status.Positions = append(status.Positions, cursor.Seq)
	}
	status.Tables = s.tables.Sizes()
	o.watermark, o.largest, o.keys = s.engine.Watermark(), s.engine.Largest(), s.engine.Keys()
}

// resultQueued counts a result that has been handed to the committer.
func (o *observer) resultQueued() { o.queued.Add(1) }

// queueDropped records that an execution has ended, and with it the queue of results.
func (o *observer) queueDropped() { o.queued.Store(0) }

// countSent counts results that are in the sink.
func (o *observer) countSent(results int) {
	o.update(func(s *Status) { s.Counts.Results += uint64(results) })
}

// entriesStored is called by the sink writer with the entries that the sink has taken.
func (o *observer) entriesStored(entries []sinkwriter.Entry) {
	results := 0
	for i := range entries {
		results += entries[i].Results
	}
	o.countSent(results)
	o.queued.Add(-int64(results))
}

// redriven adds the outcome of processing again the records that were rejected up to a time.
func (o *observer) redriven(through int64, outcome engine.Counts) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := &o.status.Redrive
	r.Through = through
	r.Records += outcome.Records
	r.Aggregated += outcome.Aggregated
	r.Skipped += outcome.Skipped
	r.Late += outcome.Late
	r.Rejected += outcome.Rejected
}

// sample keeps an output as an example for the status if it is late or rejected.
func (o *observer) sample(ctx context.Context, out *engine.Output, sourceNames [][]byte) {
	list, sample := &o.status.Rejected, Sample{Reason: out.Reason}
	switch out.Kind {
	case engine.LateRecord:
		list = &o.status.Late
		fallthrough
	case engine.RejectedRecord:
		payload := out.Record.Payload
		sample.Source, sample.Position = string(sourceNames[out.Record.Input]), out.Record.Position
		sample.Subject, sample.Payload = string(out.Record.Subject), string(payload[:min(len(payload), maxSampleBytes)])
	case engine.RejectedWindow:
		sample.Key, sample.Start, sample.End = out.Window.Key, time.Unix(0, out.Window.Start).UTC(), time.Unix(0, out.Window.End).UTC()
	default:
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(*list) == 0 && out.Kind != engine.LateRecord {
		o.log.WarnContext(ctx, "first rejection of this run", "reason", sample.Reason, "position", sample.Position, "key", sample.Key)
	}
	*list = append(slices.Delete(*list, 0, max(len(*list)-maxSamples+1, 0)), sample)
}

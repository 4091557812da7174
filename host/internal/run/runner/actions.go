package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// situation gathers the facts that [nextAction] decides by.
func (r *Runner) situation() situation {
	state := r.handle.State()
	s := situation{
		superseded:    state.Revision > r.def.Revision,
		deleted:       r.def.Deleted,
		paused:        r.def.Paused,
		newGeneration: state.Generation != r.def.Generation,
		former:        r.def.Successors != nil,
		successor:     r.def.Reshardings > 0,
		handedOver:    state.HandedOver == r.def.Generation,
	}
	if stop := state.Stop; stop != nil {
		request := r.def.Resume
		requested := request != nil && request.Epochs[r.def.Key()] == stop.Epoch
		s.stopped, s.forced = true, requested && request.Force
		s.resumed = requested || stop.Risk == fatal.RiskChange && r.def.Revision > stop.Revision
	}
	if c := r.loaded; c != nil {
		s.loaded, s.pending, s.ended = true, len(c.Pending) > 0, c.Position.Ended()
		s.changed, s.redrive = r.changed(c) || c.Rules < engine.NewestRules, c.Redriven < r.def.Redrive
		s.unaligned = r.mustAlign(c)
		s.clean = !r.sinkWentBack && !state.Dirty && c.Outputs == state.Progress.Outputs && !c.Position.Before(state.Progress.Position)
	}
	return s
}

// act performs one action, and reports whether the run is over. [Runner.Stop] ends stoppable, but not ctx.
func (r *Runner) act(ctx, stoppable context.Context, a action) (done bool, err error) {
	switch a {
	case actYield:
		return true, fatal.ErrFenced
	case actErase:
		return true, r.handle.Erase(ctx)
	}
	if r.desired.spec == nil {
		r.desired.spec, err = r.host.Parse(r.def.Name, r.def.Spec)
		if err != nil {
			return true, err
		}
	}
	switch a {
	case actPause:
		r.describe(stoppable)
		r.observer.setPhase(Paused)
		return true, nil
	case actBegin:
		return false, r.begin(stoppable)
	case actBeginFormer:
		return false, r.beginFormer(stoppable)
	case actTakeOver:
		return false, r.takeOver(stoppable)
	case actHandOver:
		return r.handOver(stoppable)
	case actAwaitErase:
		r.describe(stoppable)
		return true, nil
	case actAlign:
		return false, r.align(ctx, stoppable)
	case actForce:
		return false, r.force(stoppable)
	case actRetry:
		return false, r.retry(stoppable)
	case actStayStopped:
		r.describe(stoppable)
		return true, r.handle.State().Stop.Err()
	case actLoad:
		return false, r.loadAndCheck(stoppable)
	case actRebase:
		return false, r.rebase(stoppable, r.loaded, r.base())
	case actComplete:
		return true, r.reportComplete()
	case actRecover:
		return false, r.recoverForChange(ctx, stoppable)
	default:
		return r.runLive(ctx, stoppable)
	}
}

// begin starts a generation. It decides where each source is read from, and stores that as the first checkpoint.
func (r *Runner) begin(ctx context.Context) error {
	c := &stored.Checkpoint{Identity: r.handle.State().Identity, Generation: r.def.Generation}
	c.Position.Clock = math.MinInt64
	from, _ := r.def.Bounds(r.desired.spec)
	for i, source := range Sources(r.def, r.desired.spec, nil) {
		start := sourcereader.Start{Latest: r.desired.spec.Sources[i].Latest, Time: r.desired.spec.Sources[i].Start}
		if !r.def.From.IsZero() {
			start = sourcereader.Start{Time: r.def.From}
		} else if start.Latest && r.def.Shards > 0 && !r.desired.spec.SplitBySource() {
			start = sourcereader.Start{Time: r.def.Began} // the shards start at different moments, but must read the same records
		}
		var cursor stored.Cursor
		err := r.retrier.Do(ctx, "read "+source.Stream, func() (err error) {
			cursor, err = source.Bind(ctx, r.host.Broker, &start)
			if errors.Is(err, jetstream.ErrNoStream) && start.Latest {
				start = sourcereader.Start{} // the stream does not exist yet, so all that it will hold is new
			}
			return err
		})
		if err != nil {
			return err
		}
		c.Bindings, c.Position.Cursors = append(c.Bindings, source.Binding), append(c.Position.Cursors, cursor)
		if start.Time.After(from) {
			from = start.Time
		}
	}
	if !from.IsZero() {
		c.From = new(from.UnixNano())
	}
	return r.rebase(ctx, c, checkpoint.Base{})
}

// retry resumes a stopped pipeline without force. It checks the sources first, so
// that a pipeline that is bound to stop again is not shown as running in between.
func (r *Runner) retry(ctx context.Context) error {
	c, err := r.load(ctx)
	if err != nil {
		return err
	}
	for i, source := range Sources(r.def, r.desired.spec, c.Bindings) {
		if err := r.checkSource(ctx, &source, c.Position.Cursors[i]); err != nil {
			r.describe(ctx)
			return err
		}
	}
	return r.handle.SetStop(ctx, nil)
}

func (r *Runner) checkSource(ctx context.Context, source *sourcereader.Source, at stored.Cursor) error {
	return r.retrier.Do(ctx, "read "+source.Stream, func() error { return source.Check(ctx, r.host.Broker, at) })
}

// force resumes a stopped pipeline from its newest checkpoint. It skips input that is lost, and ignores what the sink holds.
func (r *Runner) force(ctx context.Context) error {
	stop := r.handle.State().Stop
	c, err := r.load(ctx)
	if err != nil {
		return err
	}
	var missingBefore int64
	for i, source := range Sources(r.def, r.desired.spec, c.Bindings) {
		// If the pipeline stopped for another reason than lost input, the user has not
		// accepted a gap in the input. Leave a source alone unless its check fails.
		if stop.Err().Risk != fatal.RiskInput && r.checkSource(ctx, &source, c.Position.Cursors[i]) == nil {
			continue
		}
		err := r.retrier.Do(ctx, "read "+source.Stream, func() error {
			// The lost records may all lie after the checkpoint. Results that were sent
			// may include them, so also check from the furthest position that was read.
			if i < len(stop.Reached.Cursors) {
				missing, err := source.MissingBefore(ctx, r.host.Broker, stop.Reached.Cursors[i], stop.Reached.Clock)
				if err != nil {
					return err
				}
				missingBefore = max(missingBefore, missing)
			}
			cursor, missing, err := source.SkipLost(ctx, r.host.Broker, c.Position.Cursors[i], c.Position.Clock)
			if err == nil {
				c.Position.Cursors[i], c.Bindings[i], missingBefore = cursor, source.Binding, max(missingBefore, missing)
			}
			return err
		})
		if err != nil {
			r.describe(ctx)
			return err
		}
		r.skippedLost = true
	}
	if missingBefore > 0 {
		if err := r.markPartial(c, missingBefore); err != nil {
			return err
		}
	}
	r.log.Warn("pipeline forced on", "past", stop.Cause)
	r.forced = true
	return r.rebase(ctx, c, checkpoint.Base{NewMarker: true})
}

// load reads the newest checkpoint that is not damaged.
func (r *Runner) load(ctx context.Context) (*stored.Checkpoint, error) {
	return r.handle.Load(ctx, func(cause error) { r.log.Warn("falling back to an older checkpoint", "cause", cause) })
}

// loadAndCheck loads the newest checkpoint. If the next action may not claim the
// marker, it also checks whether the sink has lost results. After that action
// it would be too late to send them again.
func (r *Runner) loadAndCheck(ctx context.Context) (err error) {
	r.loaded, err = r.load(ctx)
	if err != nil {
		return err
	}
	if next := nextAction(r.situation()); !slices.Contains([]action{actRebase, actComplete, actHandOver, actAlign}, next) {
		return nil
	}
	p, err := r.specOf(r.loaded)
	if err != nil {
		return err
	}
	// Go on if the sink does not answer, because the change may be a move to another sink.
	r.sinkWentBack, err = r.host.Sinks.Get(p.Sink.Stream).WentBack(ctx, r.handle.State().Progress.Sink)
	if err != nil {
		r.log.Debug("the sink could not be checked", "cause", err)
	}
	return nil
}

func (r *Runner) reportComplete() error {
	s, err := r.restoreForStatus(r.loaded)
	if err == nil {
		r.observer.completed(s)
	}
	return err
}

// recoverForChange recovers under the checkpoint's program and then rebases. If the
// recovery fails, the user can force the change without it.
func (r *Runner) recoverForChange(ctx, stoppable context.Context) error {
	changed := r.changed(r.loaded)
	_, err := r.execute(ctx, stoppable, &ending{rebase: r.rebase})
	if err == nil || !changed || stoppable.Err() != nil || errors.Is(err, errStopped) || errors.Is(err, fatal.ErrFenced) {
		return err
	}
	if failure := fatal.As(err); failure != nil && failure.Risk != "" {
		return err
	}
	return changeBlocked(r.def.Revision, err.Error())
}

// changeBlocked returns the fatal error for a change whose recovery has failed.
func changeBlocked(revision uint64, why string) *fatal.Error {
	return &fatal.Error{
		Cause: fmt.Sprintf("revision %d takes over once the results sent before it have been worked out again, and that failed: %s",
			revision, why),
		Remedy: "`wasmark resume NAME --force` takes the open windows of the last checkpoint over without that, " +
			"so results sent since the checkpoint may come twice; " + fatal.OrReset,
		Risk: fatal.RiskChange,
	}
}

// runLive processes input until the pipeline stops or ends, and reports whether the run is over.
//
// A pipeline that starts at the oldest message of a stream can find that retention
// has removed the message before it was read. runLive then moves the start forward
// and marks the affected windows as partial, and the run goes on.
func (r *Runner) runLive(ctx, stoppable context.Context) (done bool, err error) {
	if err := r.awaitAllBegun(stoppable); err != nil {
		return true, err
	}
	done, err = r.execute(ctx, stoppable, nil)
	removed, ok := errors.AsType[*sourcereader.RemovedError](err)
	if !ok {
		return done, err
	}
	c, err := r.load(stoppable)
	if err != nil {
		return true, err
	}
	// Retention goes on removing messages while the run starts again. Allow for
	// that, and double the allowance each time so that a slow host gets started too.
	removed.Skip(&c.Position)
	if err := r.markPartial(c, removed.Before+int64(r.startAllowance)); err != nil {
		return true, err
	}
	r.skippedLost, r.startAllowance = true, max(2*r.startAllowance, time.Second)
	return false, r.rebase(stoppable, c, r.base())
}

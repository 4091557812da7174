package runner

import (
	"context"
	"errors"
	"math"

	"github.com/wasmark/wasmark/host/internal/checkpoint"
	"github.com/wasmark/wasmark/host/internal/intake"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// begin starts a generation: it fixes where each source is read from.
func (r *Runner) begin(ctx context.Context) error {
	c := &checkpoint.Checkpoint{Cut: intake.Cut{Clock: math.MinInt64}}
	from, _ := r.def.Bounds(r.pipeline)
	for i, source := range r.sources(r.pipeline, nil) {
		start := intake.Start{Latest: r.pipeline.Sources[i].Latest, Time: r.pipeline.Sources[i].Start}
		if !r.def.From.IsZero() {
			start = intake.Start{Time: r.def.From}
		}
		var cursor intake.Cursor
		err := r.waits.Retry(ctx, "read "+source.Stream, func() (err error) {
			if cursor, err = source.Bind(ctx, r.host.Broker, &start); errors.Is(err, stream.ErrNoStream) && start.Latest {
				start = intake.Start{} // all that it will hold is newer than the pipeline
			}
			return err
		})
		if err != nil {
			return err
		}
		c.Bindings, c.Cut.Cursors = append(c.Bindings, source.Binding), append(c.Cut.Cursors, cursor)
		if start.Time.After(from) {
			from = start.Time
		}
	}
	if !from.IsZero() {
		c.From = new(from.UnixNano())
	}
	return r.rebase(ctx, c)
}

// answer deals with the halt of an earlier run.
func (r *Runner) answer(ctx context.Context, stop *checkpoint.Stop) error {
	a := r.def.Answer
	if a == nil || a.Epochs[r.def.Key()] != stop.Epoch {
		r.describe(ctx)
		return stream.Lost("%s", stop.Cause)
	}
	c, err := r.load(ctx)
	if err != nil {
		return err
	}
	for i, source := range r.sources(r.pipeline, c.Bindings) {
		err := r.waits.Retry(ctx, "read "+source.Stream, func() (err error) {
			if !a.Force { // so that a pipeline that must stop again does not pass for running first
				return source.Check(ctx, r.host.Broker, c.Cut.Cursors[i])
			}
			c.Cut.Cursors[i], err = source.Mend(ctx, r.host.Broker, c.Cut.Cursors[i])
			return err
		})
		if err != nil {
			r.describe(ctx)
			return err
		}
		c.Bindings[i] = source.Binding
	}
	if !a.Force {
		return r.keeper.SetStop(ctx, nil)
	}
	r.log.Warn("pipeline forced on", "past", stop.Cause)
	r.mended, r.forced = true, true
	return r.rebase(ctx, c)
}

func (r *Runner) load(ctx context.Context) (*checkpoint.Checkpoint, error) {
	if c := r.rebased; c != nil {
		r.rebased = nil
		return c, nil
	}
	return r.keeper.Load(ctx, func(cause error) { r.log.Warn("falling back to an older checkpoint", "cause", cause) })
}

// rebase makes c, under the current definition, the state that all later runs start from.
func (r *Runner) rebase(ctx context.Context, c *checkpoint.Checkpoint) error {
	if r.changed(c) {
		if err := r.swap(ctx, c); err != nil {
			return err
		}
	}
	if len(c.Pending) == 0 && c.Redriven < r.def.Redrive {
		if err := r.collect(ctx, c); err != nil {
			return err
		}
	}
	r.rebased = c
	return r.keeper.Rebase(ctx, c, r.def.Generation)
}

// sources returns what p reads.
func (r *Runner) sources(p *spec.Pipeline, bindings []intake.Binding) []intake.Source {
	sources := make([]intake.Source, len(p.Sources))
	for i, s := range p.Sources {
		sources[i] = intake.Source{Stream: s.Stream, Filters: s.Subjects}
		if r.def.Shard != nil {
			sources[i].Filters = s.SubjectsOf(*r.def.Shard)
		}
		if s.Pipeline != "" {
			sources[i] = upstreamSource(s.Pipeline, r.def.Upstreams[s.Pipeline])
		}
		if sources[i].Until = s.Until; bindings != nil {
			sources[i].Binding = bindings[i]
		}
	}
	return sources
}

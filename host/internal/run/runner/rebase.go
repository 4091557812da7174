package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// base returns what a rebase keeps of the stored state if this run has sent nothing.
func (r *Runner) base() checkpoint.Base {
	state := r.handle.State()
	return checkpoint.Base{Sink: state.Progress.Sink, NewMarker: state.NewMarker}
}

// rebase moves c to the desired program and the newest rules, adds any records to
// redrive, and stores it as the checkpoint that all later runs start from.
//
// If a segment of c turns out to be damaged, it stores nothing and leaves no checkpoint
// loaded. The run then loads the fallback, and comes to the change again.
func (r *Runner) rebase(ctx context.Context, c *stored.Checkpoint, base checkpoint.Base) error {
	r.loaded = c
	err := r.prepareRebase(ctx, c, &base)
	if err == nil {
		err = r.handle.Rebase(ctx, c, base)
	}
	if errors.Is(err, stored.ErrDamaged) {
		r.loaded = nil
		return nil
	}
	return err
}

func (r *Runner) prepareRebase(ctx context.Context, c *stored.Checkpoint, base *checkpoint.Base) error {
	c.Rules = engine.NewestRules
	if c.Whole {
		if err := r.split(ctx, c); err != nil {
			return err
		}
	}
	if r.mustAlign(c) {
		return nil
	}
	if r.changed(c) {
		if err := r.change(ctx, c, base); err != nil {
			return err
		}
	}
	if len(c.Pending) == 0 && c.Redriven < r.def.Redrive {
		return r.collectRejected(ctx, c)
	}
	return nil
}

// split moves the keyed state of a checkpoint of an earlier format out of its snapshot, into segments.
func (r *Runner) split(ctx context.Context, c *stored.Checkpoint) error {
	p, err := r.specOf(c)
	if err != nil {
		return err
	}
	snapshot, entries, err := engine.SplitSnapshot(p, EngineOptions(r.def, c, p), c.Engine)
	if err != nil {
		return unrestorable(err)
	}
	c.Engine = snapshot
	return r.handle.WriteEntries(ctx, c, func(yield func([]byte, error) bool) { yield(entries, nil) })
}

// change moves c to the desired program, and deals with a change of sink or of subjects.
func (r *Runner) change(ctx context.Context, c *stored.Checkpoint, base *checkpoint.Base) error {
	if c.Spec == "" { // this is the first checkpoint of its generation
		return r.swap(ctx, c)
	}
	old, err := r.specOf(c)
	if err != nil {
		return err
	}
	if err := r.swap(ctx, c); err != nil || r.swapFailed {
		return err
	}
	if old.Sink.Stream != r.desired.spec.Sink.Stream || old.Sink.Guarantee != r.desired.spec.Sink.Guarantee {
		*base = checkpoint.Base{NewMarker: true} // ignore any marker left from an earlier use of that sink
	}
	if slices.EqualFunc(old.Sources, r.desired.spec.Sources, sameSubjects) {
		return nil
	}
	// The subjects have changed, so the open windows cover some subjects for only a part of their time.
	read := c.Position.Clock
	for _, cursor := range c.Position.Cursors {
		read = max(read, cursor.Time)
	}
	if read <= 0 {
		return nil
	}
	return r.markPartial(c, read+1)
}

func sameSubjects(a, b spec.Source) bool {
	covers := func(wide, narrow []string) bool {
		return len(wide) == 0 || len(narrow) > 0 && len(subject.Uncovered(wide, narrow)) == 0
	}
	return covers(a.Subjects, b.Subjects) && covers(b.Subjects, a.Subjects)
}

// markPartial makes windows say `partial` if they may lack records that arrived
// before a time. Those are the windows that start before it, and all that are open.
func (r *Runner) markPartial(c *stored.Checkpoint, missingBefore int64) error {
	if len(c.Engine) > 0 {
		p, err := r.specOf(c)
		if err != nil {
			return err
		}
		e, err := r.describeEngine(c, p)
		if err != nil {
			return err
		}
		if greatest, ok := e.GreatestTime(); ok {
			missingBefore = max(missingBefore, greatest+1)
		}
	}
	if c.From == nil || *c.From < missingBefore {
		c.From = &missingBefore
	}
	return nil
}

package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/tables"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// workingState is a pipeline's state in memory: a checkpoint that has been
// restored, and all that has happened to it since.
type workingState struct {
	base      *stored.Checkpoint // holds the parts that processing input does not change
	engine    *engine.Engine
	chain     *checkpoint.Chain // the keyed state that the engine has saved
	memory    *StateMemory
	tables    *tables.Open         // nil without tables, and outside an execution
	position  stored.InputPosition // the input that the engine has processed
	digest    stored.OutputDigest  // the outputs that the engine has given for the sink
	oversized uint64               // results that were rejected as too large for the sink
}

// manifest returns the state as a checkpoint that has yet to get its keyed state.
func (s *workingState) manifest() (*stored.Checkpoint, error) {
	c := *s.base
	c.Position, c.OutputDigest, c.Oversized = s.position, s.digest, s.oversized
	var err error
	c.Engine, err = s.engine.SnapshotTime(nil)
	return &c, err
}

// EngineOptions returns the options for an engine of a definition that goes on from c, which was made under the spec p.
func EngineOptions(d *stored.Definition, c *stored.Checkpoint, p *spec.Pipeline) engine.Options {
	options := engine.Options{
		Rules:          c.Rules,
		Generation:     d.Generation,
		Shard:          d.ShardNumber(),
		Shards:         d.Shards,
		Arrival:        true,
		SendWatermarks: p.Sink.Guarantee == spec.ExactlyOnce,
		LoadZone:       time.LoadLocation,
	}
	if d.Shard != nil && p.SplitBySource() {
		// A shard that never gets a record must still send watermarks, or it would hold back downstream pipelines for ever.
		options.StartBy = d.Began.UnixNano()
	}
	if c.From != nil {
		options.From, options.HasFrom = *c.From, true
	}
	if _, until := d.Bounds(p); !until.IsZero() {
		options.Until, options.HasUntil = until.UnixNano(), true
	}
	return options
}

// restore builds an engine from c, which was made under the spec p, and puts its counts into the status. It takes the
// engine's state out of c to free the memory. It fails with [stored.ErrDamaged] if a segment is damaged.
func (r *Runner) restore(
	ctx context.Context, c *stored.Checkpoint, p *spec.Pipeline, plugin engine.Plugin, begin engine.Begin, emit func(*engine.Output) error,
	memory *StateMemory,
) (*workingState, error) {
	options := EngineOptions(r.def, c, p)
	options.Emit, options.Begin = emit, begin
	memory.Configure(&options)
	s := &workingState{base: c, memory: memory, position: c.Position, digest: c.OutputDigest, oversized: c.Oversized}
	var err error
	if len(c.Engine) == 0 {
		s.engine, err = engine.New(p, plugin, options)
	} else {
		s.engine, err = engine.Restore(p, plugin, options, c.Engine)
	}
	if err != nil {
		return nil, unrestorable(err)
	}
	c.Engine = nil
	for entries, err := range r.handle.Entries(ctx, c, nil) {
		if err != nil {
			return nil, err
		}
		if err := s.engine.Load(entries); err != nil {
			return nil, unrestorable(err)
		}
		if err := memory.Keep(s.engine); err != nil {
			return nil, err
		}
	}
	s.chain = r.handle.ContinueChain(c)
	r.reportRestored(s, p)
	return s, nil
}

// reportRestored puts the counts of a state, which was made under the spec p, into the status.
func (r *Runner) reportRestored(s *workingState, p *spec.Pipeline) {
	c := s.base
	revision := c.Revision
	if !r.changed(c) && !r.swapFailed {
		// After a change that was undone again, the checkpoint has the definition's program under an older revision.
		revision = r.def.Revision
	}
	var streams []string
	for _, source := range Sources(r.def, p, nil) {
		streams = append(streams, source.Stream)
	}
	r.observer.restored(s, revision, streams, r.desired.spec.Freshness)
}

func unrestorable(err error) error {
	return &fatal.Error{
		Cause:  fmt.Sprintf("restore the checkpoint: %v", err),
		Remedy: "apply the spec that the pipeline had before, or start over with `wasmark apply --reset -f FILE`",
	}
}

// describeEngine returns an engine that only says what the state is at c. It reads no segment.
func (r *Runner) describeEngine(c *stored.Checkpoint, p *spec.Pipeline) (e *engine.Engine, err error) {
	options := EngineOptions(r.def, c, p)
	if len(c.Engine) == 0 {
		options.Emit = func(*engine.Output) error { return nil }
		e, err = engine.New(p, nopPlugin{}, options)
	} else {
		e, err = engine.Describe(p, options, c.Engine)
	}
	if err != nil {
		return nil, unrestorable(err)
	}
	return e, nil
}

// restoreForStatus fills the status from a manifest. The engine that it returns cannot process input.
func (r *Runner) restoreForStatus(c *stored.Checkpoint) (*workingState, error) {
	p, err := r.specOf(c)
	if err != nil {
		return nil, err
	}
	e, err := r.describeEngine(c, p)
	if err != nil {
		return nil, err
	}
	s := &workingState{base: c, engine: e, position: c.Position, digest: c.OutputDigest, oversized: c.Oversized}
	r.reportRestored(s, p)
	r.observer.publishFinal(s)
	return s, nil
}

// describe fills the status of a pipeline that will not run, from its newest checkpoint if that can be read.
func (r *Runner) describe(ctx context.Context) {
	if r.handle.State().Generation != r.def.Generation {
		return
	}
	c, err := r.load(ctx)
	if err == nil {
		_, err = r.restoreForStatus(c)
	}
	if err != nil {
		r.log.Debug("the checkpoint cannot be described", "cause", err)
	}
}

// nopPlugin is the plugin of an engine that is only described.
type nopPlugin struct{}

func (nopPlugin) Call(op abi.Op, _, _ []byte) ([]byte, error) {
	return nil, fmt.Errorf("%s was called outside a run", op)
}

package status

import (
	"context"
	"fmt"
	"slices"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Key returns the open windows of a key, from the host that runs it or else from a checkpoint.
func (c *Collector) Key(ctx context.Context, name, key string) (*runner.KeyWindows, error) {
	c.CatchUp(ctx)
	found := c.host.Placements([]string{name})
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: %s", definitions.ErrNoPipeline, name)
	}
	all, answers := &runner.KeyWindows{}, map[string]map[string]*run{}
	for _, p := range found[0] {
		if p.Stage != stored.NotResharding {
			return nil, refusal.Errorf("the keys of %s are moving between its shards: ask again when the resharding is done", name)
		}
		if !mayHold(p.Definition, key) {
			continue
		}
		if _, asked := answers[p.Host]; !asked {
			answers[p.Host], _ = c.ask(ctx, p.Host, request{Name: name, Key: &key}) // without an answer, the checkpoint is read
		}
		var windows *runner.KeyWindows
		if answer := answers[p.Host][p.Definition.Key()]; answer != nil && answer.follows(p.DefinitionAt) {
			windows = answer.Key
		}
		if windows == nil {
			var err error
			windows, err = c.host.Runs.StoredKeyWindows(ctx, p.Definition, key)
			if err != nil {
				return nil, err
			}
		}
		all.Windows = slices.Concat(all.Windows, windows.Windows)
		all.More, all.FromCheckpoint = all.More || windows.More, all.FromCheckpoint || windows.FromCheckpoint
	}
	return all, nil
}

// mayHold reports whether a pipeline or a shard can have a key.
func mayHold(d *stored.Definition, key string) bool {
	p := d.PipelineOrStub()
	groups, holds := d.Groups(p), engine.MayHoldKey(p, key)
	for group := groups.First; group < groups.End; group++ {
		if holds(uint16(group)) {
			return true
		}
	}
	return false
}

func (c *Collector) localKey(ctx context.Context, name, key string) map[string]*run {
	runs := map[string]*run{}
	for unit, local := range c.host.LocalRuns(name) {
		// After a failure, the host that asked reads the checkpoint, and so meets any fault of the plugin itself.
		if windows, err := local.Runner.KeyWindows(ctx, key); err == nil {
			runs[unit] = &run{DefinitionSeq: local.DefinitionAt.Seq, DefinitionTime: local.DefinitionAt.Time, Key: windows}
		}
	}
	return runs
}

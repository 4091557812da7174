package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/run/reread"
)

// Comparer runs the applied version of a pipeline and a new one over the same stored input. It must be closed.
type Comparer struct {
	service       *Service
	before, after reread.Program
}

// NewComparer checks a new version of a pipeline as Apply does, and stores nothing.
func (s *Service) NewComparer(ctx context.Context, f *spec.File, wasm []byte, tables map[string][]byte) (_ *Comparer, err error) {
	c := &Comparer{service: s}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	plugin, _, err := s.open(ctx, f, wasm, &ApplyOptions{Tables: tables})
	if err != nil {
		return nil, err
	}
	c.after.Plugin, c.after.Files = plugin, table.Set{}
	for name, rows := range tables {
		c.after.Files[name], err = table.NewFile(rows)
		if err != nil {
			return nil, err
		}
	}
	// Planned as a reset, any change is accepted.
	change, err := s.host.Definitions.Plan(ctx, newCandidate(f, plugin), definitions.ApplyOptions{Reset: true}, nil)
	if err != nil {
		return nil, err
	}
	if change.Before == nil {
		return nil, fmt.Errorf("%w: %s", definitions.ErrNoPipeline, f.Name)
	}
	c.before.Definition, c.after.Definition = change.Before, change.After
	change.After.From, change.After.BucketsSince = change.Before.From, change.Before.BucketsSince
	applied, err := change.Before.Pipeline()
	if err != nil {
		return nil, err
	}
	c.before.Plugin, err = s.host.Runs.Open(ctx, change.Before.Plugin, applied)
	return c, err
}

// Run compares over the records that arrived within the last span of time, or over all if that is 0.
func (c *Comparer) Run(ctx context.Context, last time.Duration, progress func(records uint64)) (*reread.Comparison, error) {
	defer context.AfterFunc(ctx, c.Close)()
	host := c.service.host
	control, err := host.Broker.Info(ctx, host.Definitions.Table.Stream)
	if err != nil {
		return nil, err
	}
	var from time.Time
	if last > 0 {
		from = time.Unix(0, control.Now).Add(-last)
	}
	return reread.Compare(ctx, host.Runs, c.before, c.after, from, control.Now, progress)
}

// Close closes both plugins.
func (c *Comparer) Close() {
	for _, program := range []reread.Program{c.before, c.after} {
		if program.Plugin != nil {
			program.Plugin.Close()
		}
	}
}

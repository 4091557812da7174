package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/reread"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type compareInput struct {
	PipelineParam
	Body api.Trial
}

// progressInterval is how often a comparison says how far it has come.
const progressInterval = 200 * time.Millisecond

func (r *router) compare(ctx context.Context, in *compareInput) (_ lineWriter, err error) {
	var last time.Duration
	if in.Body.Last != "" {
		last, err = spec.ParseDuration(in.Body.Last)
		if err != nil || last <= 0 {
			return nil, newProblem(http.StatusUnprocessableEntity, fmt.Sprintf("last: %q is not a duration such as 1h", in.Body.Last))
		}
	}
	v, err := r.readVersion(ctx, in.Name, &api.Application{Spec: in.Body.Spec, Wasm: in.Body.Wasm, Tables: in.Body.Tables})
	if err != nil {
		return nil, err
	}
	comparer, err := r.Admin.NewComparer(ctx, v.file, v.wasm, v.tables)
	if err != nil {
		return nil, r.suggest(ctx, in.Name, err)
	}
	end := func() { comparer.Close(); r.comparisons.Add(-1) }
	if r.comparisons.Add(1) > limit.Rereads {
		end()
		return nil, newProblem(http.StatusTooManyRequests,
			fmt.Sprintf("this host runs %d comparisons already, which is the limit: wait, or ask another host", limit.Rereads))
	}
	return func(ctx context.Context, lines *json.Encoder, flush func()) {
		var records atomic.Uint64
		outcome := make(chan api.ComparisonLine, 1)
		go func() {
			line := runComparison(ctx, in.Name, comparer, last, records.Store)
			end()
			outcome <- line
		}()
		// An error in writing means that the client has disconnected, which ends ctx.
		for ticks := time.Tick(progressInterval); ; flush() {
			select {
			case <-ticks:
				_ = lines.Encode(api.ComparisonLine{Records: records.Load()})
			case line := <-outcome:
				_ = lines.Encode(line)
				return
			}
		}
	}, nil
}

func runComparison(
	ctx context.Context, name string, comparer *admin.Comparer, last time.Duration, progress func(uint64),
) api.ComparisonLine {
	var c *reread.Comparison
	err := fatal.Guard(func() (err error) {
		c, err = comparer.Run(ctx, last, progress)
		return err
	})
	if err != nil {
		return api.ComparisonLine{Error: err.Error()}
	}
	return api.ComparisonLine{Records: c.Before.Records + c.After.Records, Comparison: &api.Comparison{
		Name: name, Same: c.Same, Added: differencesOf(c.Added), Removed: differencesOf(c.Removed), Changed: differencesOf(c.Changed),
		Before: api.Counts(c.Before), After: api.Counts(c.After),
	}}
}

func differencesOf(d reread.Differences) api.Differences {
	return api.Differences{Count: d.Count, Examples: convertAll(d.Examples, func(e *reread.Difference) api.Difference {
		return api.Difference(*e)
	})}
}

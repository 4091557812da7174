package reread

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// window identifies a result's window.
type window struct {
	key        string
	start, end int64
}

func windowOf(r *output.Result) window { return window{r.Key, r.Start.UnixNano(), r.End.UnixNano()} }

// compare orders windows as results are.
func (w window) compare(other window) int {
	return cmp.Or(cmp.Compare(w.end, other.end), cmp.Compare(w.start, other.start), cmp.Compare(w.key, other.key))
}

var errTooManyWindows = &fatal.Error{Cause: fmt.Sprintf("there are more than %d windows, the limit: choose a shorter time", limit.RereadWindows)}

// recomputedInput has, for each source, the newest recomputed result of an upstream pipeline's windows. It is nil for a deletion.
type recomputedInput []map[window]*jetstream.Message

// takeRecomputedInput finds the results that upstream pipelines have recomputed, and makes the sources leave out those that they
// replace. A live run ignores the new ones, so this is how a correction gets down a chain.
func (p *pass) takeRecomputedInput(ctx context.Context) (recomputedInput, error) {
	all := make(recomputedInput, len(p.sources))
	for i := range p.sources {
		name, source := p.spec.Sources[i].Pipeline, &p.sources[i]
		if name == "" {
			continue
		}
		upstream, found := p.Definition.Upstreams[name], map[window]*jetstream.Message{}
		info, err := p.host.Broker.Info(ctx, upstream.Stream)
		if err != nil {
			return nil, err
		}
		first := p.start.Position.Cursors[i].Seq + 1
		err = jetstream.ReadRange(ctx, p.host.Broker, upstream.Stream, upstream.Results, first, info.Last, func(m *jetstream.Message) error {
			if m.Header.Get(output.Recompute) == "" || m.Header.Get(output.Pipeline) != name ||
				output.GenerationOf(m) != upstream.Generation || m.Time > p.through {
				return nil
			}
			r, _ := output.ReadResult(m.Data)
			found[windowOf(&r)] = nil
			if !r.Deleted {
				found[windowOf(&r)] = new(*m)
			}
			if len(found) > limit.RereadWindows {
				return errTooManyWindows
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("read the results of %s: %w", name, err)
		}
		if len(found) > 0 {
			all[i], source.Accept = found, unlessReplaced(source.Accept, found)
		}
	}
	return all, nil
}

type accept = func(*jetstream.Message) (bool, error)

// unlessReplaced also takes the replaced results out of a pack.
func unlessReplaced(accepts accept, recomputed map[window]*jetstream.Message) accept {
	return func(m *jetstream.Message) (bool, error) {
		if accepted, err := accepts(m); !accepted || err != nil {
			return false, err
		}
		var kept [][]byte
		for result := range output.Unpack(m) {
			r, isResult := output.ReadResult(result.Data)
			if _, replaced := recomputed[windowOf(&r)]; !isResult || !replaced {
				kept = append(kept, result.Data)
			}
		}
		if output.IsPacked(m) {
			m.Data = bytes.Join(kept, []byte("\n"))
		}
		return len(kept) > 0, nil
	}
}

// process gives an engine the recomputed results. They come before all other input, when no watermark can make them late.
func (all recomputedInput) process(e *engine.Engine, records *runner.Records, plugin engine.Plugin) error {
	var batch engine.Batch
	flush := func() error {
		defer batch.Reset()
		if err := batch.Extract(plugin); err != nil {
			return err
		}
		return e.Process(&batch)
	}
	for input, results := range all {
		for _, w := range slices.SortedFunc(maps.Keys(results), window.compare) {
			if m := results[w]; m != nil {
				records.Add(&batch, input, m, true)
			}
			if !driver.Full(&batch) {
				continue
			}
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

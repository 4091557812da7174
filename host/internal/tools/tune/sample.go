// Package tune shows what a pipeline's lag costs and saves. It extracts a
// sample once and runs the real engine over it for each setting, so its counts
// are those that replay gives, and no model of them.
package tune

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
)

// Input is the records to study.
type Input struct {
	Name    string
	Sources []spec.Source // those that a record's Input counts
	Arrival bool          // records have arrival times
	// Next returns a record that is valid until the next call, or io.EOF.
	Next func() (*records.Record, error)
}

// streams returns the sources of p to which a lag applies.
func streams(p *spec.File) ([]spec.Source, error) {
	found := slices.DeleteFunc(slices.Clone(p.Sources), func(s spec.Source) bool { return s.Pipeline != "" })
	if len(found) == 0 && len(p.Sources) > 0 {
		return nil, p.Errorf("/sources", "%s takes its watermark from %s, so it has no lag to choose; tune that pipeline", p.Name, p.Sources[0].Pipeline)
	}
	return found, nil
}

// FromFile reads a file as the pipeline's first stream.
func FromFile(p *spec.File, f replay.File, note func(string)) (*Input, error) {
	sources, err := streams(p)
	if err != nil {
		return nil, err
	}
	alone := p.Pipeline
	alone.Sources = sources[:min(len(sources), 1)]
	reader, err := replay.NewReader(&alone, 0, f, note)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", f.Name, err)
	}
	return &Input{Name: f.Name, Sources: alone.Sources, Arrival: reader.HasArrival(), Next: reader.Next}, nil
}

const (
	batchRecords = 4096
	batchBytes   = 256 << 10
	// recordOverhead is about what a record and its event take besides its payload.
	recordOverhead = 128
)

// sample is the input in batches.
type sample struct {
	batches []*engine.Batch
}

func (s *sample) add(r *records.Record) {
	if n := len(s.batches); n == 0 || s.batches[n-1].Len() == batchRecords || s.batches[n-1].Bytes() >= batchBytes {
		s.batches = append(s.batches, &engine.Batch{})
	}
	replay.AddTo(s.batches[len(s.batches)-1], r)
}

func (s *sample) extract(ctx context.Context, plugin engine.Plugin) error {
	return each(ctx, s.batches, func(b *engine.Batch) error { return b.Extract(plugin) })
}

func each[T any](ctx context.Context, items []T, do func(T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(item)
		})
	}
	return group.Wait()
}

// fill reads the input into each sample, and reports whether its records have more than one subject.
func (s *study) fill(ctx context.Context, samples []*sample) (subjects bool, err error) {
	var first string
	for n, size := 0, 0; s.Records == 0 || n < s.Records; n++ {
		r, err := s.in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return false, fmt.Errorf("read %s: %w", s.in.Name, err)
		}
		if size += recordOverhead + len(r.Payload) + len(r.Headers) + len(r.Subject); size > limit.TuneBytes {
			s.note("this covers only the first %d records, which fill the %s that tune holds", n, humanize.Bytes(limit.TuneBytes))
			break
		}
		if n == 0 {
			first = string(r.Subject)
		}
		subjects = subjects || string(r.Subject) != first
		for _, into := range samples {
			into.add(r)
		}
	}
	return subjects, nil
}

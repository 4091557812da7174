// Package tune helps to choose a pipeline's watermark lag, by showing how many events each lag loses and how long
// results wait. It extracts a sample once, and runs the real engine over it for each setting, so its counts are
// exactly those that replay would give.
package tune

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
)

// Input is the records to study.
type Input struct {
	Name    string
	Sources []spec.Source // a record's Input is an index into these
	Arrival bool          // records have arrival times
	// Next returns a record that is valid until the next call, or io.EOF.
	Next func() (*records.Record, error)
}

// streams returns the sources of p to which a lag applies.
func streams(p *spec.File) ([]spec.Source, error) {
	found := slices.DeleteFunc(slices.Clone(p.Sources), func(s spec.Source) bool { return s.Pipeline != "" })
	if len(found) == 0 && len(p.Sources) > 0 {
		return nil, p.Errorf("/sources", "%s takes its watermark from %s, so it has no lag to choose; tune that pipeline", p.Name,
			p.Sources[0].Pipeline)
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

// recordOverhead is about what a record and its event take in memory besides the payload.
const recordOverhead = 128

// sample is the input as one plugin has extracted it.
type sample struct {
	plugin  engine.Plugin
	batches []*engine.Batch
}

// sampleJob holds the same records once for each sample. The first sample uses
// the job's own batch, and Data has a batch for each of the others.
type sampleJob = driver.Job[[]*engine.Batch]

func batchesOf(j *sampleJob) []*engine.Batch { return append([]*engine.Batch{j.Batch()}, j.Data...) }

// sampler reads a study's input into samples.
type sampler struct {
	*study
	samples []*sample

	records, bytes int
	ended          bool
	firstSubject   string
	manySubjects   bool
}

// fill reads and extracts the samples, and reports whether their records have more than one subject.
func (s *study) fill(ctx context.Context, samples []*sample) (manySubjects bool, err error) {
	r := &sampler{study: s, samples: samples}
	loop := driver.New(driver.Config[[]*engine.Batch]{Read: r.read, Extract: r.extract, Process: r.keep})
	err = loop.Run(ctx)
	loop.Wait()
	if _, ok := errors.AsType[*driver.ReadError](err); ok {
		err = fmt.Errorf("read %s: %w", s.in.Name, err)
	}
	return r.manySubjects, err
}

func (s *sampler) read(j *sampleJob) error {
	for range len(s.samples) - 1 {
		j.Data = append(j.Data, &engine.Batch{})
	}
	batches := batchesOf(j)
	for !s.ended && !driver.Full(batches[0]) {
		record, err := s.next()
		if errors.Is(err, io.EOF) {
			s.ended = true
			break
		}
		if err != nil {
			return err
		}
		for _, batch := range batches {
			replay.AddTo(batch, record)
		}
	}
	if batches[0].Len() == 0 {
		return io.EOF
	}
	return nil
}

// next returns the next record, or io.EOF if the input has ended or the sample is large enough.
func (s *sampler) next() (*records.Record, error) {
	if s.Records > 0 && s.records == s.Records {
		return nil, io.EOF
	}
	r, err := s.in.Next()
	if err != nil {
		return nil, err
	}
	s.bytes += recordOverhead + len(r.Payload) + len(r.Headers) + len(r.Subject)
	if s.bytes > limit.TuneBytes {
		s.note("this covers only the first %d records, which fill the %s that tune holds", s.records, humanize.Bytes(limit.TuneBytes))
		return nil, io.EOF
	}
	if s.records == 0 {
		s.firstSubject = string(r.Subject)
	}
	s.records++
	s.manySubjects = s.manySubjects || string(r.Subject) != s.firstSubject
	return r, nil
}

func (s *sampler) extract(j *sampleJob) error {
	batches := batchesOf(j)
	for i, sample := range s.samples {
		if err := batches[i].Extract(sample.plugin); err != nil {
			return err
		}
	}
	return nil
}

func (s *sampler) keep(j *sampleJob) error {
	batches := append([]*engine.Batch{j.Keep()}, j.Data...)
	for i, sample := range s.samples {
		sample.batches = append(sample.batches, batches[i])
	}
	return nil
}

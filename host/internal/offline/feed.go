package offline

import (
	"cmp"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/engine"
	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/records"
)

const (
	// A batch is large enough to make a call into the guest cheap, and small enough to stay in a core's cache.
	batchRecords = 4096
	batchBytes   = 64 << 10

	// jobsPerWorker keeps the workers busy while the engine fires many windows.
	jobsPerWorker = 8

	// aheadBytes bounds the read-ahead when single records are far larger than a batch.
	aheadBytes = 4 * limit.RecordBytes
)

// job is a batch on its way round: filled, extracted, processed, free again.
type job struct {
	batch     engine.Batch
	notes     []string // from the reader
	extracted chan error
}

func (j *job) weight() int64 { return int64(min(j.batch.Bytes(), aheadBytes)) }

// feed turns the input into extracted batches. There is a fixed number of jobs,
// and each channel has room for all of them, so the reader waits only for
// input and for the engine to release a job or its bytes.
type feed struct {
	ctx     context.Context
	reader  *records.Reader
	stamper *stamper
	ahead   *semaphore.Weighted
	most    int // records in a batch

	current                  *job // nil once ctx has ended
	free, unhandled, ordered chan *job
	err                      error // why reading stopped early; set before ordered is closed
}

func newFeed(ctx context.Context, r *Replay, workers int) (*feed, error) {
	jobs := jobsPerWorker * workers
	f := &feed{
		ctx: ctx, stamper: newStamper(&r.Pipeline.Pipeline, r.Arrival), most: cmp.Or(r.BatchRecords, batchRecords),
		ahead: semaphore.NewWeighted(aheadBytes),
		free:  make(chan *job, jobs), unhandled: make(chan *job, jobs), ordered: make(chan *job, jobs),
	}
	for range jobs {
		f.free <- &job{extracted: make(chan error, 1)}
	}
	f.current = <-f.free
	input := r.Input
	if mayStall(input) {
		input = newPump(ctx, input, f.sendEarly)
	}
	var err error
	f.reader, err = records.NewReader(input, records.Options{
		Name: r.Name, Format: r.Format, Decimal: r.Decimal, Fields: fieldsOf(&r.Pipeline.Pipeline, f.stamper.paths()), Note: f.note,
	})
	return f, err
}

func (f *feed) note(message string) {
	if f.current != nil {
		f.current.notes = append(f.current.notes, message)
	}
}

func (f *feed) read() {
	defer close(f.ordered)
	defer close(f.unhandled)
	for f.current != nil {
		record, err := f.reader.Next()
		if f.current == nil {
			return
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				f.err = err
			}
			f.send()
			return
		}
		batch := &f.current.batch
		if f.stamper.stamp(record); record.Fault == "" {
			batch.Add(&record.Record)
		} else {
			batch.Reject(&record.Record, record.Fault)
		}
		if batch.Len() >= f.most || batch.Bytes() >= batchBytes {
			f.send()
			f.takeFree()
		}
	}
}

// sendEarly keeps records from waiting in a batch while the input is silent.
func (f *feed) sendEarly() {
	if f.current != nil && f.current.batch.Len() > 0 {
		f.send()
		f.takeFree()
	}
}

func (f *feed) send() {
	if f.ahead.Acquire(f.ctx, f.current.weight()) == nil {
		f.unhandled <- f.current
		f.ordered <- f.current
	}
	f.current = nil
}

// release hands back a job that the engine is done with.
func (f *feed) release(j *job) {
	f.ahead.Release(j.weight())
	if j.batch.Bytes() > 4*batchBytes {
		j.batch = engine.Batch{} // or in time every job would keep buffers of that size
	}
	j.batch.Reset()
	j.notes = nil
	f.free <- j
}

func (f *feed) takeFree() {
	if f.ctx.Err() != nil {
		return
	}
	select {
	case f.current = <-f.free:
	case <-f.ctx.Done():
	}
}

func (f *feed) extract(plugin engine.Plugin) {
	for job := range f.unhandled {
		err := f.ctx.Err()
		if err == nil {
			err = job.batch.Extract(plugin)
		}
		job.extracted <- err
	}
}

package offline

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/wasmark/wasmark/host/internal/engine"
	"github.com/wasmark/wasmark/host/internal/records"
)

// A batch is large enough to make a call into the guest cheap, and small enough to stay in a core's cache.
const (
	batchRecords = 4096
	batchBytes   = 256 << 10
)

// job is a batch on its way round: filled, extracted, processed, free again.
type job struct {
	batch     engine.Batch
	notes     []string // from the reader
	extracted chan error
}

// feed turns the input into extracted batches. There is a fixed number of jobs,
// which bounds the read-ahead, and each channel has room for all of them, so
// the only waits are for a free job and for input.
type feed struct {
	ctx     context.Context
	reader  *records.Reader
	stamper *stamper
	most    int // records in a batch

	current                  *job // nil once ctx has ended
	free, unhandled, ordered chan *job
	err                      error // why reading stopped early; set before ordered is closed
}

func newFeed(ctx context.Context, r *Replay, workers int) (*feed, error) {
	jobs := 2*workers + 2
	f := &feed{
		ctx: ctx, stamper: newStamper(&r.Pipeline.Pipeline, r.Arrival), most: cmp.Or(r.BatchRecords, batchRecords),
		free: make(chan *job, jobs), unhandled: make(chan *job, jobs), ordered: make(chan *job, jobs),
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
	f.unhandled <- f.current
	f.ordered <- f.current
	f.current = nil
}

func (f *feed) takeFree() {
	if f.ctx.Err() != nil {
		return
	}
	select {
	case f.current = <-f.free:
		f.current.batch.Reset()
		f.current.notes = nil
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

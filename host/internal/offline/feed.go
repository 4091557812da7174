package offline

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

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

// feed turns the input into extracted batches. Workers take turns to read a
// batch, and each extracts the one that it has read, which is still in its
// core's cache. There is a fixed number of jobs, and each channel has room for
// all of them, so a worker waits only for input and for the engine to release a
// job or its bytes.
type feed struct {
	ctx           context.Context
	plugin        engine.Plugin // set before the first worker starts
	ahead         *semaphore.Weighted
	most          int // records in a batch
	free, ordered chan *job

	reading sync.Mutex // guards the rest
	reader  *records.Reader
	stamper *stamper
	current *job // being filled
	notes   []string
	ended   bool  // ordered is closed
	err     error // why, unless the input or ctx has ended
}

func newFeed(ctx context.Context, r *Replay, workers int) (*feed, error) {
	jobs := jobsPerWorker * workers
	f := &feed{
		ctx: ctx, stamper: newStamper(&r.Pipeline.Pipeline, r.Arrival), most: cmp.Or(r.BatchRecords, batchRecords),
		ahead: semaphore.NewWeighted(aheadBytes), free: make(chan *job, jobs), ordered: make(chan *job, jobs),
	}
	for range jobs {
		f.free <- &job{extracted: make(chan error, 1)}
	}
	input := r.Input
	if mayStall(input) {
		input = newPump(ctx, input, f.sendEarly)
	}
	var err error
	f.reader, err = records.NewReader(input, records.Options{
		Name: r.Name, Format: r.Format, Decimal: r.Decimal, Fields: fieldsOf(&r.Pipeline.Pipeline, f.stamper.paths()),
		Note: func(message string) { f.notes = append(f.notes, message) },
	})
	return f, err
}

// work reads and extracts until the input or ctx ends.
func (f *feed) work() {
	for j := f.read(); j != nil; j = f.read() {
		j.extracted <- j.batch.Extract(f.plugin)
	}
}

// read returns the next job, which is already in f.ordered, or nil.
func (f *feed) read() *job {
	f.reading.Lock()
	defer f.reading.Unlock()
	if f.ended {
		return nil
	}
	f.takeFree()
	err := f.fill()
	j := f.send()
	if f.ended = err != nil || j == nil; f.ended {
		if !errors.Is(err, io.EOF) {
			f.err = err
		}
		close(f.ordered)
	}
	return j
}

func (f *feed) fill() error {
	for f.current != nil && f.current.batch.Len() < f.most && f.current.batch.Bytes() < batchBytes {
		record, err := f.reader.Next()
		if err != nil || f.current == nil {
			return err
		}
		f.stamper.stamp(record)
		AddTo(&f.current.batch, record)
	}
	return nil
}

// sendEarly keeps records from waiting in a batch while the input is silent.
// It is called from within the reader's Next.
func (f *feed) sendEarly() {
	if f.current == nil || f.current.batch.Len() == 0 {
		return
	}
	if j := f.send(); j != nil {
		j.extracted <- j.batch.Extract(f.plugin)
		f.takeFree()
	}
}

// takeFree sets f.current, unless ctx ends.
func (f *feed) takeFree() {
	if f.ctx.Err() != nil {
		return
	}
	select {
	case f.current = <-f.free:
	case <-f.ctx.Done():
	}
}

// send gives the current job its place in the order and returns it, or nil if ctx has ended.
func (f *feed) send() *job {
	j := f.current
	if f.current = nil; j == nil || f.ahead.Acquire(f.ctx, j.weight()) != nil {
		return nil
	}
	j.notes, f.notes = f.notes, nil
	f.ordered <- j
	return j
}

// release hands back a job that the engine is done with.
func (f *feed) release(j *job) {
	f.ahead.Release(j.weight())
	if j.batch.Bytes() > 4*batchBytes {
		j.batch = engine.Batch{} // or in time every job would keep buffers of that size
	}
	j.batch.Reset()
	f.free <- j
}

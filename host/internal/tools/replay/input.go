package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/driver"
)

// These say how many batches a replay reads ahead of the engine.
const (
	// aheadPerWorker evens out the engine's pace.
	aheadPerWorker = 8
	// aheadInFile gives the other cores work while the engine fires many windows. A pipe gets
	// less, because its reader always runs as far ahead as it may, and so falls out of the cache.
	aheadInFile = 64
)

// job is a batch, with the warnings that the reader gave while filling it.
type job = driver.Job[[]string]

// input cuts the records of a replay's file into batches.
//
// A batch ends when it is full, and also when a pipe falls silent, so that its records do not
// wait. The silence shows only deep inside the reader's Next, which cannot return half
// way through a record. So the reading runs in a coroutine, which can pause anywhere.
type input struct {
	reader     *Reader
	blocks     bool // reading may wait for input
	maxRecords int  // in a batch; 0 for the driver's limit

	resume func() (struct{}, bool) // runs the coroutine until it has filled job
	yield  func(struct{}) bool     // pauses it
	stop   func()

	job      *job // being filled; nil outside read
	warnings []string
	err      error // why the coroutine has ended
}

// openInput reads as much of a source's file as it takes to tell its format. The caller ends ctx, and then calls stop.
func (r *Replay) openInput(ctx context.Context, source int, file File) (*input, error) {
	in := &input{blocks: mayBlock(file.Input), maxRecords: r.BatchRecords}
	if in.blocks {
		file.Input = newAsyncReader(ctx, file.Input, in.beforeWait)
	}
	var err error
	in.reader, err = NewReader(&r.Pipeline.Pipeline, source, file, func(warning string) { in.warnings = append(in.warnings, warning) })
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file.Name, err)
	}
	in.resume, in.stop = iter.Pull(in.fillBatches)
	return in, nil
}

// newDriver returns the loop that extracts the input's batches, and hands them to process in order.
func (in *input) newDriver(plugin engine.Plugin, workers int, process func(*job) error) *driver.Driver[[]string] {
	workers = cmp.Or(workers, runtime.GOMAXPROCS(0))
	ahead := aheadPerWorker * workers
	if !in.blocks {
		ahead = max(ahead, aheadInFile)
	}
	return driver.New(driver.Config[[]string]{
		Read:       in.read,
		Extract:    func(j *job) error { return j.Batch().Extract(plugin) },
		Process:    process,
		ReadBlocks: in.blocks,
		Workers:    workers,
		ReadAhead:  ahead,
	})
}

// nameReadError adds a file's name to the error of a driver, if reading has failed.
func nameReadError(name string, err error) error {
	if _, ok := errors.AsType[*driver.ReadError](err); ok {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return err
}

// read is the driver's Read. An error is returned by the next call, so that the records before it are processed.
func (in *input) read(j *job) error {
	if in.err != nil {
		return in.err
	}
	in.job = j
	in.resume()
	j.Data = in.warnings
	in.job, in.warnings = nil, nil
	return nil
}

// fillBatches is the body of the coroutine.
func (in *input) fillBatches(yield func(struct{}) bool) {
	in.yield = yield
	for in.err == nil {
		record, err := in.reader.Next()
		if err != nil || in.err != nil {
			in.err = cmp.Or(in.err, err)
			return
		}
		batch := in.job.Batch()
		AddTo(batch, record)
		if driver.Full(batch) || batch.Len() == in.maxRecords {
			in.endBatch()
		}
	}
}

func (in *input) beforeWait() {
	if in.job != nil && in.job.Batch().Len() > 0 {
		in.endBatch()
	}
}

// endBatch returns when there is a new job to fill, or when the coroutine is being stopped.
func (in *input) endBatch() {
	if !in.yield(struct{}{}) {
		in.err = context.Canceled
	}
}

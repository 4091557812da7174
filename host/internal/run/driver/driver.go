// Package driver has the loop that moves records into an engine: it reads
// batches one at a time, extracts them in parallel, and processes them in the
// order in which they were read. The commands serve, replay, test and tune all
// use it, and differ only in the functions of their [Config].
//
//	workers:             Read 1 → Extract 1    Read 3 → Extract 3
//	                          Read 2 → Extract 2
//	engine's goroutine:                    Process 1 → Process 2 → Process 3
//
// The same workers run the engine's add, merge and finish calls: see [Driver.Begin].
package driver

import (
	"cmp"
	"context"
	"runtime"
	"sync"
)

// Config says where a driver's batches come from and where they go. T is
// whatever the caller wants to keep with each batch.
type Config[T any] struct {
	// Read fills the next job, and may leave its batch empty. It returns io.EOF at
	// the end of the input. A job is dropped if Read returns any error. Calls come
	// from several goroutines, but never overlap.
	Read func(*Job[T]) error
	// Extract has the plugin extract a job's batch. It runs for several jobs at once.
	Extract func(*Job[T]) error
	// Process hands an extracted job to the engine, on the goroutine that called Run.
	Process func(*Job[T]) error

	// ReadBlocks says that Read may wait for input, as it does on a stream or a
	// pipe. The engine's goroutine then never calls it, so that no result waits too.
	ReadBlocks bool
	// Receive is for a caller that has other events to handle on the engine's
	// goroutine. If it is set, the driver calls it to get each job, and it returns
	// nil once jobs is closed. It may be set only together with ReadBlocks.
	Receive func(jobs <-chan *Job[T]) (*Job[T], error)

	// Workers is the number of cores to use. The default is GOMAXPROCS. With 1,
	// and without ReadBlocks, the driver starts no goroutine.
	Workers int
	// ReadAhead is the most jobs that may be read and not yet processed. The default is two for each worker, and at least four.
	ReadAhead int
}

// Driver runs the loop for one engine. Its methods are for the engine's goroutine.
//
// It has no fixed pool of goroutines. A worker is started when there is a task
// for it, and exits when there is none, so an idle pipeline costs only the one
// goroutine that waits in Read. The engine's goroutine also runs tasks whenever
// it would otherwise wait. That keeps the number of busy goroutines near the number
// of cores; with more, Go would leave the engine waiting behind less urgent work.
//
// A panic in a task becomes a fatal error, which stops only this pipeline.
type Driver[T any] struct {
	config     Config[T]
	maxWorkers int
	jobs       chan *Job[T]  // has room for ReadAhead jobs, and is closed by the last read
	readDone   chan struct{} // tells the engine's goroutine that it may read; nil if ReadBlocks
	group      sync.WaitGroup

	mu         sync.Mutex
	ctx        context.Context // nil unless the input may be read: before Run, after it, and after the last read
	readErr    error           // set before jobs is closed
	reading    bool            // a call of Read is under way
	workers    int
	calls      []func() // the engine's plugin calls that have not started, oldest first
	aheadJobs  int      // the jobs that have been read and not yet processed
	aheadBytes int      // the size of their batches
}

// New returns a driver that has not started to read.
func New[T any](c Config[T]) *Driver[T] {
	c.Workers = cmp.Or(c.Workers, runtime.GOMAXPROCS(0))
	c.ReadAhead = cmp.Or(c.ReadAhead, max(4, 2*c.Workers))
	d := &Driver[T]{config: c, maxWorkers: c.Workers, jobs: make(chan *Job[T], c.ReadAhead)}
	if !c.ReadBlocks {
		d.maxWorkers-- // the engine's goroutine counts as one
		d.readDone = make(chan struct{}, 1)
	}
	return d
}

// ReadError is the reason why the input stopped before its end. Every job that
// was read before it has been processed, so the engine's state is still valid.
type ReadError struct{ Err error }

func (e *ReadError) Error() string { return e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }

// Run processes the input to its end, or to the first error. If Read fails or
// ctx ends, Run first processes the jobs that were already read, and then returns
// a [*ReadError]. Call it only once, and call [Driver.Wait] afterwards.
func (d *Driver[T]) Run(ctx context.Context) error {
	d.mu.Lock()
	d.ctx = ctx
	d.startWorker()
	d.mu.Unlock()
	defer d.stopReading()

	for {
		job, err := d.receive()
		if err != nil {
			return err
		}
		if job == nil {
			return d.readErr
		}
		if err := d.awaitExtraction(job); err != nil {
			return err
		}
		if err := d.config.Process(job); err != nil {
			return err
		}
		d.release(job)
	}
}

// Wait returns when every worker has exited. If Read may be waiting for input, the caller must interrupt it first.
func (d *Driver[T]) Wait() { d.group.Wait() }

func (d *Driver[T]) receive() (*Job[T], error) {
	if d.config.Receive != nil {
		return d.config.Receive(d.jobs)
	}
	return workUntil(d, d.jobs), nil
}

func (d *Driver[T]) awaitExtraction(job *Job[T]) error {
	if job.extracted == nil {
		return d.extract(job)
	}
	return workUntil(d, job.extracted)
}

// release makes room for another job to be read.
func (d *Driver[T]) release(job *Job[T]) {
	job.recycle()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.aheadJobs--
	d.aheadBytes -= job.bytes
	d.startWorker()
}

func (d *Driver[T]) stopReading() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ctx = nil
}

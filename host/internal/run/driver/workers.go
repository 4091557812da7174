package driver

import (
	"context"
	"io"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// Begin returns the value for [engine.Options.Begin], which lets the workers run
// the engine's calls of plugin. It works before and after Run as well. With only
// one worker it is nil, and the engine makes its own calls.
func (d *Driver[T]) Begin(plugin engine.Plugin) engine.Begin {
	if d.config.Workers == 1 {
		return nil
	}
	return func(op abi.Op, request, reply []byte) func() ([]byte, error) {
		done := make(chan error, 1)
		d.queueCall(func() {
			done <- fatal.Guard(func() (err error) {
				reply, err = plugin.Call(op, request, reply)
				return err
			})
		})
		return func() ([]byte, error) {
			err := workUntil(d, done)
			return reply, err
		}
	}
}

func (d *Driver[T]) queueCall(call func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call)
	d.startWorker()
}

// startWorker starts a worker if there is a task for one and the limit allows it. The caller holds d.mu.
func (d *Driver[T]) startWorker() {
	if d.workers < d.maxWorkers && (len(d.calls) > 0 || d.canRead()) {
		d.workers++
		d.group.Go(d.work)
	}
}

// work runs tasks until there are none. It holds d.mu from finding no task until
// it no longer counts as a worker, so a task that comes later starts a new one.
func (d *Driver[T]) work() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for found := true; found; {
		found = d.runCall() || d.runRead()
	}
	d.workers--
}

// workUntil receives a value on the engine's goroutine, and runs tasks for as long as there is none.
func workUntil[T, V any](d *Driver[T], from <-chan V) V {
	for len(from) == 0 {
		d.mu.Lock()
		found := d.runCall() || !d.config.ReadBlocks && d.runRead()
		d.mu.Unlock()
		if found {
			continue
		}
		select {
		case value := <-from:
			return value
		case <-d.readDone:
		}
	}
	return <-from
}

// runCall makes the oldest of the engine's calls, and reports whether there was one. These
// come before reading, because the engine waits for them. The caller holds d.mu, which is released during the call.
func (d *Driver[T]) runCall() bool {
	if len(d.calls) == 0 {
		return false
	}
	call := d.calls[0]
	d.calls[0] = nil
	d.calls = d.calls[1:]
	d.mu.Unlock()
	call()
	d.mu.Lock()
	return true
}

func (d *Driver[T]) canRead() bool {
	return d.ctx != nil && !d.reading && d.aheadJobs < d.config.ReadAhead && d.aheadBytes < maxAheadBytes
}

// runRead reads a job and queues it for the engine, and reports whether it was possible to read.
// It then extracts the job, while the records are still in this core's cache, and lets another
// goroutine read the next. The caller holds d.mu, which is released during both steps.
func (d *Driver[T]) runRead() bool {
	if !d.canRead() {
		return false
	}
	ctx := d.ctx
	d.reading = true
	d.mu.Unlock()
	job, err := d.read(ctx)
	d.mu.Lock()
	d.reading = false
	if err != nil {
		d.endInput(err)
		return true
	}

	d.aheadJobs++
	d.aheadBytes += job.bytes
	d.jobs <- job
	select {
	case d.readDone <- struct{}{}:
	default:
	}
	if job.extracted != nil {
		d.startWorker()
		d.mu.Unlock()
		job.extracted <- d.extract(job)
		d.mu.Lock()
	}
	return true
}

func (d *Driver[T]) read(ctx context.Context) (*Job[T], error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	job := &Job[T]{}
	if err := fatal.Guard(func() error { return d.config.Read(job) }); err != nil {
		return nil, err
	}
	job.bytes = job.Batch().Bytes()
	if job.bytes >= smallBatchBytes {
		job.extracted = make(chan error, 1)
	}
	return job, nil
}

func (d *Driver[T]) endInput(err error) {
	if err != io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure, such as a closed connection
		d.readErr = &ReadError{err}
	}
	d.ctx = nil
	close(d.jobs)
}

func (d *Driver[T]) extract(job *Job[T]) error {
	return fatal.Guard(func() error { return d.config.Extract(job) })
}

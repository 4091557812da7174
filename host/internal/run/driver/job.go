package driver

import (
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// Job is one batch on its way from the input to the engine.
type Job[T any] struct {
	Data T // the caller's own

	batch     *engine.Batch
	bytes     int        // the batch's size when it was read
	extracted chan error // receives the outcome; nil for a small batch, which the engine's goroutine extracts
}

// batches is shared by all pipelines, so that an idle one holds no buffers.
var batches = sync.Pool{New: func() any { return &engine.Batch{} }}

// Batch returns the job's batch, which is valid until Process returns. The first
// call takes it from a pool, so a Read that waits for input should not call it before it has a record.
func (j *Job[T]) Batch() *engine.Batch {
	if j.batch == nil {
		j.batch = batches.Get().(*engine.Batch)
	}
	return j.batch
}

// Keep hands the batch over to the caller, so that it stays valid after Process returns.
func (j *Job[T]) Keep() *engine.Batch {
	batch := j.Batch()
	j.batch = nil
	return batch
}

func (j *Job[T]) recycle() {
	if j.batch != nil && j.bytes <= maxPooledBytes {
		j.batch.Reset()
		batches.Put(j.batch)
	}
	j.batch = nil
}

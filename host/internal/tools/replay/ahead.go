package replay

import (
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	// jobsPerWorker evens out the engine's pace.
	jobsPerWorker = 8
	// fileJobs gives the other cores work while the engine fires many windows. At other times few of them
	// are in use, since the engine's goroutine extracts only when it has caught up. That is not so for a pipe.
	fileJobs = 64
	// aheadBytes stops the reading when single records are far larger than a batch.
	aheadBytes = 3 * limit.RecordBytes
)

// job is a batch on its way round: filled, extracted, processed, free again.
type job struct {
	batch     engine.Batch
	notes     []string // from the reader
	extracted chan error
}

// readAhead holds the free jobs, and so bounds what lies between the reader and the engine.
type readAhead struct {
	mu    sync.Mutex
	bytes int           // in the jobs that have been filled
	free  []*job        // the last is the likeliest to be in a cache
	freed chan struct{} // closed by the next release; nil if nobody waits
}

func newReadAhead(jobs int) *readAhead {
	a := &readAhead{}
	for range jobs {
		a.free = append(a.free, &job{extracted: make(chan error, 1)})
	}
	return a
}

// take returns an empty job, or else a channel that is closed when there may be one.
func (a *readAhead) take() (j *job, retry <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := len(a.free) - 1; last >= 0 && a.bytes < aheadBytes {
		j, a.free = a.free[last], a.free[:last]
		return j, nil
	}
	if a.freed == nil {
		a.freed = make(chan struct{})
	}
	return nil, a.freed
}

// filled counts a job's bytes until it is released.
func (a *readAhead) filled(j *job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes += j.batch.Bytes()
}

// release hands back a job that the engine is done with.
func (a *readAhead) release(j *job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes -= j.batch.Bytes()
	if j.batch.Bytes() > 4*batchBytes {
		j.batch = engine.Batch{} // or in time every job would keep buffers of that size
	}
	j.batch.Reset()
	if a.free = append(a.free, j); a.freed != nil {
		close(a.freed)
		a.freed = nil
	}
}

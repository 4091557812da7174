package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// A batch is large enough to make a call into the guest cheap, and small enough to stay in a core's cache.
const batchRecords, batchBytes = 4096, 64 << 10

// feed turns the input into extracted batches. Workers take turns to read a
// batch, and each extracts the one that it has read, which is still in its core's cache.
type feed struct {
	ctx     context.Context
	plugin  engine.Plugin // set before the first extract
	stalls  bool          // reading may wait for input
	most    int           // records in a batch
	ahead   *readAhead
	ordered chan *job // has room for every job; closed by the read that meets the end of the input or of ctx

	reading  sync.Mutex // guards the rest
	reader   *records.Reader
	metadata *metadataSetter
	current  *job // being filled
	notes    []string
	ended    bool
	err      error // why, unless the input has ended
}

func newFeed(ctx context.Context, r *Replay, workers int) (*feed, error) {
	jobs, stalls := jobsPerWorker*workers, mayBlock(r.Input)
	if !stalls {
		jobs = max(jobs, fileJobs)
	}
	f := &feed{
		ctx: ctx, stalls: stalls, most: cmp.Or(r.BatchRecords, batchRecords),
		ahead: newReadAhead(jobs), ordered: make(chan *job, jobs), metadata: newMetadataSetter(&r.Pipeline.Pipeline, r.Arrival),
	}
	input := r.Input
	if f.stalls {
		input = newAsyncReader(ctx, input, f.sendEarly)
	}
	var err error
	f.reader, err = records.NewReader(input, records.Options{
		Name: r.Name, Format: r.Format, Decimal: r.Decimal, Fields: fieldsOf(&r.Pipeline.Pipeline, f.metadata.paths()),
		Note: func(message string) { f.notes = append(f.notes, message) },
	})
	return f, err
}

// extract reads and extracts a batch. If it cannot, retry says when to try again, and is nil after the end.
func (f *feed) extract() (did bool, retry <-chan struct{}) {
	j, retry := f.read()
	if j != nil {
		j.extracted <- j.batch.Extract(f.plugin)
	}
	return j != nil, retry
}

// read returns the next job, which is already in f.ordered.
func (f *feed) read() (j *job, retry <-chan struct{}) {
	f.reading.Lock()
	defer f.reading.Unlock()
	if f.ended {
		return nil, nil
	}
	if f.current, retry = f.ahead.take(); f.current == nil && f.ctx.Err() == nil {
		return nil, retry
	}
	err := cmp.Or(f.fill(), f.ctx.Err())
	j = f.send()
	if f.ended = err != nil; f.ended {
		if !errors.Is(err, io.EOF) {
			f.err = err
		}
		close(f.ordered)
	}
	return j, nil
}

func (f *feed) fill() error {
	for f.current != nil && f.current.batch.Len() < f.most && f.current.batch.Bytes() < batchBytes {
		record, err := f.reader.Next()
		if err != nil || f.current == nil {
			return err
		}
		f.metadata.set(record)
		AddTo(&f.current.batch, record)
	}
	return nil
}

// sendEarly keeps records from waiting in a batch while the input is silent.
// It is called from within the reader's Next, and leaves no current job if ctx ends.
func (f *feed) sendEarly() {
	if f.current == nil || f.current.batch.Len() == 0 {
		return
	}
	j := f.send()
	j.extracted <- j.batch.Extract(f.plugin)
	for f.ctx.Err() == nil {
		var retry <-chan struct{}
		if f.current, retry = f.ahead.take(); f.current != nil {
			return
		}
		select {
		case <-retry:
		case <-f.ctx.Done():
		}
	}
}

// send gives the current job, if there is one, its place in the order and returns it.
func (f *feed) send() *job {
	j := f.current
	if f.current = nil; j != nil {
		j.notes, f.notes = f.notes, nil
		f.ahead.filled(j)
		f.ordered <- j
	}
	return j
}

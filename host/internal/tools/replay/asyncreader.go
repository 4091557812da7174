package replay

import (
	"context"
	"io"
	"io/fs"
)

// mayBlock reports whether r is anything but a file on disk.
func mayBlock(r io.Reader) bool {
	file, ok := r.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err != nil || !info.Mode().IsRegular()
}

// Interruptible returns a reader of r that stops waiting when ctx ends.
func Interruptible(ctx context.Context, r io.Reader) io.Reader {
	if !mayBlock(r) {
		return r
	}
	return newAsyncReader(ctx, r, func() {})
}

// asyncReader reads a pipe on a goroutine of its own. Its Read can therefore tell when it is about to wait, and can
// stop waiting when ctx ends. A read of standard input cannot be interrupted, so that goroutine may outlive ctx until
// its read returns.
type asyncReader struct {
	ctx        context.Context
	beforeWait func()
	chunks     chan chunk
	chunk
}

type chunk struct {
	data []byte
	err  error
}

const (
	chunkBytes   = 64 << 10 // what a pipe holds on Linux
	queuedChunks = 8
)

func newAsyncReader(ctx context.Context, src io.Reader, beforeWait func()) *asyncReader {
	r := &asyncReader{ctx: ctx, beforeWait: beforeWait, chunks: make(chan chunk, queuedChunks)}
	go func() {
		// Two more buffers are needed than the queue holds: one is being filled, and one is being read.
		buffers := make([][chunkBytes]byte, queuedChunks+2)
		for i := 0; ; i = (i + 1) % len(buffers) {
			n, err := src.Read(buffers[i][:])
			select {
			case r.chunks <- chunk{buffers[i][:n], err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return r
}

func (r *asyncReader) Read(into []byte) (int, error) {
	for len(r.data) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		if len(r.chunks) == 0 {
			r.beforeWait()
		}
		select {
		case r.chunk = <-r.chunks:
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		}
	}
	n := copy(into, r.data)
	r.data = r.data[n:]
	return n, nil
}

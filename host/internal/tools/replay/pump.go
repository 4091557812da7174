package replay

import (
	"context"
	"io"
	"io/fs"
)

// mayStall reports whether r is anything but a file on disk.
func mayStall(r io.Reader) bool {
	file, ok := r.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err != nil || !info.Mode().IsRegular()
}

// Interruptible returns a reader of r that stops waiting when ctx ends.
func Interruptible(ctx context.Context, r io.Reader) io.Reader {
	if !mayStall(r) {
		return r
	}
	return newPump(ctx, r, func() {})
}

// pump reads a pipe on a goroutine of its own, so that its reader can tell when
// it is about to wait, and can stop waiting. A read of standard input cannot be
// interrupted, so that goroutine may outlive ctx until its read returns.
type pump struct {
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

func newPump(ctx context.Context, src io.Reader, beforeWait func()) *pump {
	p := &pump{ctx: ctx, beforeWait: beforeWait, chunks: make(chan chunk, queuedChunks)}
	go func() {
		// Besides those in the queue, one is being filled and one emptied.
		buffers := make([][chunkBytes]byte, queuedChunks+2)
		for i := 0; ; i = (i + 1) % len(buffers) {
			n, err := src.Read(buffers[i][:])
			select {
			case p.chunks <- chunk{buffers[i][:n], err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return p
}

func (p *pump) Read(into []byte) (int, error) {
	for len(p.data) == 0 {
		if p.err != nil {
			return 0, p.err
		}
		if len(p.chunks) == 0 {
			p.beforeWait()
		}
		select {
		case p.chunk = <-p.chunks:
		case <-p.ctx.Done():
			return 0, p.ctx.Err()
		}
	}
	n := copy(into, p.data)
	p.data = p.data[n:]
	return n, nil
}

package replay

import "io"

// backgroundBytes is large enough to pay for starting a goroutine, and small enough to stay in a core's cache.
const backgroundBytes = 256 << 10

// backgroundWriter is a buffered writer that writes a full buffer on another goroutine while the next is filled. The engine's
// goroutine limits a replay with many results, and would otherwise wait for each write. docs/performance.md has what it gains.
type backgroundWriter struct {
	w                io.Writer
	filling, writing []byte
	written          chan error // nil unless a write is under way
	err              error      // the first error, which every later call returns
}

func (b *backgroundWriter) Write(p []byte) (int, error) {
	b.filling = append(b.filling, p...)
	if len(b.filling) >= backgroundBytes {
		b.startWrite()
	}
	return len(p), b.err
}

func (b *backgroundWriter) startWrite() {
	b.wait()
	b.filling, b.writing = b.writing[:0], b.filling
	if b.err != nil {
		return
	}
	w, data, written := b.w, b.writing, make(chan error, 1)
	b.written = written
	go func() {
		_, err := w.Write(data)
		written <- err
	}()
}

func (b *backgroundWriter) wait() {
	if b.written != nil {
		b.err, b.written = <-b.written, nil
	}
}

// Flush returns when everything has been written.
func (b *backgroundWriter) Flush() error {
	b.wait()
	if b.err == nil && len(b.filling) > 0 {
		_, b.err = b.w.Write(b.filling)
	}
	b.filling = b.filling[:0]
	return b.err
}

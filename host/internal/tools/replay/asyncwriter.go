package replay

import "io"

// asyncWriteBytes is large enough to pay for starting a goroutine, and small enough to stay in a core's cache.
const asyncWriteBytes = 256 << 10

// asyncWriter is a buffered writer that writes a full buffer on another
// goroutine while the next is filled. When a step fires a million windows,
// writing them costs half as much as working them out.
type asyncWriter struct {
	w                io.Writer
	filling, writing []byte
	written          chan error // nil unless a write is under way
	err              error      // the first error, which every later call returns
}

func (a *asyncWriter) Write(p []byte) (int, error) {
	a.filling = append(a.filling, p...)
	if len(a.filling) >= asyncWriteBytes {
		a.start()
	}
	return len(p), a.err
}

func (a *asyncWriter) start() {
	a.wait()
	a.filling, a.writing = a.writing[:0], a.filling
	if a.err != nil {
		return
	}
	w, data, written := a.w, a.writing, make(chan error, 1)
	a.written = written
	go func() {
		_, err := w.Write(data)
		written <- err
	}()
}

func (a *asyncWriter) wait() {
	if a.written != nil {
		a.err, a.written = <-a.written, nil
	}
}

// Flush returns when all has been written.
func (a *asyncWriter) Flush() error {
	a.wait()
	if a.err == nil && len(a.filling) > 0 {
		_, a.err = a.w.Write(a.filling)
	}
	a.filling = a.filling[:0]
	return a.err
}

package replay

import "io"

// behindBytes is large enough to pay for starting a goroutine, and small enough to stay in a core's cache.
const behindBytes = 256 << 10

// writeBehind is a buffered writer that writes a full buffer on another
// goroutine while the next is filled. When a step fires a million windows,
// writing them costs half as much as working them out.
type writeBehind struct {
	w                io.Writer
	filling, writing []byte
	written          chan error // nil unless a write is under way
	err              error      // the first; it stays
}

func (b *writeBehind) Write(p []byte) (int, error) {
	if b.filling = append(b.filling, p...); len(b.filling) >= behindBytes {
		b.start()
	}
	return len(p), b.err
}

func (b *writeBehind) start() {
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

func (b *writeBehind) wait() {
	if b.written != nil {
		b.err, b.written = <-b.written, nil
	}
}

// Flush returns when all has been written.
func (b *writeBehind) Flush() error {
	if b.wait(); b.err == nil && len(b.filling) > 0 {
		_, b.err = b.w.Write(b.filling)
	}
	b.filling = b.filling[:0]
	return b.err
}

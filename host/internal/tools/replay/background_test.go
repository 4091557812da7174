package replay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestBackgroundWriterKeepsTheOrder(t *testing.T) {
	var got, want bytes.Buffer
	b := &backgroundWriter{w: &got}
	for i := 0; want.Len() < 5*backgroundBytes+100; i++ {
		fmt.Fprintln(io.MultiWriter(b, &want), i)
	}
	if err := b.Flush(); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("%d of %d bytes were written, or not in order: %v", got.Len(), want.Len(), err)
	}
}

func TestBackgroundWriterReportsAnEarlierError(t *testing.T) {
	r, w := io.Pipe()
	full := errors.New("the disk is full")
	r.CloseWithError(full)
	b := &backgroundWriter{w: w}
	_, _ = b.Write(make([]byte, backgroundBytes))
	if err := b.Flush(); !errors.Is(err, full) {
		t.Errorf("Flush: got %v", err)
	}
	if _, err := b.Write([]byte("more")); !errors.Is(err, full) {
		t.Errorf("Write: got %v", err)
	}
}

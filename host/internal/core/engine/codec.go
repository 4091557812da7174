package engine

import (
	"encoding/binary"
	"errors"
)

// encoder and decoder hold the few forms that a snapshot is made of: varints,
// and bytes after their length.
type encoder []byte

func (w *encoder) uint(n uint64) { *w = binary.AppendUvarint(*w, n) }

func (w *encoder) ints(ns ...int64) {
	for _, n := range ns {
		*w = binary.AppendVarint(*w, n)
	}
}

func (w *encoder) bytes(b []byte) { *w = append(binary.AppendUvarint(*w, uint64(len(b))), b...) }

func (w *encoder) flags(set ...bool) {
	var bits uint64
	for i, on := range set {
		if on {
			bits |= 1 << i
		}
	}
	w.uint(bits)
}

// decoder gives zero values from its first error on.
type decoder struct {
	rest []byte
	err  error
}

var errGarbled = errors.New("it is garbled")

func (r *decoder) fail(err error) {
	r.rest = nil
	if r.err == nil {
		r.err = err
	}
}

func (r *decoder) uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.fail(errGarbled)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *decoder) ints(into ...*int64) {
	for _, n := range into {
		zigzag := r.uint()
		*n = int64(zigzag>>1) ^ -int64(zigzag&1)
	}
}

// count reads the length of a list. Each element takes a byte or more, so a
// false length cannot make the caller allocate out of proportion.
func (r *decoder) count() int {
	n := r.uint()
	if n > uint64(len(r.rest)) {
		r.fail(errGarbled)
		return 0
	}
	return int(n)
}

func (r *decoder) bytes() []byte {
	n := r.count()
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *decoder) flags(into ...*bool) {
	bits := r.uint()
	if bits>>len(into) != 0 {
		r.fail(errGarbled)
	}
	for i, on := range into {
		*on = bits>>i&1 != 0
	}
}

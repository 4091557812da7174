package rewrite

import (
	"encoding/binary"
	"fmt"
)

// reader decodes the binary format. The first error sticks and empties the
// reader, and every later read gives zero, so callers check once, at the end.
type reader struct {
	buf []byte
	pos int
	err error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	r.pos = len(r.buf)
}

func (r *reader) malformed(format string, args ...any) {
	r.fail("not valid Wasm: "+format, args...)
}

func (r *reader) atMost(n uint64, most int, what string) {
	if n > uint64(most) {
		r.fail("too big: %d %s, and the limit is %d", n, what, most)
	}
}

func (r *reader) more() bool { return r.pos < len(r.buf) }

func (r *reader) byte() byte {
	if r.pos >= len(r.buf) {
		r.malformed("it ends too soon")
		return 0
	}
	r.pos++
	return r.buf[r.pos-1]
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.buf)-r.pos) {
		r.malformed("it ends too soon")
		return nil
	}
	r.pos += int(n)
	return r.buf[r.pos-int(n) : r.pos]
}

func (r *reader) sized() []byte { return r.bytes(r.u32()) }

func (r *reader) u32() uint32 {
	var v uint32
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if shift == 28 && b > 0x0f {
			r.malformed("an integer is too long")
			return 0
		}
		v |= uint32(b&0x7f) << shift
		if b < 0x80 {
			return v
		}
	}
}

func (r *reader) signed(bits int) int64 {
	var v int64
	for shift := 0; shift < bits; shift += 7 {
		b := r.byte()
		v |= int64(b&0x7f) << shift
		if b < 0x80 {
			if b&0x40 != 0 {
				v |= -1 << (shift + 7)
			}
			return v
		}
	}
	r.malformed("an integer is too long")
	return 0
}

// count reads the length of a vector, whose entries take a byte or more each.
func (r *reader) count(most int, what string) int {
	n := r.u32()
	r.atMost(uint64(n), most, what)
	if r.err == nil && int(n) > len(r.buf)-r.pos {
		r.malformed("it declares %d %s and holds fewer", n, what)
	}
	if r.err != nil {
		return 0
	}
	return int(n)
}

// index reads a reference to one of n things. This check is what keeps a guest
// from the globals and functions that the rewriter adds behind its own.
func (r *reader) index(n int, what string) uint32 {
	i := r.u32()
	if uint64(i) >= uint64(n) {
		r.malformed("there is no %s %d", what, i)
		return 0
	}
	return i
}

func (r *reader) unsupported(what string, code uint32) {
	r.fail("unsupported %s %#x: build the plugin for WebAssembly 2.0, without later proposals", what, code)
}

func (r *reader) valueType() byte {
	t := r.byte()
	if typeNames[t] == "" {
		r.unsupported("value type", uint32(t))
	}
	return t
}

func (r *reader) refType() byte {
	t := r.byte()
	if t != typeFuncref && t != typeExternref {
		r.unsupported("reference type", uint32(t))
	}
	return t
}

func (r *reader) zero(what string) {
	if b := r.byte(); b != 0 {
		r.unsupported(what, uint32(b))
	}
}

func appendU32[T int | uint32](dst []byte, v T) []byte {
	return binary.AppendUvarint(dst, uint64(v))
}

func appendSigned(dst []byte, v int64) []byte {
	for v < -64 || v > 63 {
		dst = append(dst, byte(v)|0x80)
		v >>= 7
	}
	return append(dst, byte(v)&0x7f)
}

func appendSized[T string | []byte](dst []byte, contents T) []byte {
	return append(appendU32(dst, len(contents)), contents...)
}

package aggregate

import (
	"encoding/binary"
	"math"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

var le = binary.LittleEndian

// reader reads an event's value or an accumulator. Past the end it gives zeros, and failed is set.
type reader struct {
	bytes  []byte
	i      int
	failed bool

	scratch *scratch // set if bytes is the start of its list of events
}

func (r *reader) start(bytes []byte) { r.bytes, r.i, r.failed = bytes, 0, false }

// done reports whether everything was read, and was what it had to be.
func (r *reader) done() bool { return !r.failed && r.i == len(r.bytes) }

// take skips the next byte if it is the given tag.
func (r *reader) take(tag byte) bool {
	found := r.i < len(r.bytes) && r.bytes[r.i] == tag
	if found {
		r.i++
	}
	return found
}

func (r *reader) expect(tag byte) { r.failed = !r.take(tag) || r.failed }

func (r *reader) next(size int) []byte {
	if r.i+size > len(r.bytes) {
		r.failed = true
		return make([]byte, size)
	}
	r.i += size
	return r.bytes[r.i-size : r.i]
}

func (r *reader) count() int     { return int(le.Uint32(r.next(4))) }
func (r *reader) word() uint64   { return le.Uint64(r.next(8)) }
func (r *reader) float() float64 { return math.Float64frombits(r.word()) }

func (r *reader) frame() []byte {
	frame, rest, ok := abi.Next(r.bytes[r.i:])
	r.i, r.failed = len(r.bytes)-len(rest), r.failed || !ok
	return frame
}

// text reads tagText and a frame.
func (r *reader) text() []byte {
	r.expect(tagText)
	return r.frame()
}

func (r *reader) number() number.Number {
	n, size := number.Read(r.bytes[r.i:])
	r.i, r.failed = r.i+size, r.failed || size == 0
	return n
}

func appendFloat(dst []byte, f float64) []byte { return le.AppendUint64(dst, number.FloatBits(f)) }

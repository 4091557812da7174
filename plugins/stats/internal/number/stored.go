package number

import (
	"encoding/binary"
	"math"
	"math/big"
)

var le = binary.LittleEndian

// The first byte of a stored number, its tag, says what follows. Checkpoints hold these bytes. Lesser tags are left to the caller.
const (
	tagFloat = 32 // a float64
	tagLong  = 33 // a byte each for the scale, the sign (1 if negative) and a count, and then that many bytes of digits, big-endian

	// TagShort, plus the scale, is followed by the digits as an int64.
	TagShort = 64
	// ShortSize is the size of such a number, with its tag.
	ShortSize = 1 + 8
)

// Append appends n in its stored form.
func (n Number) Append(dst []byte) []byte {
	switch {
	case n.long != nil:
		digits, sign := n.long.Bytes(), byte(0)
		if n.Sign() < 0 {
			sign = 1
		}
		return append(append(dst, tagLong, byte(n.scale), sign, byte(len(digits))), digits...)
	case n.IsFloat():
		return le.AppendUint64(append(dst, tagFloat), uint64(n.short))
	}
	return le.AppendUint64(append(dst, TagShort+byte(n.scale)), uint64(n.short))
}

// Read reads the stored number at the start of b. The size is 0 if there is none.
func Read(b []byte) (n Number, size int) {
	switch {
	case len(b) < ShortSize:
	case b[0] >= TagShort:
		return Number{short: int64(le.Uint64(b[1:])), scale: int(b[0] - TagShort)}, ShortSize
	case b[0] == tagFloat:
		return Float(math.Float64frombits(le.Uint64(b[1:]))), ShortSize
	case b[0] == tagLong && 4+int(b[3]) <= len(b):
		size = 4 + int(b[3])
		digits := new(big.Int).SetBytes(b[4:size])
		if b[2] == 1 {
			digits.Neg(digits)
		}
		return Number{long: digits, scale: int(b[1])}, size
	}
	return Number{}, 0
}

// FromWords returns the integer that three words hold in two's complement. That is how the first release stored long ones.
func FromWords(low, middle, high uint64) Number {
	digits := big.NewInt(int64(high))
	for _, word := range [...]uint64{middle, low} {
		digits.Add(digits.Lsh(digits, 64), new(big.Int).SetUint64(word))
	}
	return fromLong(digits, 0)
}

package field

import (
	"math/bits"
	"runtime"
	"unsafe"
)

// overrun is more than Read ever looks past the end of an object. What it sees
// there decides nothing, since a match must end within the object.
const overrun = 64

// canOverrun reports whether the bytes after doc lie in the same page of Wasm
// memory as its last, and so exist.
func canOverrun(doc []byte) bool {
	const page = 1 << 16
	last := uintptr(unsafe.Pointer(unsafe.SliceData(doc))) + uintptr(len(doc)) - 1
	return runtime.GOARCH == "wasm" && last%page < page-overrun
}

// load takes the machine to be little-endian, as Wasm is and every host that Wasmark builds for.
func load(text unsafe.Pointer, i int) uint64 { return *(*uint64)(unsafe.Add(text, i)) }

func skipDigits(text unsafe.Pointer, i, size int) int {
	for {
		if stops := digitStops(load(text, i)); stops != 0 || i > size {
			return i + bits.TrailingZeros64(stops)>>3
		}
		i += 8
	}
}

// eightDigits returns the number whose digits are the low halves of the bytes of w.
func eightDigits(w uint64) uint64 {
	w = (w & (0x0f * ones) * (10<<8 + 1)) >> 8
	w = (w & 0x00ff00ff00ff00ff * (100<<16 + 1)) >> 16
	return (w & 0x0000ffff0000ffff * (10000<<32 + 1)) >> 32
}

// Read checks that object is a JSON object, and fills in the reader's values.
// They refer to object, and hold until the next Read. After an error they are missing.
func (r *Reader) Read(object []byte) error {
	// This follows the layouts, and is one long function because in Wasm a call
	// in the loop would cost more than a step does. The parser is the plain version.
	r.doc = object
	r.decoded = r.decoded[:0]
	if len(r.layouts.steps) == 0 || uint(len(object)-1) >= maxSize {
		return r.parse()
	}
	text, size := unsafe.Pointer(unsafe.SliceData(object)), len(object)
	if !canOverrun(object) {
		if size > maxPadded {
			return r.parse()
		}
		r.padded = append(append(r.padded[:0], object...), make([]byte, overrun)...)
		text = unsafe.Pointer(unsafe.SliceData(r.padded))
	}

	s, i := unsafe.SliceData(r.layouts.steps), 0
match:
	for i < size {
		control := s.control
		if ((load(text, i)^s.head)|(load(text, i+int(control>>8&0xff))^s.tail))<<(control&63) != 0 {
			if s.other == 0 {
				break
			}
			s = s.plus(s.other)
			continue
		}
		i += int(control >> 16 & 0xff)
		if control&thenScalar == 0 {
			if control&thenEnd == 0 {
				s = s.plus(1)
				continue
			}
			if i != size {
				if !r.splitting || i > size || object[i-1] != '}' {
					break
				}
				r.doc = object[:i:i]
			}
			if l := &r.layouts; l.current != s.ending {
				l.current = s.ending
				for _, v := range l.endings[s.ending-1].absent {
					v.place = 0
				}
			}
			return nil
		}

		start, w := i, load(text, i)
		switch {
		case byte(w) == '"':
			marks := place(String) | plain
			for w ^= 0x40; ; w = load(text, i) { // the opening quote becomes a letter
				stops := stringStops(w)
				if stops == 0 {
					i += 8
					if i > size {
						break match
					}
					continue
				}
				shift := bits.TrailingZeros64(stops) & 56
				i += shift>>3 + 1
				if byte(w>>shift) == '"' {
					break
				}
				if byte(w>>shift) != '\\' || i > size {
					break match
				}
				marks, w = place(String), load(text, i)
				i++
				if byte(w) == 'u' && isHex(byte(w>>8)) && isHex(byte(w>>16)) && isHex(byte(w>>24)) && isHex(byte(w>>32)) {
					i += 4
				} else if unescape(byte(w)) == 0 {
					break match
				}
			}
			if control&thenKeep != 0 {
				s.into.place = marks.from(start+1, i-1)
			}

		case byte(w) <= '9':
			if byte(w) == '-' {
				i++
				w = load(text, i)
			}
			first, last, stops := i, w, digitStops(w)
			for stops == 0 {
				i += 8
				if i > size {
					break match
				}
				last = load(text, i)
				stops = digitStops(last)
			}
			shift := bits.TrailingZeros64(stops) & 56
			i += shift >> 3
			digits := i - first
			if byte(w)-'1' >= 9 && digits != 1 {
				break match
			}
			if next := byte(last >> shift); next != ',' {
				if next == '.' {
					point := i
					i = skipDigits(text, i+1, size)
					if i == point+1 || i > size {
						break match
					}
					next = byte(load(text, i))
				}
				if next|0x20 == 'e' {
					i++
					if byte(load(text, i)) == '+' || byte(load(text, i)) == '-' {
						i++
					}
					exponent := i
					i = skipDigits(text, i, size)
					if i == exponent {
						break match
					}
				}
			}
			if control&thenKeep == 0 {
				break
			}
			v, marks := s.into, place(Number)|plain
			if i-first == digits && digits <= 19 {
				leading := (digits-1)&7 + 1
				n := eightDigits(w << (uint(64-8*leading) & 63))
				for k := first + leading; k < i; k += 8 {
					n = n*1e8 + eightDigits(load(text, k))
				}
				// With a minus sign, first-start is 1 and the least int64 fits too.
				if minus := uint64(first - start); n < 1<<63+minus {
					v.whole, marks = int64((n^-minus)+minus), marks|whole
				}
			}
			v.place = marks.from(start, i)

		default:
			marks := place(Bool) | plain
			i += 4
			switch {
			case uint32(w) == 'n'|'u'<<8|'l'<<16|'l'<<24:
				marks = place(Null)
			case w<<24>>24 == 'f'|'a'<<8|'l'<<16|'s'<<24|'e'<<32:
				i++
			case uint32(w) != 't'|'r'<<8|'u'<<16|'e'<<24:
				break match
			}
			if control&thenKeep != 0 {
				s.into.place = marks.from(start, i)
			}
		}
		s = s.plus(1)
	}
	return r.parse()
}

package field

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

const (
	// maxSteps bounds the memory of a layout, at 12 KiB.
	maxSteps = 256
	// relearnEvery keeps one odd record from evicting the usual layout, and a
	// stream without one from paying to learn each record.
	relearnEvery = 16
)

// layout is a valid object with its scalars cut out: the text between them,
// to be compared a word at a time.
//
// Putting any scalar in place of another leaves a text valid and every name
// where it was. So an object that matches needs only its scalars checked, and
// gives the answers that the full parser would. Which layout is held changes
// how long a Read takes and nothing else.
type layout struct {
	steps   []step
	absent  []*span  // the values that this layout lacks
	unused  span     // where the scalars go that nobody asked for
	alike   []string // the lookalike of each value, once one was needed
	current bool     // the last object matched
	misses  uint
}

// step is up to 16 bytes of fixed text, and the scalar after them if into is set.
type step struct {
	text, mask [2]uint64
	size       int
	into       *span
}

func (l *layout) lookalikes() []string {
	if !l.current || len(l.alike) == 0 {
		return nil
	}
	return l.alike
}

// learn is given each valid object that did not match, with its values.
func (l *layout) learn(doc []byte, values []*Value) {
	if l.misses++; l.misses%relearnEvery != 1 {
		return
	}
	l.steps, l.absent, l.alike = l.steps[:0], l.absent[:0], l.alike[:0]
	placed, from := 0, 0
	for i := 0; i < len(doc) && len(l.steps) < maxSteps; {
		end, _, _ := scanScalar(doc, i)
		if end < 0 || at(doc, skipSpace(doc, end)) == ':' {
			i = max(end, i+1)
			continue
		}
		into := &l.unused
		for _, v := range values {
			if v.kind != Missing && v.start == i {
				into = &v.span
				placed++
				break
			}
		}
		l.addText(doc[from:i], into)
		i, from = end, end
	}
	l.addText(doc[from:], nil)
	for _, v := range values {
		if v.kind == Missing {
			l.absent = append(l.absent, &v.span)
		}
	}
	// A value that is left over is an object or an array.
	if len(l.steps) >= maxSteps || placed+len(l.absent) < len(values) {
		l.steps = l.steps[:0]
	}
}

func (l *layout) addText(text []byte, into *span) {
	for len(text) > 0 && len(l.steps) < maxSteps {
		var padded [16]byte
		s := step{size: copy(padded[:], text)}
		for k := range 2 {
			s.text[k] = binary.LittleEndian.Uint64(padded[8*k:])
			s.mask[k] = 1<<(8*max(s.size-8*k, 0)) - 1
		}
		if text = text[s.size:]; len(text) == 0 {
			s.into = into
		}
		l.steps = append(l.steps, s)
	}
}

// load returns the word at offset i of a text whose last whole word starts at
// last. It reads nothing outside the text, and gives zeros past its end.
func load(base unsafe.Pointer, i, last int) uint64 {
	from := i
	if from > last {
		from = last
	}
	return *(*uint64)(unsafe.Add(base, from)) >> (uint(i-from) * 8)
}

// match fills in the values if doc has this layout. Go's Wasm output pays
// dearly for calls, bounds checks and branches, so plain strings and whole
// numbers are scanned right here.
func (l *layout) match(doc []byte) bool {
	steps := l.steps
	base, last := unsafe.Pointer(unsafe.SliceData(doc)), len(doc)-8
	if last < 0 {
		return false
	}
	i := 0
	for k := range steps {
		s := &steps[k]
		if (load(base, i, last)&s.mask[0]^s.text[0])|(load(base, i+8, last)&s.mask[1]^s.text[1]) != 0 {
			return false
		}
		i += s.size
		into := s.into
		if into == nil {
			continue
		}
		start := i
		w := load(base, i, last)
		if byte(w) == '"' {
			stops := stringStops(w ^ 0x40) // the opening quote becomes a letter
			for stops == 0 {
				i += 8
				w = load(base, i, last)
				stops = stringStops(w)
			}
			shift := bits.TrailingZeros64(stops) & 56
			if byte(w>>shift) == '"' {
				i += shift>>3 + 1
				into.start, into.end, into.kind, into.escaped = start, i, String, false
				continue
			}
		} else if byte(w)-'1' < 9 {
			stops := digitStops(w)
			for stops == 0 {
				i += 8
				w = load(base, i, last)
				stops = digitStops(w)
			}
			shift := bits.TrailingZeros64(stops) & 56
			// A point or an exponent may follow, and otherwise the next step checks what does.
			if c := byte(w >> shift); c == ',' || c != '.' && c|0x20 != 'e' {
				i += shift >> 3
				into.start, into.end, into.kind, into.escaped = start, i, Number, false
				continue
			}
		}
		if i, into.kind, into.escaped = scanScalar(doc, start); i < 0 {
			return false
		}
		into.start, into.end = start, i
	}
	if i != len(doc) {
		return false
	}
	if !l.current {
		for _, s := range l.absent {
			s.kind = Missing
		}
		l.current = true
	}
	return true
}

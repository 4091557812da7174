package field

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"
)

const (
	// maxSteps bounds the memory of a Reader's layouts, at 24 KiB.
	maxSteps = 512
	// After this many objects that matched no layout only every so-manieth is
	// learnt, so that a stream without layouts pays little for the attempt.
	learnEvery = 16
)

// layouts remembers valid objects with their scalars cut out: the text between
// the scalars, to be compared a word at a time.
//
// Putting any scalar in place of another leaves a text valid and every name
// where it was. So an object that matches needs only its scalars checked, and
// gives the answers that the full parser would. Which layouts are held changes
// how long a Read takes and nothing else.
//
// The layouts form a tree, so that optional members cost no second pass. A
// step is followed by the next in the slice, and every way through the tree
// from its first step to an ending is the layout of one object that was read.
type layouts struct {
	steps   []step
	endings []ending
	current int // one more than the index of the last object's ending, or 0
	misses  uint
	draft   []step
}

// step is up to 16 bytes of fixed text, as two words that may overlap.
type step struct {
	piece
	other  int // how many steps on the one is to try instead, or 0
	ending int // as layouts.current, for a last step
}

type piece struct {
	head, tail uint64
	// control is one word because every load is dear in Wasm. From the lowest,
	// its bytes are: by how many bits both words are too long, the offset of
	// tail, the text's size, and the flags.
	control uint64
	into    *Value
}

const (
	thenScalar = 1 << (24 + iota)
	thenKeep   // the scalar is wanted, by into
	thenEnd
)

// ending is what holds for every object of one layout.
type ending struct {
	absent []*Value
	alike  []string // the lookalike of each value, once one was needed
}

// learn is given each valid object that did not match, with its values.
func (l *layouts) learn(doc []byte, values []*Value) {
	l.misses++
	if l.misses > learnEvery && l.misses%learnEvery != 0 {
		return
	}
	if !l.sketch(doc, values) {
		return
	}
	if len(l.steps)+len(l.draft) > maxSteps {
		l.steps, l.endings = l.steps[:0], l.endings[:0]
	}
	draft := l.draft
	for i := 0; i < len(l.steps); {
		switch s := &l.steps[i]; {
		case s.piece == draft[0].piece:
			i, draft = i+1, draft[1:]
			if len(draft) == 0 {
				return
			}
		case s.other == 0:
			s.other, i = len(l.steps)-i, len(l.steps)
		default:
			i += s.other
		}
	}
	absent := slices.DeleteFunc(slices.Clone(values), func(v *Value) bool { return v.Kind() != Missing })
	l.endings = append(l.endings, ending{absent: absent})
	l.steps = append(l.steps, draft...)
	l.steps[len(l.steps)-1].ending = len(l.endings)
}

// sketch puts the layout of doc in draft, unless it is too long or a value is an object or an array.
func (l *layouts) sketch(doc []byte, values []*Value) bool {
	if slices.ContainsFunc(values, func(v *Value) bool { return v.Kind() >= Array }) {
		return false
	}
	if bytes.Count(doc, []byte("{"))+bytes.Count(doc, []byte("[")) >= MaxDepth {
		return false // as an element of an array, it could be too deep
	}
	l.draft = l.draft[:0]
	from := 0
	for i := 0; i < len(doc) && len(l.draft) <= maxSteps; {
		end, _, _ := scanScalar(doc, i)
		if end < 0 || at(doc, skipSpace(doc, end)) == ':' {
			i = max(end, i+1)
			continue
		}
		last := l.addText(doc[from:i])
		last.control |= thenScalar
		for _, v := range values {
			if start, _ := v.bounds(); v.Kind() != Missing && start == i {
				if last.into != nil {
					return false // two paths end at this scalar, and a step fills in only one value
				}
				last.control, last.into = last.control|thenKeep, v
			}
		}
		i, from = end, end
	}
	l.addText(doc[from:]).control |= thenEnd
	return len(l.draft) <= maxSteps
}

func (l *layouts) addText(text []byte) *step {
	for len(text) > 0 && len(l.draft) <= maxSteps {
		var padded [16]byte
		size := copy(padded[:], text)
		offset := max(size-8, 0)
		l.draft = append(l.draft, step{piece: piece{
			head:    binary.LittleEndian.Uint64(padded[:]),
			tail:    binary.LittleEndian.Uint64(padded[offset:]),
			control: uint64(8*max(8-size, 0) | offset<<8 | size<<16),
		}})
		text = text[size:]
	}
	return &l.draft[len(l.draft)-1]
}

func (s *step) plus(steps int) *step {
	return (*step)(unsafe.Add(unsafe.Pointer(s), steps*int(unsafe.Sizeof(*s))))
}

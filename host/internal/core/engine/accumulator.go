package engine

import (
	"slices"
	"unsafe"
)

// accumulator is the plugin's state for a pane or a session.
type accumulator struct {
	head, tail  uint32 // its first and last pending value: places in evaluator.links, counted from 1
	wrote, used uint16 // the last stages that write and use it, counted from 1; 0 if no task does

	dirty, failed, released bool

	// A state of a few numbers is kept in small, which saves an allocation and a cache miss.
	size  uint8 // the number of bytes used in small, or isHeld
	small [24]byte
	large *[]byte
}

// isHeld is the size of an accumulator that the plugin holds. It is large, so it has no other use for that field.
const isHeld = 255

func (a *accumulator) held() bool { return a.size == isHeld }

// data returns the plugin's state or, if the accumulator has failed, the reason. That of a held accumulator lacks
// the values since it was last encoded.
func (a *accumulator) data() []byte {
	if a.large != nil {
		return *a.large
	}
	return a.small[:a.size]
}

// heapBytes returns how much memory the accumulator points to.
func (a *accumulator) heapBytes() int {
	if a.large == nil {
		return 0
	}
	return int(unsafe.Sizeof(*a.large)) + cap(*a.large)
}

// set copies data, and returns how much more memory the accumulator points to.
func (a *accumulator) set(data []byte, failed bool) (grown int) {
	before := a.heapBytes()
	switch {
	case len(data) <= len(a.small):
		a.size, a.large = uint8(copy(a.small[:], data)), nil
	case a.large == nil || cap(*a.large) > 4*len(data):
		a.large = new(slices.Clone(data))
	default:
		*a.large = append((*a.large)[:0], data...)
	}
	a.failed = failed
	return a.heapBytes() - before
}

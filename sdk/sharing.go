package sdk

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
)

// The host stores an accumulator between any two events that it chooses. If two
// pointers to one value came back as two values, a result would depend on those
// choices. So sharing is either kept or refused.
//
// Each pointer, slice and map in a value has a place: a number that counts them
// in the order of writing, from 1. Place 0 is a pointer to the whole value. One
// that equals an earlier one is written as nil, and gets a link, which is its own
// place and the earlier one's as two varints. If there are links, linksVersion
// and all of them follow the value. A value that shares nothing is thus stored
// as it was before there were links, and an SDK that does not know them refuses
// the extra bytes.
//
// Parts that overlap without being equal cannot be kept. Whether they still
// overlap after an append depends on a slice's capacity, which is not stored.
const linksVersion = 1

// reference is the memory that a pointer, a slice or a map leads to.
type reference struct {
	start uintptr
	size  uint32
	place uint32
	codec *codec // of the pointer, slice or map; for place 0, of the whole value
}

func (r *reference) equals(other *reference) bool {
	if r.start != other.start || r.size != other.size {
		return false
	}
	if r.place == 0 {
		return other.codec.kind == reflect.Pointer && other.codec.goType.Elem() == r.codec.goType
	}
	return r.codec.goType == other.codec.goType
}

// references is a set of the references that have been written. It takes a third of the memory of a Go map, which
// matters because an accumulator may hold a pointer for each of its entries.
type references struct {
	list  []reference
	table []uint32 // a hash table of positions in list, counted from 1; nil while list is short
}

const shortList = 16

// add puts r in the set, or returns the earlier reference that equals it.
func (s *references) add(r reference) (earlier *reference) {
	if len(s.list) < shortList {
		for i := range s.list {
			if s.list[i].equals(&r) {
				return &s.list[i]
			}
		}
		s.list = append(s.list, r)
		return nil
	}
	if 2*len(s.list) >= len(s.table) {
		s.table = make([]uint32, max(4*shortList, 2*len(s.table)))
		for i := range s.list {
			*s.find(&s.list[i]) = uint32(i + 1)
		}
	}
	position := s.find(&r)
	if *position != 0 {
		return &s.list[*position-1]
	}
	s.list = append(s.list, r)
	*position = uint32(len(s.list))
	return nil
}

// find returns the cell of the table that holds r, or the empty one where it belongs.
func (s *references) find(r *reference) *uint32 {
	const goldenRatio = 0x9e3779b97f4a7c15
	for i := uint64(r.start) * goldenRatio >> 32; ; i++ {
		cell := &s.table[i&uint64(len(s.table)-1)]
		if *cell == 0 || s.list[*cell-1].equals(r) {
			return cell
		}
	}
}

// checkOverlap names two references that overlap, if any do. It leaves the set unusable.
func (s *references) checkOverlap() error {
	slices.SortFunc(s.list, func(a, b reference) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return cmp.Compare(a.place, b.place)
	})
	// Addresses differ between instances, so the pair that is named is chosen by place.
	var outer, inner *reference
	for i := 1; i < len(s.list); i++ {
		a, b := &s.list[i-1], &s.list[i]
		if b.start < a.start+uintptr(a.size) && (inner == nil || b.place < inner.place) {
			outer, inner = a, b
		}
	}
	if inner == nil {
		return nil
	}
	return fmt.Errorf("%s and %s share part of their memory, which cannot be stored: keep an index or a copy in place of one of them", outer, inner)
}

func (r *reference) String() string {
	if r.place == 0 {
		return "the accumulator"
	}
	kind := r.codec.kind.String()
	if r.codec.kind == reflect.Pointer {
		kind = "pointer"
	}
	return "the " + kind + " acc" + r.codec.path
}

// linkIfSeen reports whether v, which is not nil, has been written before, and if so notes a link.
func (w *writer) linkIfSeen(c *codec, v reflect.Value) bool {
	size := uintptr(1) // of a map, which can be shared only as a whole
	switch c.kind {
	case reflect.Pointer:
		size = c.parts[0].goType.Size()
	case reflect.Slice:
		size = c.parts[0].goType.Size() * uintptr(v.Len())
	}
	if size == 0 {
		return false
	}
	earlier := w.seen.add(reference{start: v.Pointer(), size: uint32(size), place: w.places, codec: c})
	if earlier != nil {
		w.links = binary.AppendUvarint(binary.AppendUvarint(w.links, uint64(w.places)), uint64(earlier.place))
	}
	return earlier != nil
}

// linkReader restores sharing while a value is read.
type linkReader struct {
	reader                 // of the links that have not been followed
	places []reflect.Value // what has been read at each place so far
}

// decodeShared reads v again, now that its links have been found behind it.
func (c *codec) decodeShared(stored, links []byte, v reflect.Value) error {
	if links[0] != linksVersion || len(links) == 1 {
		return errWrongType
	}
	v.SetZero()
	r := reader{bytes: stored, links: &linkReader{reader{bytes: links[1:]}, []reflect.Value{v.Addr()}}}
	c.read(&r, v)
	if len(r.links.bytes) > 0 {
		r.fail(errWrongType)
	}
	return r.err
}

// set stores a new pointer, slice or map in v, before its contents are read.
func (r *reader) set(v, made reflect.Value) {
	v.Set(made)
	if r.links != nil {
		r.links.places = append(r.links.places, made)
	}
}

// followLink fills in v, which was written as nil, if the next link is for its place.
func (r *reader) followLink(v reflect.Value) {
	l := r.links
	place := uint64(len(l.places))
	l.places = append(l.places, reflect.Value{})
	if next, _ := binary.Uvarint(l.bytes); next != place {
		return
	}
	l.uint()
	earlier := l.uint()
	if l.err != nil || earlier >= place || !l.places[earlier].IsValid() || !l.places[earlier].Type().AssignableTo(v.Type()) {
		r.fail(errWrongType)
		return
	}
	v.Set(l.places[earlier])
}

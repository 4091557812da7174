package aggregate

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/wasmark/wasmark/plugins/stats/internal/word"
)

// This file sorts the keys that an add gives a set, and puts them into its run. Most keys differ in their first 8 bytes, so they
// are compared as numbers, without a call.

// addedKey is a key in a list of events.
type addedKey struct {
	head     uint64 // see headOf
	at, size uint32
}

// headOf is given the 8 bytes at the start of a key of some size. Keys whose heads differ are in the order of their heads.
func headOf(start uint64, size int) uint64 {
	if size < 8 {
		start &= 1<<(8*uint(size)&63) - 1
	}
	return bits.ReverseBytes64(start)
}

// headAt is headOf for a key that may lie at the very end of its buffer.
func headAt(key []byte) (head uint64) {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	for i, c := range key {
		head |= uint64(c) << (56 - 8*i)
	}
	return head
}

func (s *scratch) text(k *addedKey) []byte { return s.list[k.at:][:k.size] }

// compareTails orders two keys with the same head.
func compareTails(a, b []byte) int {
	if len(a) <= 8 || len(b) <= 8 {
		return len(a) - len(b)
	}
	return bytes.Compare(a[8:], b[8:])
}

// sortKeys is a merge sort. Unless repeats is set, it keeps one of the keys that are equal, which shortens the later merges.
func (s *scratch) sortKeys(repeats bool) {
	// ends divides the keys into sorted parts. Each pass merges pairs of them, until one is left.
	from, to := s.keys, slices.Grow(s.spare[:0], len(s.keys))[:len(s.keys)]
	ends := slices.Grow(s.ends[:0], len(from))[:len(from)]
	for i := range ends {
		ends[i] = uint32(i + 1)
	}
	for len(ends) > 1 {
		n, i := 0, 0
		for part := 0; part < len(ends); part += 2 {
			middle, end := int(ends[part]), int(ends[min(part+1, len(ends)-1)])
			j := middle
			for i < middle && j < end {
				a, b := &from[i], &from[j]
				first := a.head < b.head
				if a.head == b.head {
					order := int(a.size) - int(b.size)
					if a.size > 8 {
						order = compareTails(s.text(a), s.text(b))
					}
					if order == 0 && !repeats {
						j++
						continue
					}
					first = order < 0
				}
				if first {
					b, i = a, i+1
				} else {
					j++
				}
				to[n], n = *b, n+1
			}
			for ; i < middle; i++ {
				to[n], n = from[i], n+1
			}
			for ; j < end; j++ {
				to[n], n = from[j], n+1
			}
			ends[part/2], i = uint32(n), end
		}
		from, to, ends = to[:n], from, ends[:(len(ends)+1)/2]
	}
	s.keys, s.spare, s.ends = from, to, ends
}

// appendRun appends the sorted keys as a run.
func (s *scratch) appendRun(dst []byte, counted bool) []byte {
	for keys := s.keys; len(keys) > 0; {
		key, same := s.text(&keys[0]), 1
		for same < len(keys) && keys[same].head == keys[0].head && compareTails(s.text(&keys[same]), key) == 0 {
			same++
		}
		dst, keys = appendEntry(dst, key, uint64(same), counted), keys[same:]
	}
	return dst
}

// appendUnion appends a run without counts that has the sorted keys too, and returns how many of those were new.
func (s *scratch) appendUnion(dst, run []byte) (_ []byte, added int) {
	room := len(run) + 8
	for k := range s.keys {
		room += binary.MaxVarintLen32 + int(s.keys[k].size)
	}
	dst = slices.Grow(dst, room)
	end, at := len(dst), 0 // at is the next entry of run
	for k := range s.keys {
		key, order := &s.keys[k], 1
		for at < len(run) {
			size, start := int(word.Get8(run, at)), at+1
			var head uint64
			isShort := size < 8 && start+8 <= len(run)
			if isShort {
				head = headOf(word.Get64(run, start), size)
			} else {
				c := cursor{rest: run[at:]}
				if !c.advance(false) {
					run = run[:at]
					break
				}
				size, start, head = len(c.key), len(run)-len(c.rest)-len(c.key), headAt(c.key)
			}
			if head > key.head {
				break
			}
			if head == key.head {
				order = size - int(key.size)
				if size > 8 {
					order = compareTails(run[start:start+size], s.text(key))
				}
				if order >= 0 {
					break
				}
			}
			if isShort {
				word.Put64(dst, end, word.Get64(run, at))
			} else {
				copy(dst[end:cap(dst)], run[at:start+size])
			}
			end, at = end+start+size-at, start+size
		}
		switch {
		case order == 0:
			continue
		case key.size < 8:
			word.Put64(dst, end, bits.ReverseBytes64(key.head)<<8|uint64(key.size))
			end += 1 + int(key.size)
		default:
			end = len(appendEntry(dst[:end], s.text(key), 0, false))
		}
		added++
	}
	return append(dst[:end], run[at:]...), added
}

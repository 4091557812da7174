// Package word reads and writes bytes without bounds checks, for the short paths of builtin:stats. The caller has checked
// each offset against the slice's capacity. Like Wasm, the functions are little-endian.
package word

import "unsafe"

func address(b []byte, i int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), i)
}

func Get8(b []byte, i int) byte       { return *(*byte)(address(b, i)) }
func Get32(b []byte, i int) uint32    { return *(*uint32)(address(b, i)) }
func Get64(b []byte, i int) uint64    { return *(*uint64)(address(b, i)) }
func Put8(b []byte, i int, n byte)    { *(*byte)(address(b, i)) = n }
func Put32(b []byte, i int, n uint32) { *(*uint32)(address(b, i)) = n }
func Put64(b []byte, i int, n uint64) { *(*uint64)(address(b, i)) = n }

package main

import "unsafe"

// These read and write at an offset that the caller has checked against the
// slice's capacity. Like Wasm, they are little-endian.

func address(b []byte, i int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), i)
}

func get8(b []byte, i int) byte       { return *(*byte)(address(b, i)) }
func get32(b []byte, i int) uint32    { return *(*uint32)(address(b, i)) }
func get64(b []byte, i int) uint64    { return *(*uint64)(address(b, i)) }
func put8(b []byte, i int, n byte)    { *(*byte)(address(b, i)) = n }
func put32(b []byte, i int, n uint32) { *(*uint32)(address(b, i)) = n }
func put64(b []byte, i int, n uint64) { *(*uint64)(address(b, i)) = n }

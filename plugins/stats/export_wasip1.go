package main

import "runtime/debug"

// exportMemoryLimit does what that of package sdk does. Without it, the garbage that large sets leave would fill the memory.
//
//go:wasmexport wasmark_memory_limit
func exportMemoryLimit(bytes uint32) { debug.SetMemoryLimit(int64(bytes) / 4 * 3) }

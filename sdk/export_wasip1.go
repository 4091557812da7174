package sdk

import "runtime/debug"

// exportMemoryLimit has the collector run before the memory is used up. Left
// alone, it lets the heap grow to twice what is in use. A part of the memory is
// kept back for the module's data, and for gaps too small for a large slice.
//
//go:wasmexport wasmark_memory_limit
func exportMemoryLimit(bytes uint32) { debug.SetMemoryLimit(int64(bytes) / 8 * 7) }

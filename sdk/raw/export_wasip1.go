package raw

import (
	"runtime"
	"unsafe"

	"github.com/wasmark/wasmark/abi"
)

// largeRequest is the size from which a request is worth a garbage collection.
const largeRequest = 2 << 20

var (
	exported Instance
	buffer   []byte
)

func export(in Instance) { exported = in }

func address(b []byte) uint32 {
	return uint32(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
}

func serve(op abi.Op, handle, ptr, size uint32) uint64 {
	if exported == nil {
		panic("no plugin is registered: call Register from an init function, since main never runs")
	}
	reply := exported(op, handle, buffer[ptr-address(buffer):][:size])
	return uint64(address(reply))<<32 | uint64(len(reply))
}

//go:wasmexport wasmark_abi_v1
func exportMarker() {}

//go:wasmexport wasmark_buffer
func exportBuffer(size uint32) uint32 {
	if int(size) > len(buffer) {
		buffer = nil
	}
	if size >= largeRequest {
		// Go grows the memory for a large slice before it collects what the last request left.
		runtime.GC()
	}
	if buffer == nil {
		// The extra room lets requests grow slowly without a new buffer for each.
		buffer = make([]byte, int(size)+int(size)/4+1024)
	}
	return address(buffer)
}

//go:wasmexport wasmark_describe
func exportDescribe(handle, ptr, size uint32) uint64 { return serve(abi.OpDescribe, handle, ptr, size) }

//go:wasmexport wasmark_configure
func exportConfigure(handle, ptr, size uint32) uint64 {
	return serve(abi.OpConfigure, handle, ptr, size)
}

//go:wasmexport wasmark_release
func exportRelease(handle, ptr, size uint32) uint64 { return serve(abi.OpRelease, handle, ptr, size) }

//go:wasmexport wasmark_extract
func exportExtract(handle, ptr, size uint32) uint64 { return serve(abi.OpExtract, handle, ptr, size) }

//go:wasmexport wasmark_add
func exportAdd(handle, ptr, size uint32) uint64 { return serve(abi.OpAdd, handle, ptr, size) }

//go:wasmexport wasmark_merge
func exportMerge(handle, ptr, size uint32) uint64 { return serve(abi.OpMerge, handle, ptr, size) }

//go:wasmexport wasmark_finish
func exportFinish(handle, ptr, size uint32) uint64 { return serve(abi.OpFinish, handle, ptr, size) }

//go:wasmexport wasmark_migrate
func exportMigrate(handle, ptr, size uint32) uint64 { return serve(abi.OpMigrate, handle, ptr, size) }

//go:wasmexport wasmark_diff
func exportDiff(handle, ptr, size uint32) uint64 { return serve(abi.OpDiff, handle, ptr, size) }

//go:wasmexport wasmark_hold
func exportHold(handle, ptr, size uint32) uint64 { return serve(abi.OpHold, handle, ptr, size) }

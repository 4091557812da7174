// Command bad is a plugin that does what each item of a request tells it to.
// It speaks the ABI by hand, since an SDK would keep it from most of this.
package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/wasmark/wasmark/abi"
)

var (
	request, reply []byte
	configs        = map[uint32]string{}
	kept           [][]byte
	sink           int
)

func main() {}

//go:wasmexport wasmark_abi_v1
func marker() {}

//go:wasmexport wasmark_buffer
func buffer(size uint32) unsafe.Pointer {
	if int(size) > cap(request) {
		request = make([]byte, size)
	}
	request, reply = request[:size], reply[:0]
	return unsafe.Pointer(unsafe.SliceData(request))
}

func answer(r abi.Reply) uint64 {
	reply = r.Append(reply)
	return uint64(uintptr(unsafe.Pointer(&reply[0])))<<32 | uint64(len(reply))
}

//go:wasmexport wasmark_describe
func describe(_, _, _ uint32) uint64 {
	return answer(abi.Reply{Body: (&abi.Description{Version: abi.Version, Features: abi.FeatureHold, Name: []byte("bad")}).Append(nil)})
}

//go:wasmexport wasmark_configure
func configure(handle, _, _ uint32) uint64 {
	var c abi.Config
	frame, _, _ := abi.Next(request)
	c.Decode(frame)
	switch string(c.JSON) {
	case "refuse":
		return answer(abi.Reply{Status: abi.StatusFailed, Body: []byte("no such\nfield"), Pointer: []byte("/key")})
	case "panic":
		panic("in configure")
	}
	configs[handle] = string(c.JSON)
	return answer(abi.Reply{Body: (&abi.Configured{Fingerprint: c.JSON, Summary: []byte("Misbehaves.")}).Append(nil)})
}

//go:wasmexport wasmark_release
func release(handle, _, _ uint32) uint64 {
	delete(configs, handle)
	return answer(abi.Reply{})
}

//go:wasmexport wasmark_add
func add(handle, _, _ uint32) (result uint64) {
	for item, rest, ok := abi.Next(request); ok; item, rest, ok = abi.Next(rest) {
		result = answer(addGroup(handle, item))
	}
	return result
}

// addGroup runs each value as an order, and appends its ordinal to the accumulator.
func addGroup(handle uint32, item []byte) abi.Reply {
	var group abi.Group
	group.Decode(item)
	accumulator := slices.Clone(group.Accumulator)
	for frame, rest, ok := abi.Next(group.Values); ok; frame, rest, ok = abi.Next(rest) {
		var value abi.Value
		value.Decode(frame)
		if run(handle, string(value.Bytes)) == "refuse" {
			return abi.Reply{Status: abi.StatusFailed, Body: []byte("refused")}
		}
		accumulator = fmt.Append(accumulator, value.Ordinal, ",")
	}
	return abi.Reply{Body: accumulator}
}

// hold runs the item's data as an order.
//
//go:wasmexport wasmark_hold
func hold(handle, _, _ uint32) uint64 {
	var item abi.Hold
	frame, _, _ := abi.Next(request)
	item.Decode(frame)
	return answer(abi.Reply{Body: []byte(run(handle, string(item.Data)))})
}

//go:wasmexport wasmark_finish
func finish(handle, _, _ uint32) uint64 { return obey(handle) }

//go:wasmexport wasmark_extract
func extract(handle, _, _ uint32) uint64 { return obey(handle) }

func obey(handle uint32) (result uint64) {
	for item, rest, ok := abi.Next(request); ok; item, rest, ok = abi.Next(rest) {
		if len(item) > 100 {
			result = answer(abi.Reply{Body: item})
			continue
		}
		switch order := string(item); order {
		case "wild pointer":
			return 0xfffffff0<<32 | 9
		case "wild length":
			return answer(abi.Reply{}) | 0xffffffff
		case "cut short":
			return answer(abi.Reply{}) - 1
		case "no reply":
		case "two replies":
			answer(abi.Reply{})
			result = answer(abi.Reply{})
		case "odd status":
			result = answer(abi.Reply{Status: 9})
		case "none":
			result = answer(abi.Reply{Status: abi.StatusNone})
		default:
			result = answer(abi.Reply{Body: []byte(run(handle, order))})
		}
	}
	return result
}

func run(handle uint32, order string) string {
	switch order {
	case "config":
		return configs[handle]
	case "handles":
		return strconv.Itoa(len(configs))
	case "spin":
		fmt.Println("spinning")
		for {
			sink++
		}
	case "work":
		for range 1_000_000 {
			sink++
		}
	case "recurse":
		return strconv.Itoa(recurse(0))
	case "hog":
		for {
			kept = append(kept, make([]byte, 1<<20))
		}
	case "large leak":
		kept = append(kept, make([]byte, 1<<20))
	case "leak":
		kept = append(kept, make([]byte, 4<<10))
	case "panic":
		fmt.Fprintln(os.Stderr, "about to fail")
		panic(fmt.Sprintf("no good at %p", &sink))
	case "exit":
		fmt.Fprintln(os.Stderr, "giving up")
		os.Exit(3)
	case "sleep":
		time.Sleep(24 * time.Hour)
	case "sleep for ever":
		for {
			time.Sleep(time.Second)
		}
	case "flood":
		for range 10_000 {
			fmt.Println("\x1b[2J\xff" + strings.Repeat("x", 2000))
		}
	case "world":
		_, fileErr := os.ReadDir(".")
		return fmt.Sprint(fileErr != nil, os.Environ(), len(os.Args), time.Now().Year())
	case "random":
		return rand.Text()
	}
	return order
}

func recurse(n int) int {
	var frame [64]int
	frame[n%64] = n
	return recurse(n+1) + frame[sink%64]
}

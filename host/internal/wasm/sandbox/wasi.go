package sandbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/tetratelabs/wazero/api"
)

const wasiModule = "wasi_snapshot_preview1"

var le = binary.LittleEndian

type errno uint32

const (
	success       errno = 0
	badDescriptor errno = 8
	badAddress    errno = 21
	invalid       errno = 28
	unsupported   errno = 52
)

// What the host's work costs a guest, in fuel.
const (
	hostCallFuel = 1 << 12
	hostByteFuel = 16
	hostLineFuel = 1 << 11
)

// wasiFunction is a function of WASI. wazero's own are not used, because they
// do work in proportion to their arguments that nothing would pay for.
type wasiFunction struct {
	params, results []api.ValueType
	run             func(in *instance, args []uint64) errno
}

// wasi declares a function that returns an errno. In params, i is an i32 and I an i64.
func wasi(params string, run func(*instance, []uint64) errno) wasiFunction {
	f := wasiFunction{results: []api.ValueType{api.ValueTypeI32}, run: run}
	for _, letter := range params {
		f.params = append(f.params, map[rune]api.ValueType{'i': api.ValueTypeI32, 'I': api.ValueTypeI64}[letter])
	}
	return f
}

func always(e errno) func(*instance, []uint64) errno {
	return func(*instance, []uint64) errno { return e }
}

var noFile = always(badDescriptor)

var wasiFunctions = map[string]wasiFunction{
	"args_get":          wasi("ii", always(success)),
	"args_sizes_get":    wasi("ii", (*instance).emptyList),
	"clock_res_get":     wasi("ii", (*instance).clockResolution),
	"clock_time_get":    wasi("iIi", (*instance).clockTime),
	"environ_get":       wasi("ii", always(success)),
	"environ_sizes_get": wasi("ii", (*instance).emptyList),
	"fd_fdstat_get":     wasi("ii", (*instance).fileStatus),
	"fd_read":           wasi("iiii", (*instance).read),
	"fd_write":          wasi("iiii", (*instance).write),
	"poll_oneoff":       wasi("iiii", (*instance).poll),
	"proc_exit":         {params: []api.ValueType{api.ValueTypeI32}, run: (*instance).exit},
	"proc_raise":        wasi("i", always(unsupported)),
	"random_get":        wasi("ii", (*instance).randomBytes),
	"sched_yield":       wasi("", always(success)),

	"fd_advise":               wasi("iIIi", noFile),
	"fd_allocate":             wasi("iII", noFile),
	"fd_close":                wasi("i", noFile),
	"fd_datasync":             wasi("i", noFile),
	"fd_fdstat_set_flags":     wasi("ii", noFile),
	"fd_fdstat_set_rights":    wasi("iII", noFile),
	"fd_filestat_get":         wasi("ii", noFile),
	"fd_filestat_set_size":    wasi("iI", noFile),
	"fd_filestat_set_times":   wasi("iIIi", noFile),
	"fd_pread":                wasi("iiiIi", noFile),
	"fd_prestat_dir_name":     wasi("iii", noFile),
	"fd_prestat_get":          wasi("ii", noFile),
	"fd_pwrite":               wasi("iiiIi", noFile),
	"fd_readdir":              wasi("iiiIi", noFile),
	"fd_renumber":             wasi("ii", noFile),
	"fd_seek":                 wasi("iIii", noFile),
	"fd_sync":                 wasi("i", noFile),
	"fd_tell":                 wasi("ii", noFile),
	"path_create_directory":   wasi("iii", noFile),
	"path_filestat_get":       wasi("iiiii", noFile),
	"path_filestat_set_times": wasi("iiiiIIi", noFile),
	"path_link":               wasi("iiiiiii", noFile),
	"path_open":               wasi("iiiiiIIii", noFile),
	"path_readlink":           wasi("iiiiii", noFile),
	"path_remove_directory":   wasi("iii", noFile),
	"path_rename":             wasi("iiiiii", noFile),
	"path_symlink":            wasi("iiiii", noFile),
	"path_unlink_file":        wasi("iii", noFile),
	"sock_accept":             wasi("iii", noFile),
	"sock_recv":               wasi("iiiiii", noFile),
	"sock_send":               wasi("iiiii", noFile),
	"sock_shutdown":           wasi("ii", noFile),
}

func (f wasiFunction) signature() string {
	list := func(types []api.ValueType) string {
		names := make([]string, len(types))
		for i, t := range types {
			names[i] = api.ValueTypeName(t)
		}
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("(%s) -> (%s)", list(f.params), list(f.results))
}

func (f wasiFunction) Call(ctx context.Context, stack []uint64) {
	in := instanceOf(ctx)
	in.spend(hostCallFuel)
	for i, t := range f.params {
		if t == api.ValueTypeI32 {
			stack[i] = uint64(uint32(stack[i])) // the upper half is undefined
		}
	}
	stack[0] = uint64(f.run(in, stack))
}

// paid returns a part of the guest's memory, and charges for working through it.
func (in *instance) paid(pointer, size uint64) ([]byte, bool) {
	b, ok := in.memory.at(uint32(pointer), size)
	in.spend(int64(len(b)) * hostByteFuel)
	return b, ok
}

// put stores a little-endian number of that many bytes.
func (in *instance) put(pointer, size, value uint64) errno {
	b, ok := in.memory.at(uint32(pointer), size)
	if !ok {
		return badAddress
	}
	for i := range b {
		b[i] = byte(value >> (8 * i))
	}
	return success
}

func (in *instance) emptyList(args []uint64) errno {
	return max(in.put(args[0], 4, 0), in.put(args[1], 4, 0))
}

// clockTick is how far a guest's clock moves each time it is read, in nanoseconds.
const clockTick = 1000

func (in *instance) clockResolution(args []uint64) errno { return in.put(args[1], 8, clockTick) }

func (in *instance) clockTime(args []uint64) errno {
	in.clock += clockTick
	return in.put(args[2], 8, in.clock)
}

func (in *instance) fileStatus(args []uint64) errno {
	const characterDevice, size = 2, 24
	if args[0] > stderr {
		return badDescriptor
	}
	return in.put(args[1], size, characterDevice)
}

func (in *instance) read(args []uint64) errno {
	if args[0] != 0 {
		return badDescriptor
	}
	return in.put(args[3], 4, 0)
}

func (in *instance) write(args []uint64) errno {
	fd := uint32(args[0])
	if fd != stdout && fd != stderr {
		return badDescriptor
	}
	vectors, ok := in.paid(args[1], args[2]*8)
	if !ok {
		return badAddress
	}
	var written uint64
	for ; len(vectors) > 0; vectors = vectors[8:] {
		text, ok := in.paid(uint64(le.Uint32(vectors)), uint64(le.Uint32(vectors[4:])))
		if !ok {
			return badAddress
		}
		in.spend(int64(bytes.Count(text, []byte{'\n'})) * hostLineFuel)
		in.output.write(fd, text)
		written += uint64(len(text))
	}
	return in.put(args[3], 4, written)
}

// poll never waits. It moves the guest's clock to the earliest deadline, unless
// a descriptor is among the subscriptions: those are always ready.
func (in *instance) poll(args []uint64) errno {
	const subscriptionSize, eventSize, clockEvent, absolute = 48, 32, 0, 1
	count := args[2]
	if count == 0 {
		return invalid
	}
	subscriptions, ok := in.paid(args[0], count*subscriptionSize)
	events, fits := in.paid(args[1], count*eventSize)
	if !ok || !fits {
		return badAddress
	}
	wait := func(s []byte) uint64 {
		timeout := le.Uint64(s[24:])
		switch {
		case s[8] != clockEvent:
			return 0
		case s[40]&absolute != 0:
			return timeout - min(timeout, in.clock)
		}
		return timeout
	}
	shortest := uint64(math.MaxUint64)
	for s := subscriptions; len(s) > 0; s = s[subscriptionSize:] {
		shortest = min(shortest, wait(s))
	}
	var ready uint64
	for s := subscriptions; len(s) > 0; s = s[subscriptionSize:] {
		if wait(s) == shortest {
			var event [eventSize]byte
			copy(event[:8], s)
			event[10] = s[8]
			copy(events[ready*eventSize:], event[:])
			ready++
		}
	}
	in.clock += shortest
	return in.put(args[3], 4, ready)
}

func (in *instance) exit(args []uint64) errno {
	panic(&crash{cause: fmt.Sprintf("exited with status %d", args[0])})
}

func (in *instance) randomBytes(args []uint64) errno {
	b, ok := in.paid(args[0], args[1])
	if !ok {
		return badAddress
	}
	_, _ = in.random.Read(b) // never fails
	return success
}

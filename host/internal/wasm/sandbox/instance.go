package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/scheduler"
)

var emptyFrame = abi.AppendFrame(nil, "")

// caller describes who a guest is running for.
type caller struct {
	ctx   context.Context
	log   *guestLog
	traps *atomic.Uint64  // counts the calls that crashed
	cpu   *scheduler.Call // nil while a module is being described
}

// crash is a failure of the guest, after which its instance is useless. Its text
// is the same whenever the same item meets a fresh instance.
type crash struct {
	cause     string
	message   string // the guest's panic message, or its last line on standard error
	outOfFuel bool   // it used up its budget
}

func (c *crash) Error() string {
	if c.message == "" {
		return "the plugin " + c.cause
	}
	return printable([]byte("the plugin " + c.cause + ": " + c.message))
}

// instance is a running guest. One goroutine uses it at a time, and closes it
// after any error.
type instance struct {
	ctx       context.Context // lets host functions find this instance
	module    api.Module
	memory    memory
	functions map[string]api.Function
	grown     string // the name of the one function whose stack may be large
	stack     [3]uint64

	caller     *caller
	fuel       int64 // left for the running call
	sinceYield int64 // fuel used since the last call to the scheduler
	output     output
	clock      uint64
	random     *rand.ChaCha8

	handles       map[*Plugin]uint32
	free          []uint32 // released handles
	closedPlugins uint64   // the pool's count when handles were last released
	idleSince     time.Time

	// Only an instance that holds accumulators has these.
	held    map[uint64]int // the size at which each was last encoded
	holders chan struct{}  // from which close takes a token
}

type instanceKey struct{}

func instanceOf(ctx context.Context) *instance { return ctx.Value(instanceKey{}).(*instance) }

func (m *Module) instantiate(from *caller, memoryLimit int64) (*instance, error) {
	in := &instance{
		memory:    memory{limit: uint64(memoryLimit)},
		functions: map[string]api.Function{},
		random:    rand.NewChaCha8([32]byte{}),
		handles:   map[*Plugin]uint32{},
	}
	in.ctx = context.WithValue(context.Background(), instanceKey{}, in)
	if err := in.memory.reserve(); err != nil {
		return nil, fmt.Errorf("start an instance: reserve memory: %w", err)
	}
	in.begin(from, limit.StartFuel)
	var err error
	in.module, err = m.code.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.ctx, &in.memory),
		m.code.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err == nil {
		err = in.initialize()
	}
	err = in.end(err)
	if err != nil {
		in.close()
		return nil, fmt.Errorf("start an instance: %w", err)
	}
	return in, nil
}

// initialize calls the optional exports that set up a new instance.
func (in *instance) initialize() error {
	if f := in.module.ExportedFunction(exportInitialize); f != nil {
		if err := f.CallWithStack(in.ctx, nil); err != nil {
			return err
		}
	}
	if f := in.module.ExportedFunction(abi.ExportMemoryLimit); f != nil {
		return f.CallWithStack(in.ctx, []uint64{in.memory.limit})
	}
	return nil
}

func (in *instance) close() {
	if in.module != nil {
		_ = in.module.Close(in.ctx) // it has no files that could fail to close
	}
	in.memory.release()
	if in.holders != nil {
		<-in.holders
	}
}

func (in *instance) begin(from *caller, fuel int64) {
	in.caller, in.fuel, in.sinceYield, in.memory.refused = from, fuel, 0, false
	in.output.begin(from.log)
}

// end turns the error of a call into a *crash, or into the cause of the caller's cancellation.
func (in *instance) end(err error) error {
	message := in.output.end()
	if err == nil {
		return nil
	}
	if ctx := in.caller.ctx; ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c, ok := errors.AsType[*crash](err)
	if !ok {
		text, _, _ := strings.Cut(err.Error(), "\n")
		if _, trap, ok := strings.Cut(text, "wasm error: "); ok {
			text = trap
		}
		c = &crash{cause: "trapped (" + text + ")"}
	}
	if in.memory.refused {
		c.cause = fmt.Sprintf("ran out of memory (limits.memory is %s)", humanize.MemorySize(int64(in.memory.limit)))
	}
	c.message = withoutAddresses(message)
	return c
}

// call runs op on a request of that many items. The reply has been checked, and
// lies in the guest's memory until the next call.
func (in *instance) call(from *caller, op abi.Op, handle uint32, request []byte, items int, fuel int64) ([]byte, error) {
	in.begin(from, fuel)
	reply, err := in.exchange(op, handle, request)
	if err == nil {
		err = checkReply(op, reply, items)
	}
	return reply, in.end(err)
}

func (in *instance) callOne(from *caller, op abi.Op, handle uint32, item []byte) (reply abi.Reply, err error) {
	list, err := in.call(from, op, handle, item, 1, budget(1, len(item)))
	if err == nil {
		frame, _, _ := abi.Next(list)
		reply.Decode(frame)
	}
	return reply, err
}

func (in *instance) exchange(op abi.Op, handle uint32, request []byte) ([]byte, error) {
	size := uint64(len(request))
	if size > in.memory.limit {
		in.memory.refused = true
		return nil, &crash{}
	}
	pointer, err := in.invoke(abi.ExportBuffer, size, 0, 0)
	if err != nil {
		return nil, err
	}
	buffer, ok := in.memory.at(uint32(pointer), size)
	if !ok {
		return nil, &crash{cause: "returned a buffer outside its memory"}
	}
	copy(buffer, request)
	result, err := in.invoke(string(op), uint64(handle), uint64(uint32(pointer)), size)
	if err != nil {
		return nil, err
	}
	reply, ok := in.memory.at(uint32(result>>32), uint64(uint32(result)))
	if !ok {
		return nil, &crash{cause: "returned a reply outside its memory"}
	}
	return reply, nil
}

func (in *instance) invoke(export string, a, b, c uint64) (uint64, error) {
	f := in.functions[export]
	if f == nil {
		f = in.module.ExportedFunction(export)
		in.functions[export] = f
	}
	in.stack = [3]uint64{a, b, c}
	before := in.fuel
	err := f.CallWithStack(in.ctx, in.stack[:])
	// A wazero function keeps the stack that it grew, which is outside the memory
	// limit. Only a call that burnt much fuel can have grown much, and only the
	// last such is kept, because making a function anew costs as much as 20 records.
	if before-in.fuel > 2*fuelSlice && in.grown != export {
		delete(in.functions, in.grown)
		in.grown = export
	}
	return in.stack[0], err
}

func checkReply(op abi.Op, list []byte, items int) error {
	for len(list) > 0 {
		var reply abi.Reply
		frame, rest, ok := abi.Next(list)
		if !ok || !reply.Decode(frame) || !mayAnswer(op, reply.Status) {
			return &crash{cause: "returned a malformed reply"}
		}
		list = rest
		items--
	}
	if items != 0 {
		return &crash{cause: "did not return one reply for each item"}
	}
	return nil
}

func mayAnswer(op abi.Op, status abi.Status) bool {
	switch status {
	case abi.StatusNone:
		return op == abi.OpFinish || op == abi.OpHold
	case abi.StatusNotHeld:
		return op == abi.OpHold
	case abi.StatusNeedsRows:
		return op == abi.OpExtract
	}
	return status <= abi.StatusFailed
}

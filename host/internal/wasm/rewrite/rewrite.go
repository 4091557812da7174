// Package rewrite checks a WebAssembly 2.0 module and rewrites it so that it pays
// fuel for its work and regularly calls the host for more.
//
// Go cannot preempt the machine code that wazero makes, so a guest in an endless
// loop would block the garbage collector, and with it the whole host. wazero's own
// check of the context slows a guest several times over, and misses recursion.
//
// The output keeps these invariants:
//
//   - Every function entry and every loop header pays for all the instructions
//     that can run before the next of either. Wasm has no other way to repeat
//     an instruction. (For a dispatcher's loop, the jumps back to it pay a part.)
//     Charges are added last, to whatever package optimise produced, so no
//     optimisation can leave a cycle unpaid.
//   - Bulk memory and table instructions pay by length before they run.
//   - Nothing that the guest wrote names the counter or the refuel function.
//   - It holds only what this package decoded: no unknown instruction, no custom
//     section, and no count that exceeds the data or the limits.
//   - It avoids the instructions that wazero 1.12 compiles wrongly. The files
//     workaround_and.go and workaround_registers.go describe them.
//
// Types are not checked here. The runtime validates the output.
package rewrite

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// The function that a rewritten module imports, of type (i64) -> (i64). It is
// called with the balance when that falls below zero, and returns the new one.
// The balance starts at zero.
const (
	RefuelModule = "wasmark_meter"
	RefuelName   = "refuel"
)

// Module is a rewritten module, and what the original declares.
type Module struct {
	Wasm []byte
	// Outline declares all that Wasm does, but each of its functions only traps.
	Outline []byte
	Imports []Import
	// Exports holds the type of each export: "memory", "table", "global", or
	// for a function its signature, as in "(i32, i32) -> (i64)".
	Exports map[string]string
	Memory  int64 // the bytes of memory that it starts with
}

// Import is an imported function. Imports of other kinds are refused.
type Import struct {
	Module, Name, Signature string
}

// Version identifies this rewriter's output in the compile cache. A test derives
// it from the output for many modules, and fails when it must be changed.
const Version = "bc2b0956" + versionSuffix

const header = "\x00asm\x01\x00\x00\x00"

// Rewrite checks wasm and returns it metered.
func Rewrite(wasm []byte) (*Module, error) {
	return rewrite(wasm, optimiserOn)
}

func rewrite(wasm []byte, optimise bool) (*Module, error) {
	switch {
	case len(wasm) > limit.PluginBytes:
		return nil, fmt.Errorf("too big: %d bytes, and the limit is %d", len(wasm), limit.PluginBytes)
	case len(wasm) < len(header) || !bytes.HasPrefix(wasm, []byte(header[:4])):
		return nil, errors.New("not Wasm: the file does not start like a compiled .wasm module")
	case wasm[6] == 1:
		return nil, errors.New("a Wasm component, not a core module: build for wasip1 or wasm32-unknown-unknown")
	case !bytes.HasPrefix(wasm, []byte(header)):
		return nil, fmt.Errorf("not Wasm of version 1: its header ends in %x", wasm[4:8])
	}
	w := &rewriter{Module: Module{Exports: map[string]string{}}, optimise: optimise}
	if err := w.readSections(&reader{buf: wasm, pos: len(header)}); err != nil {
		return nil, err
	}
	module := w.Module
	module.Wasm, module.Outline = w.assemble()
	return &module, nil
}

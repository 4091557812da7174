// Package optimise makes the code of Go's compiler run faster under wazero. It
// works on one decoded function at a time, before the rewriter adds fuel charges.
// A function that does not have the shape that Go's compiler gives is left alone.
//
// WebAssembly has no goto, so Go puts each function in a loop around a br_table,
// and every jump goes through that table. The control-flow passes undo this:
//
//  1. cutDeadEnds ends each path at a call to a function that can only panic or grow the stack.
//  2. specialise makes a copy of the function for ordinary calls, with plain branches and loops.
//  3. thread turns forward jumps into direct branches in the general copy, which
//     is kept for a goroutine that resumes in the middle of the function.
//
// The bounds passes then let the specialised copy share wazero's bounds checks:
// foldOffsets, simplify, shareAddresses and probeFarthest. They assume that a
// stack frame lies within memory, as Go's always do. A module that only looks
// like Go's could trap where it otherwise would not.
//
// docs/performance.md has what each group gains. The tests of package rewrite
// compare optimised random programs with wazero's interpreter.
//
// To rule this package out as the cause of a fault, build the host with
// -tags nooptimiser. Go plugins then use many times as much fuel, so such a
// host can reject a record that a normal one accepts. For the same reason, some
// tests of package sandbox fail or do not finish with that tag.
package optimise

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// Optimiser optimises the functions of one module, and reuses its buffers.
type Optimiser struct {
	callee  CalleeFunc
	unwinds map[uint32]bool // the results of onlyUnwinds

	body                    *bytecode.Body
	changed, general, spare []bytecode.Instr
}

// CalleeFunc decodes the function that a call names. It returns nil unless
// that has a valid body of at most maxBytes, and exactly one result.
type CalleeFunc func(index uint32, maxBytes int) *bytecode.Body

// New returns an Optimiser for the module whose functions callee decodes.
func New(callee CalleeFunc) *Optimiser {
	return &Optimiser{callee: callee, unwinds: map[uint32]bool{}}
}

// Result is an optimised function. It is valid until the next call to Function.
type Result struct {
	Code        []bytecode.Instr
	Tuned       bool // the bounds passes have run on Code
	AddedLocals int  // the i32 locals that those passes need, after the function's own

	// General is nil, or the body of a second function with the original's type and locals, which Code calls.
	General []bytecode.Instr
}

// Function optimises a body, which it overwrites. locals includes the parameters,
// and general is the index that Result.General will get.
func (o *Optimiser) Function(body *bytecode.Body, params, locals int, general uint32) Result {
	o.body = body
	body.Code, o.spare = o.cutDeadEnds(o.spare[:0], body.Code), body.Code
	d, ok := o.findDispatcher()
	switch {
	case !ok && stackPointer(body.Code) == none:
		return Result{Code: body.Code}
	case !ok: // Go leaves the loop out of a function that never jumps
		return o.tuneBounds(body.Code, locals)
	}
	o.general = o.thread(o.general, &d)
	o.changed, ok = o.specialise(o.changed[:0], &d, params, general)
	if !ok {
		return Result{Code: o.general}
	}
	result := o.tuneBounds(o.changed, locals)
	result.General = o.general
	return result
}

// tuneBounds runs the bounds passes on code, which it overwrites.
func (o *Optimiser) tuneBounds(code []bytecode.Instr, locals int) Result {
	var added int
	o.spare, added = o.shareAddresses(o.spare[:0], simplify(o.foldOffsets(code)), locals)
	o.changed = probeFarthest(o.changed[:0], o.spare, locals+added, stackPointer(o.body.Code))
	return Result{Code: o.changed, Tuned: true, AddedLocals: added}
}

// stackPointer returns the local that holds the stack pointer if a body begins as Go's do, and otherwise none.
func stackPointer(code []bytecode.Instr) int {
	if len(code) < 3 || code[0].Op != bytecode.GlobalGet || code[1].Op != bytecode.LocalSet {
		return none
	}
	at := 2
	for code[at].Op == bytecode.Block || code[at].Op == bytecode.Loop {
		at++
	}
	if code[at].Op != bytecode.LocalGet || code[at+1].Op != bytecode.BrTable {
		return none
	}
	return int(code[1].Arg)
}

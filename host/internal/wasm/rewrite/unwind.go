package rewrite

import "github.com/wasmark/wasmark/host/internal/core/limit"

// A Go function gives 0 when it returns, and 1 when its goroutine leaves the
// Wasm stack, which each caller passes on:
//
//	call $f  global.get $SP  local.set $SP  br_if $unwind
//
// Those that panic or grow the stack never give 0, but Go writes their calls
// like any other. So each nil check seems to rejoin the code after it, where
// wazero forgets every bound that it has checked, and a failed index check seems
// to run on into whatever comes next, which may be the middle of a loop.

// smallBody bounds the functions that are looked into. Go's that only panic take a few hundred bytes.
const smallBody = 2 << 10

// callees answers questions about functions whose turn to be rewritten may not have come.
type callees struct {
	*rewriter
	bodies  [][]byte
	unwinds map[uint32]bool
}

// newCallees leaves the faults of a code section for its real reader to find.
func newCallees(w *rewriter, section reader) *callees {
	c := &callees{rewriter: w, unwinds: map[uint32]bool{}}
	for n := section.count(limit.ModuleEntries, "functions"); len(c.bodies) < n && section.err == nil; {
		c.bodies = append(c.bodies, section.sized())
	}
	return c
}

// cutDeadEnds makes the branch after a call unconditional, if the callee never gives 0.
func (c *callees) cutDeadEnds(out, code []instr) []instr {
	for at, in := range code {
		if in.op == opBrIf && endsInCall(code[:at]) && c.onlyUnwinds(code[at-3].arg) {
			out, in.op = append(out, instr{op: opDrop}), opBr
		}
		out = append(out, in)
	}
	return out
}

func endsInCall(code []instr) bool {
	n := len(code)
	return n >= 3 && code[n-3].op == opCall && code[n-2].op == opGlobalGet && code[n-1].op == opLocalSet
}

func (c *callees) onlyUnwinds(callee uint32) bool {
	answer, known := c.unwinds[callee]
	if !known {
		answer = c.neverGivesZero(callee, true)
		c.unwinds[callee] = answer
	}
	return answer
}

// neverGivesZero reports whether every way out of a function is a trap or a
// constant other than 0. With follow it may also be what one other such function gives.
func (c *callees) neverGivesZero(callee uint32, follow bool) bool {
	place := int(callee) - len(c.Imports) - 1
	if place < 0 || place >= len(c.bodies) || len(c.bodies[place]) > smallBody {
		return false
	}
	t := c.types[c.functions[callee-1]]
	f, r := function{rewriter: c.rewriter}, &reader{buf: c.bodies[place]}
	if f.decode(r, t.params+len(readLocals(r, nil))); r.err != nil || t.results != 1 {
		return false
	}
	var one [1]uint32
	depth, tails := 0, 0
	for at, in := range f.code {
		for _, label := range f.labels(in, &one) {
			if int(label) == depth {
				return false
			}
		}
		if depth += in.nesting(); in.op != opReturn && depth >= 0 {
			continue
		}
		switch before := f.code[:at]; {
		case at == 0:
			return false
		case before[at-1].op == opUnreachable, before[at-1].op == opI32Const && before[at-1].arg != 0:
		case follow && tails == 0 && endsInCall(before) && c.neverGivesZero(before[at-3].arg, false):
			tails++
		default:
			return false
		}
	}
	return true
}

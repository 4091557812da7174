package optimise

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// A Go function gives 0 when it returns, and 1 when its goroutine leaves the
// Wasm stack, which each caller passes on:
//
//	call $f  global.get $SP  local.set $SP  br_if $unwind
//
// Those that panic or grow the stack never give 0, but Go writes their calls
// like any other. So each nil check seems to rejoin the code after it, where
// wazero forgets every bound that it has checked, and a failed index check seems
// to run on into whatever comes next, which may be the middle of a loop.

// smallBody is the size of the largest callee that is inspected. Go's functions that only panic take a few hundred bytes.
const smallBody = 2 << 10

// cutDeadEnds makes the branch after a call unconditional, if the callee never gives 0.
func (o *Optimiser) cutDeadEnds(out, code []bytecode.Instr) []bytecode.Instr {
	for at, in := range code {
		if in.Op == bytecode.BrIf && endsInCall(code[:at]) && o.onlyUnwinds(code[at-3].Arg) {
			out, in.Op = append(out, bytecode.Instr{Op: bytecode.Drop}), bytecode.Br
		}
		out = append(out, in)
	}
	return out
}

func endsInCall(code []bytecode.Instr) bool {
	n := len(code)
	return n >= 3 && code[n-3].Op == bytecode.Call && code[n-2].Op == bytecode.GlobalGet && code[n-1].Op == bytecode.LocalSet
}

func (o *Optimiser) onlyUnwinds(callee uint32) bool {
	answer, known := o.unwinds[callee]
	if !known {
		answer = o.neverGivesZero(callee, true)
		o.unwinds[callee] = answer
	}
	return answer
}

// neverGivesZero reports whether every way out of a function is a trap or a
// constant other than 0. With follow it may also be what one other such function gives.
func (o *Optimiser) neverGivesZero(callee uint32, follow bool) bool {
	body := o.callee(callee, smallBody)
	if body == nil {
		return false
	}
	var one [1]uint32
	depth, tails := 0, 0
	for at, in := range body.Code {
		for _, label := range body.Labels(in, &one) {
			if int(label) == depth {
				return false
			}
		}
		depth += in.Nesting()
		if in.Op != bytecode.Return && depth >= 0 {
			continue
		}
		switch before := body.Code[:at]; {
		case at == 0:
			return false
		case before[at-1].Op == bytecode.Unreachable, before[at-1].Op == bytecode.I32Const && before[at-1].Arg != 0:
		case follow && tails == 0 && endsInCall(before) && o.neverGivesZero(before[at-3].Arg, false):
			tails++
		default:
			return false
		}
	}
	return true
}

package rewrite

import (
	"cmp"
	"math"
	"slices"
)

// wazero checks the bounds of every memory access, with a taken branch over some
// fifty bytes of trap code. It leaves a check out only if the very same value
// has already served as the address of an access that reached as far. The
// passes here make that the usual case.

// frameSum is how Go finds an argument or a result, after local.get $SP.
var frameSum = [...]byte{opI64ExtendU, opI64Const, opI64Add, opI32WrapI64}

// foldOffsets moves, in place, the constant of a frameSum into the access that
// it is for. A sum of 4 GiB or more then traps, where it wrapped, but no
// stack pointer comes near that.
func (f *function) foldOffsets(code []instr) []instr {
	var stack operandStack // marked with the place after a frameSum
	for at, in := range code {
		if after, _ := stack.step(in.op); after != none {
			sum := code[after-len(frameSum) : after]
			r := reader{buf: f.src[sum[1].from:sum[1].to]}
			if n := r.signed(64); n >= 0 && n+int64(in.arg) < pageBytes && n < pageBytes {
				code[at] = instr{op: in.op, arg: in.arg + uint32(n)}
				for i := range sum {
					sum[i] = instr{op: opNop}
				}
			}
		}
		if first := at + 1 - len(frameSum); in.op == opI32WrapI64 && first > 0 && code[first-1].op == opLocalGet &&
			slices.EqualFunc(code[first:at+1], frameSum[:], func(in instr, op byte) bool { return in.op == op }) {
			stack.mark(at + 1)
		}
	}
	return slices.DeleteFunc(code, func(in instr) bool { return in.op == opNop })
}

// shareAddresses keeps the i32 form of an i64 local in a local of its own. Go
// holds pointers as i64 and wraps them for each access, which to wazero is a
// new value every time. The new locals are numbered from first.
func (f *function) shareAddresses(out, code []instr, first int) (_ []instr, added int) {
	type frame struct {
		op           byte
		entry, exits uint64 // the sets that are current at its start, and at every branch to its end
	}
	const all = math.MaxUint64
	var one [1]uint32
	var current uint64 // the new locals that hold what they stand for
	places := make([]uint8, first)
	bit := func(local uint32) uint64 { return 1 << places[local] >> 1 }
	frames := []frame{{}}
	for at := 0; at < len(code); at++ {
		in, top := code[at], &frames[len(frames)-1]
		switch in.op {
		case opLocalGet:
			if code[at+1].op != opI32WrapI64 || places[in.arg] == 0 && added == 63 {
				break
			}
			if places[in.arg] == 0 {
				added++
				places[in.arg] = uint8(added)
			}
			at++
			local := uint32(first) + uint32(places[in.arg]) - 1
			if current&bit(in.arg) != 0 {
				in.arg = local
				break
			}
			current |= bit(in.arg)
			out = append(out, in, code[at])
			in = instr{op: opLocalTee, arg: local}
		case opLocalSet, opLocalTee:
			current &^= bit(in.arg)
		case opLoop:
			current = 0
			fallthrough
		case opBlock, opIf:
			frames = append(frames, frame{op: in.op, entry: current, exits: all})
		case opElse:
			top.op, top.exits, current = opElse, top.exits&current, top.entry
		case opEnd:
			if top.op == opIf {
				current &= top.entry
			}
			if top.op != opLoop {
				current &= top.exits
			}
			frames = frames[:len(frames)-1]
		case opBr, opBrIf, opBrTable, opReturn, opUnreachable:
			for _, label := range f.labels(in, &one) {
				frames[len(frames)-1-int(label)].exits &= current
			}
			if in.op != opBrIf {
				current = all
			}
		}
		out = append(out, in)
	}
	return out, added
}

// accessBytes is the size of each load and store, from opFirstAccess on.
var accessBytes = [...]uint64{4, 8, 4, 8, 1, 1, 2, 2, 1, 1, 2, 2, 4, 4, 4, 8, 4, 8, 1, 2, 1, 2, 4}

// base is one value of a local, as the address of accesses in straight code.
type base struct {
	at           int // where it is first pushed
	local        uint32
	first, reach uint64 // the end of its first access, and of the farthest
}

// probeFarthest precedes a row of accesses through one local with a probe of the
// farthest byte, whose check then covers them all. A row ends at any branch or
// call, so the probe traps only where the guest was about to.
//
// A row through Go's stack pointer probes the function's whole frame, which
// exists, so that later rows need no check. That leaves out the push of a return
// address, for which the pointer has moved.
func probeFarthest(out, code []instr, locals, sp int) []instr {
	var frame uint64
	var bases []base
	var stack operandStack        // marked with indexes in bases
	latest := make([]int, locals) // for each local, 1 + its index in bases
	row := 0                      // the first base of this row
	for at, in := range code {
		switch address, straight := stack.step(in.op); {
		case !straight:
			row = len(bases)
		case address != none:
			b, end := &bases[address], uint64(in.arg)+accessBytes[in.op-opFirstAccess]
			b.first, b.reach = cmp.Or(b.first, end), max(b.reach, end)
			if int(b.local) == sp {
				frame = max(frame, end)
			}
		case in.op == opLocalSet:
			latest[in.arg] = 0
		case in.op == opLocalGet, in.op == opLocalTee:
			if in.op == opLocalTee || latest[in.arg] <= row {
				bases = append(bases, base{at: at, local: in.arg})
				latest[in.arg] = len(bases)
			}
			stack.mark(latest[in.arg] - 1)
		}
	}
	done := 0
	for _, b := range bases {
		if int(b.local) == sp && b.reach > 8 {
			b.reach = frame
		}
		if b.reach > b.first && b.reach <= math.MaxInt32 {
			out = append(out, code[done:b.at+1]...)
			out = append(out, instr{op: opLocalGet, arg: b.local}, instr{op: opProbe, arg: uint32(b.reach - 1)})
			done = b.at + 1
		}
	}
	return append(out, code[done:]...)
}

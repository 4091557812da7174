package optimise

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// wazero checks the bounds of every memory access, with a taken branch over some
// fifty bytes of trap code. It leaves a check out only if the very same value
// has already served as the address of an access that reached as far. The
// passes here make that the usual case.

// frameSum is how Go finds an argument or a result, after local.get $SP.
var frameSum = [...]byte{bytecode.I64ExtendU, bytecode.I64Const, bytecode.I64Add, bytecode.I32WrapI64}

// foldOffsets moves, in place, the constant of a frameSum into the access that
// it is for. A sum of 4 GiB or more then traps, where it wrapped, but no
// stack pointer comes near that.
func (o *Optimiser) foldOffsets(code []bytecode.Instr) []bytecode.Instr {
	var stack operandStack // marked with the place after a frameSum
	for at, in := range code {
		if after, _ := stack.step(in.Op); after != none {
			sum := code[after-len(frameSum) : after]
			n, ok := nonNegative(o.body.Src[sum[1].From:sum[1].To])
			if ok && n < bytecode.PageBytes && n+uint64(in.Arg) < bytecode.PageBytes {
				code[at] = bytecode.Instr{Op: in.Op, Arg: in.Arg + uint32(n)}
				for i := range sum {
					sum[i] = bytecode.Instr{Op: bytecode.Nop}
				}
			}
		}
		if first := at + 1 - len(frameSum); in.Op == bytecode.I32WrapI64 && first > 0 && code[first-1].Op == bytecode.LocalGet &&
			slices.EqualFunc(code[first:at+1], frameSum[:], func(in bytecode.Instr, op byte) bool { return in.Op == op }) {
			stack.mark(at + 1)
		}
	}
	return slices.DeleteFunc(code, func(in bytecode.Instr) bool { return in.Op == bytecode.Nop })
}

// nonNegative decodes a signed LEB128 number, and reports false if it is below zero.
func nonNegative(encoded []byte) (uint64, bool) {
	const sign = 0x40
	n, size := binary.Uvarint(encoded)
	return n, size > 0 && encoded[size-1]&sign == 0
}

// shareAddresses keeps the i32 form of an i64 local in a local of its own. Go
// holds pointers as i64 and wraps them for each access, which to wazero is a
// new value every time. The new locals are numbered from first.
func (o *Optimiser) shareAddresses(out, code []bytecode.Instr, first int) (_ []bytecode.Instr, added int) {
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
		switch in.Op {
		case bytecode.LocalGet:
			if code[at+1].Op != bytecode.I32WrapI64 || places[in.Arg] == 0 && added == 63 {
				break
			}
			if places[in.Arg] == 0 {
				added++
				places[in.Arg] = uint8(added)
			}
			at++
			local := uint32(first) + uint32(places[in.Arg]) - 1
			if current&bit(in.Arg) != 0 {
				in.Arg = local
				break
			}
			current |= bit(in.Arg)
			out = append(out, in, code[at])
			in = bytecode.Instr{Op: bytecode.LocalTee, Arg: local}
		case bytecode.LocalSet, bytecode.LocalTee:
			current &^= bit(in.Arg)
		case bytecode.Loop:
			current = 0
			fallthrough
		case bytecode.Block, bytecode.If:
			frames = append(frames, frame{op: in.Op, entry: current, exits: all})
		case bytecode.Else:
			top.op, top.exits, current = bytecode.Else, top.exits&current, top.entry
		case bytecode.End:
			if top.op == bytecode.If {
				current &= top.entry
			}
			if top.op != bytecode.Loop {
				current &= top.exits
			}
			frames = frames[:len(frames)-1]
		case bytecode.Br, bytecode.BrIf, bytecode.BrTable, bytecode.Return, bytecode.Unreachable:
			for _, label := range o.body.Labels(in, &one) {
				frames[len(frames)-1-int(label)].exits &= current
			}
			if in.Op != bytecode.BrIf {
				current = all
			}
		}
		out = append(out, in)
	}
	return out, added
}

// accessBytes is the size of each load and store, from bytecode.FirstAccess on.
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
func probeFarthest(out, code []bytecode.Instr, locals, sp int) []bytecode.Instr {
	var frame uint64
	var bases []base
	var stack operandStack        // marked with indexes in bases
	latest := make([]int, locals) // for each local, 1 + its index in bases
	row := 0                      // the first base of this row
	for at, in := range code {
		switch address, straight := stack.step(in.Op); {
		case !straight:
			row = len(bases)
		case address != none:
			b, end := &bases[address], uint64(in.Arg)+accessBytes[in.Op-bytecode.FirstAccess]
			b.first, b.reach = cmp.Or(b.first, end), max(b.reach, end)
			if int(b.local) == sp {
				frame = max(frame, end)
			}
		case in.Op == bytecode.LocalSet:
			latest[in.Arg] = 0
		case in.Op == bytecode.LocalGet, in.Op == bytecode.LocalTee:
			if in.Op == bytecode.LocalTee || latest[in.Arg] <= row {
				bases = append(bases, base{at: at, local: in.Arg})
				latest[in.Arg] = len(bases)
			}
			stack.mark(latest[in.Arg] - 1)
		}
	}
	done := 0
	for _, b := range bases {
		if int(b.local) == sp && b.reach > 8 {
			b.reach = frame
		}
		if b.reach > b.first && b.reach <= math.MaxInt32 {
			out = append(out, code[done:b.at+1]...)
			out = append(out, bytecode.Instr{Op: bytecode.LocalGet, Arg: b.local},
				bytecode.Instr{Op: bytecode.Probe, Arg: uint32(b.reach - 1)})
			done = b.at + 1
		}
	}
	return append(out, code[done:]...)
}

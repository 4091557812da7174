package optimise

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// dispatcher is how compilers write goto in Wasm, which has none. Go's makes one
// of every function that branches:
//
//	loop $top
//	  block ... block            one for each segment
//	    local.get $pc  br_table
//	  end  segment 0
//	  ...
//	  end  segment n-1
//	end
//
// A jump is i32.const, local.set $pc, br $top. Segment k lies inside the blocks
// of the later segments, so the labels that lead out of it are, from 0: segments
// k+1 to n-1, then $top, then whatever is around the loop. All these blocks take
// and give nothing, so a segment starts on an empty stack.
type dispatcher struct {
	code   []bytecode.Instr // the whole body
	loop   int              // where it starts in code
	pc     uint32
	table  []uint32
	starts []int // where each segment starts, and then the place after the loop's end
}

// findDispatcher returns the first loop of a body, if that is a dispatcher.
func (o *Optimiser) findDispatcher() (d dispatcher, ok bool) {
	code := o.body.Code
	at := 0
	for at < len(code) && code[at].Op != bytecode.Loop {
		at++
	}
	if at == len(code) || code[at].Arg != bytecode.EmptyBlock {
		return d, false
	}
	d = dispatcher{code: code, loop: at}
	// The body is balanced, so each look ahead meets an end before it runs out.
	for at++; code[at].Op == bytecode.Block && code[at].Arg == bytecode.EmptyBlock; {
		at++
	}
	segments := at - d.loop - 1
	if segments == 0 || code[at].Op != bytecode.LocalGet || code[at+1].Op != bytecode.BrTable || code[at+2].Op != bytecode.End {
		return d, false
	}
	d.pc, d.table = code[at].Arg, o.body.Tables[code[at+1].Arg]
	for _, label := range d.table {
		if int(label) >= segments {
			return d, false
		}
	}
	d.starts = make([]int, 0, segments+1)
	for at, depth := at+2, 0; len(d.starts) <= segments; at++ {
		depth += code[at].Nesting()
		if depth < 0 {
			d.starts, depth = append(d.starts, at+1), 0
		}
	}
	return d, true
}

func (d *dispatcher) segments() int { return len(d.starts) - 1 }

func (d *dispatcher) segment(k int) []bytecode.Instr { return d.code[d.starts[k] : d.starts[k+1]-1] }

// target returns the segment to which a value of $pc leads.
func (d *dispatcher) target(pc uint32) int {
	return int(d.table[min(uint64(pc), uint64(len(d.table)-1))])
}

// top returns the label of the loop, from a depth within segment k.
func (d *dispatcher) top(k, depth int) uint32 { return uint32(depth + d.segments() - 1 - k) }

// jump reports whether code starts with a jump, given the label of the loop.
func (d *dispatcher) jump(code []bytecode.Instr, top uint32) (target int, ok bool) {
	if len(code) < 3 || code[0].Op != bytecode.I32Const || code[1].Op != bytecode.LocalSet || code[1].Arg != d.pc ||
		code[2].Op != bytecode.Br || code[2].Arg != top {
		return 0, false
	}
	return d.target(code[0].Arg), true
}

// thread overwrites out with the body, in which every forward jump has become a direct branch.
//
// An ordinary loop would pay for the whole function in each iteration. Instead the
// function's entry pays for it once, and each jump back pays for the distance that it may go back.
func (o *Optimiser) thread(out []bytecode.Instr, d *dispatcher) []bytecode.Instr {
	out = append(out[:0], d.code[:d.starts[0]]...)
	out[d.loop].Op = bytecode.PrepaidLoop
	starts := make([]int, d.segments())
	var one [1]uint32
	for k := range d.segments() {
		starts[k] = len(out)
		depth := 0
		for at := d.starts[k]; at < d.starts[k+1]; at++ {
			in, top := d.code[at], d.top(k, depth)
			if target, ok := d.jump(d.code[at:], top); ok {
				out = append(out, in, d.code[at+1])
				at += 2
				in = d.code[at]
				if target > k {
					in.Arg = uint32(depth + target - k - 1)
				} else {
					out = append(out, bytecode.Instr{Op: bytecode.Rewind, Arg: uint32(len(out) - starts[target])})
				}
			} else if slices.Contains(o.body.Labels(in, &one), top) {
				out = append(out, bytecode.Instr{Op: bytecode.Rewind, Arg: uint32(len(out) - d.loop)})
			}
			out = append(out, in)
			depth += in.Nesting()
		}
	}
	return append(out, d.code[d.starts[d.segments()]:]...)
}

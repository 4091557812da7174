package optimise

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// specialise appends a body that does what the dispatcher's does when it is
// called with $pc at zero, as plain blocks and loops, and that otherwise calls
// general. It reports false if it cannot prove the two alike.
//
// Threading alone leaves every segment a target of the br_table, so wazero must
// merge the locals and reload the memory's bounds at each. Yet a Go function is
// entered anywhere but at zero only when a goroutine resumes in it.
//
// The segments form a graph whose edges are known if every branch to the loop is
// a jump. If no segment reads a $pc that a jump may have set, jumps need not set
// it. And if each cycle of the graph has one entry, the segments can be ordered
// so that every edge leaves a block or continues a loop.
func (o *Optimiser) specialise(out []bytecode.Instr, d *dispatcher, params int, general uint32) ([]bytecode.Instr, bool) {
	before, after := d.code[:d.loop], d.code[d.starts[d.segments()]:]
	if int(d.pc) >= params || slices.ContainsFunc(before, d.writesPC) || d.readsOldPC(after) {
		return out, false
	}
	g, ok := o.graphOf(d)
	if !ok || !g.findLoops(d.target(0)) {
		return out, false
	}
	out = append(out, bytecode.Instr{Op: bytecode.LocalGet, Arg: d.pc}, bytecode.Instr{Op: bytecode.If, Arg: bytecode.EmptyBlock})
	for i := range params {
		out = append(out, bytecode.Instr{Op: bytecode.LocalGet, Arg: uint32(i)})
	}
	out = append(out, bytecode.Instr{Op: bytecode.Call, Arg: general}, bytecode.Instr{Op: bytecode.Return},
		bytecode.Instr{Op: bytecode.End})

	// One block stands in for the loop, so that labels around it keep their distance.
	out = append(append(out, before...), bytecode.Instr{Op: bytecode.Block, Arg: bytecode.EmptyBlock})
	l := layout{Body: o.body, dispatcher: d, graph: g, out: out, level: make([]int, d.segments()+1), depth: 1}
	l.level[d.segments()] = 1
	l.sequence(g.outermost, none)
	return append(append(l.out, bytecode.Instr{Op: bytecode.End}), after...), true
}

func (d *dispatcher) writesPC(in bytecode.Instr) bool {
	return (in.Op == bytecode.LocalSet || in.Op == bytecode.LocalTee) && in.Arg == d.pc
}

// readsOldPC reports whether code reads $pc other than straight after writing
// it, as Go does when it needs a scratch local.
func (d *dispatcher) readsOldPC(code []bytecode.Instr) bool {
	written := false
	for _, in := range code {
		switch {
		case in.Op == bytecode.Loop, in.Op == bytecode.Else, in.Op == bytecode.End:
			written = false
		case d.writesPC(in):
			written = true
		case in.Op == bytecode.LocalGet && in.Arg == d.pc && !written:
			return true
		}
	}
	return false
}

// runsOn reports whether a segment can end by falling into the next.
func runsOn(segment []bytecode.Instr) bool {
	if len(segment) == 0 {
		return true
	}
	op := segment[len(segment)-1].Op
	return op != bytecode.Br && op != bytecode.BrTable && op != bytecode.Return && op != bytecode.Unreachable
}

func (o *Optimiser) graphOf(d *dispatcher) (*graph, bool) {
	g := newGraph(d.segments())
	var one [1]uint32
	for k := range d.segments() {
		code, depth := d.segment(k), 0
		if d.readsOldPC(code) {
			return nil, false
		}
		for at := 0; at < len(code); at++ {
			top := d.top(k, depth)
			if target, ok := d.jump(code[at:], top); ok {
				g.addEdge(k, target)
				at += 2
				continue
			}
			for _, label := range o.body.Labels(code[at], &one) {
				if label == top {
					return nil, false
				}
				if int(label) >= depth && label < top {
					g.addEdge(k, k+1+int(label)-depth)
				}
			}
			depth += code[at].Nesting()
		}
		if runsOn(code) && k+1 < d.segments() {
			g.addEdge(k, k+1)
		}
	}
	return g, true
}

// layout writes the segments of a graph as nested blocks and loops.
type layout struct {
	*bytecode.Body
	*dispatcher
	*graph
	out   []bytecode.Instr
	depth int   // of the blocks and loops that are open
	level []int // for each segment, the depth of the block or loop whose label leads to it
}

// sequence writes members in order, each after the end of a block that holds
// all before it. header is the member whose loop is already open.
func (l *layout) sequence(members []int, header int) {
	for _, k := range slices.Backward(members[1:]) {
		l.open(bytecode.Block, k)
	}
	for i, k := range members {
		if i > 0 {
			l.close()
		}
		if body := l.nodes[k].body; body != nil && k != header {
			l.open(bytecode.Loop, k)
			l.sequence(body, k)
			l.close()
		} else {
			l.write(k)
		}
	}
}

func (l *layout) open(op byte, k int) {
	l.out = append(l.out, bytecode.Instr{Op: op, Arg: bytecode.EmptyBlock})
	l.depth++
	l.level[k] = l.depth
}

func (l *layout) close() {
	l.out = append(l.out, bytecode.Instr{Op: bytecode.End})
	l.depth--
}

// label returns the one that leads to segment k, from a depth within a segment.
func (l *layout) label(k, depth int) uint32 { return uint32(depth + l.depth - l.level[k]) }

// write appends segment k, which then always ends in a branch.
func (l *layout) write(k int) {
	code, depth := l.segment(k), 0
	relabel := func(label uint32) uint32 {
		switch top := l.top(k, depth); {
		case int(label) < depth:
			return label
		case label < top:
			return l.label(k+1+int(label)-depth, depth)
		default:
			return label - top + l.label(l.segments(), depth)
		}
	}
	for at := 0; at < len(code); at++ {
		in := code[at]
		if target, ok := l.jump(code[at:], l.top(k, depth)); ok {
			in = bytecode.Instr{Op: bytecode.Br, Arg: l.label(target, depth)}
			at += 2
		} else if in.Op == bytecode.Br || in.Op == bytecode.BrIf {
			in.Arg = relabel(in.Arg)
		} else if in.Op == bytecode.BrTable {
			labels := slices.Clone(l.Tables[in.Arg])
			for i, label := range labels {
				labels[i] = relabel(label)
			}
			in.Arg = l.AddTable(labels)
		}
		l.out = append(l.out, in)
		depth += in.Nesting()
	}
	if runsOn(code) {
		l.out = append(l.out, bytecode.Instr{Op: bytecode.Br, Arg: l.label(k+1, 0)})
	}
}

package rewrite

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// The locals of a random dispatcher.
const (
	pc = iota
	state
	steps
	pointer // and the next, of type i64
)

const (
	wrap   = "\xa7"
	extend = "\xad"
)

// shape writes a random dispatcher. Each segment stirs its number into a state
// that decides the branches and is the result, so any wrong turn shows. A tame
// one holds only what specialise accepts, but for cycles with two entries.
type shape struct {
	*rand.Rand
	segments int
	table    []int
	tame     bool
}

func randomDispatcher(seed uint64, name string) w.Func {
	s := shape{Rand: rand.New(rand.NewPCG(seed, 0))}
	s.segments, s.tame = 1+s.IntN(7), s.IntN(3) > 0
	for k := range s.segments {
		s.table = append(s.table, slices.Repeat([]int{k}, 1+s.IntN(2))...)
	}
	if s.IntN(4) == 0 {
		s.Shuffle(len(s.table), func(i, j int) { s.table[i], s.table[j] = s.table[j], s.table[i] })
	}
	code := []string{"", "\x23\x00" + w.Set(steps)}[s.IntN(2)] // as Go fetches its stack pointer
	code += s.odd(w.Const(1)+w.Set(pc)) + w.Block + w.Loop + strings.Repeat(w.Block, s.segments) + w.Get(pc)
	table := slices.Clone(s.table)
	if s.odd("x") != "" {
		table[s.IntN(len(table))] = s.segments + 1 // out of the loop
	}
	code += w.BrTable(table...)
	for k := range s.segments {
		top := s.segments - 1 - k
		code += w.End + stir(w.Const(k+1)) + w.Get(steps) + w.Const(1) + w.Add + w.Set(steps) +
			w.Get(steps) + w.Const(40) + "\x4b" + w.BrIf(top+1) + s.statements(top, 0)
	}
	code += w.End + stir(w.Const(99)) + w.End + s.odd(stir(w.Get(pc))) + w.Get(state)
	return w.Func{Name: name, Params: w.I32 + w.I32, Results: w.I32, Locals: w.I32 + w.I64 + w.I64, Code: code}
}

func stir(value string) string {
	return w.Get(state) + w.Const(1664525) + w.Mul + value + w.Add + w.Set(state)
}

func (s shape) odd(code string) string {
	if s.tame || s.IntN(4) > 0 {
		return ""
	}
	return code
}

func (s shape) bits(mask int) string {
	return w.Get(state) + w.Const(4+s.IntN(20)) + "\x76" + w.Const(mask) + w.And
}

func (s shape) condition() string {
	var code string
	switch s.IntN(4) {
	case 0:
		code = s.bits(1)
	case 1:
		code = s.bits(3) + w.Const(1) + w.Sub + w.Const(1) + string([]byte{byte(bytecode.I32Eq + s.IntN(10))})
	case 2:
		code = s.bits(3) + w.Const(1) + w.Sub + "\xac" + w.Const64(1) + string([]byte{byte(bytecode.I64Eq + s.IntN(10))})
	case 3:
		code = s.bits(1) + "\xac\x50"
	}
	for range s.IntN(4) {
		code += []string{w.Eqz, extend + wrap, extend + "\x50"}[s.IntN(3)]
	}
	return code
}

func (s shape) address() string {
	if s.IntN(3) == 0 {
		return w.Get(steps) + extend + w.Const64(int64(s.IntN(32)-1)) + "\x7c" + wrap
	}
	return w.Get(pointer+s.IntN(2)) + wrap
}

// statements writes code at a depth within a segment, from whose start top is the loop's label.
func (s shape) statements(top, depth int) (code string) {
	jump := func(depth int) string {
		return w.Const(s.IntN(len(s.table)+2)-1) + w.Set(pc) + w.Br(top+depth)
	}
	label := func() int { // any block, but not the loop
		if l := s.IntN(top + depth + 1); l != top+depth {
			return l
		}
		return top + depth + 1
	}
	for range s.IntN(7 - 2*depth) {
		switch s.IntN(14) {
		case 0, 1:
			code += s.condition() + w.If + jump(depth+1) + w.End
		case 2:
			return code + []string{"", w.Const(7)}[s.IntN(2)] + jump(depth)
		case 3:
			code += s.condition() + w.BrIf(label())
		case 4:
			code += s.condition() + w.If + s.statements(top, depth+1) + w.Else + s.statements(top, depth+1) + w.End
		case 5:
			code += []string{w.Block, s.condition() + w.If}[s.IntN(2)] + s.statements(top, depth+1) + w.End
		case 6:
			return code + s.bits(3) + w.BrTable(label(), label(), label())
		case 7:
			code += w.Const(5) + w.Set(pc) + stir(w.Get(pc))
		case 8:
			code += s.bits(63) + extend + w.Set(pointer+s.IntN(2))
		case 9, 10:
			code += s.address() + w.Get(state) + "\x36\x00" + w.U(s.IntN(32))
		case 11, 12:
			code += stir(s.address() + "\x28\x00" + w.U(s.IntN(32)))
		case 13:
			code += s.odd(stir(w.Get(pc))) + s.odd(s.bits(7)+w.Set(pc)+s.condition()+w.BrIf(top+depth)) +
				s.odd(s.bits(1)+w.BrTable(top+depth, label()))
		}
	}
	return code
}

const shapes = 600

var oneGlobal = map[byte]string{sectionGlobal: w.Vector(w.I32 + "\x01" + w.Const(0) + w.End)}

func randomDispatchers() []byte {
	m := w.Module{Pages: 1, Sections: oneGlobal}
	for seed := range uint64(shapes) {
		m.Funcs = append(m.Funcs, randomDispatcher(seed, fmt.Sprint(seed)))
	}
	return m.Bytes()
}

func TestDispatchersComputeTheSame(t *testing.T) {
	wasm := randomDispatchers()
	// The interpreter judges, so that a fault that the new shapes bring out in the compiler shows too.
	before := start(t, wazero.NewRuntimeConfigInterpreter(), wasm)
	after := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, wasm, true))
	after.slice = 100
	for seed := range shapes {
		for i, entry := range []uint64{0, 0, 0, 0, 0, 0, 1, 2, 5, 1 << 31} {
			want, wantErr := before.call(fmt.Sprint(seed), entry, uint64(i)*0x9e3779b)
			got, err := after.call(fmt.Sprint(seed), entry, uint64(i)*0x9e3779b)
			wantMemory, _ := before.Memory().Read(0, 128)
			memory, _ := after.Memory().Read(0, 128)
			if err != nil || wantErr != nil || uint32(got[0]) != uint32(want[0]) || !bytes.Equal(memory, wantMemory) {
				t.Fatalf("seed %d, call %d: got %v, %v; want %v, %v", seed, i, got, err, want, wantErr)
			}
		}
	}

	r := &rewriter{Module: Module{Exports: map[string]string{}}, optimise: true}
	if err := r.readSections(&reader{buf: wasm, pos: len(header)}); err != nil {
		t.Fatal(err)
	}
	if n := len(r.generalOf); n < shapes/3 || n > shapes*9/10 {
		t.Errorf("%d of %d shapes were specialised, so one path is hardly tested", n, shapes)
	}
}

// dispatch wraps segments in a dispatcher whose $pc, local 0, is the segment's number.
func dispatch(segments ...string) string {
	table := make([]int, len(segments))
	for k := range table {
		table[k] = k
	}
	return w.Loop + strings.Repeat(w.Block, len(segments)) + w.Get(0) + w.BrTable(table...) +
		w.End + strings.Join(segments, w.End) + w.End
}

func goTo(segment, top int) string { return w.Const(segment) + w.Set(0) + w.Br(top) }

// Each iteration of these cycles counts itself and runs 1000 instructions more, and must pay for them.
func TestEveryCyclePaysForItsLength(t *testing.T) {
	iteration := w.Const(0) + w.Const(0) + "\x28\x00\x00" + w.Const(1) + w.Add + "\x36\x00\x00" + strings.Repeat(w.Const(0)+w.Drop, 500)
	for name, code := range map[string]string{
		"a loop":                 w.Loop + iteration + w.Br(0) + w.End,
		"an outer loop":          w.Loop + w.Loop + w.End + iteration + w.Br(0) + w.End,
		"a loop with a value":    w.Const(0) + "\x03\x00" + iteration + w.Br(0) + w.End,
		"recursion":              iteration + w.Const(0) + w.Call(0),
		"a jump to itself":       dispatch("", iteration+goTo(1, 0)),
		"forward and back":       dispatch(goTo(2, 2), iteration, goTo(1, 0)),
		"two entries":            dispatch(w.Const(0)+w.If+goTo(2, 3)+w.End, iteration, goTo(1, 0)),
		"a computed jump":        dispatch("", iteration+w.Get(0)+w.Set(0)+w.Br(0)),
		"a conditional branch":   dispatch("", iteration+w.Const(1)+w.BrIf(0)),
		"a table":                dispatch("", iteration+w.Const(1)+w.BrTable(0, 0)),
		"a loop in a segment":    dispatch("", w.Loop+iteration+w.Br(0)+w.End),
		"a jump out of a loop":   dispatch("", iteration+w.Loop+goTo(1, 1)+w.End),
		"a loop after the first": dispatch("", "") + w.Loop + iteration + w.Br(0) + w.End,
	} {
		wasm := w.Module{Pages: 1, Funcs: []w.Func{{Name: "f", Params: w.I32, Code: code}}}.Bytes()
		for entry := range uint64(2) {
			g := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, wasm, true))
			g.slice, g.budget = 10_000, 1_000_000
			_, err := g.call("f", entry)
			if iterations, _ := g.Memory().ReadUint32Le(0); !errors.Is(err, errSpent) || iterations > 1010 || iterations < 450 {
				t.Errorf("%s, from %d: %d iterations, then %v", name, entry, iterations, err)
			}
		}
	}
}

func TestAProbeTrapsOnlyWhereTheGuestWould(t *testing.T) {
	load := func(offset int) string { return w.Get(1) + wrap + "\x29\x00" + w.U(offset) + w.Drop }
	code := dispatch(load(0) + load(8) + w.Get(2) + w.BrIf(1) + load(16) + w.Const64(0) + w.Set(1) + load(64))
	wasm := w.Module{Pages: 1, Funcs: []w.Func{{Name: "f", Params: w.I32 + w.I64 + w.I32, Code: code}}}.Bytes()
	g := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, wasm, true))
	for _, c := range []struct {
		space, leave uint64
		traps        bool
	}{{15, 1, true}, {16, 1, false}, {23, 0, true}, {24, 0, false}} {
		if _, err := g.call("f", 0, bytecode.PageBytes-c.space, c.leave); (err != nil) != c.traps {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestVersion(t *testing.T) {
	hash := sha256.New()
	data := withData(dataSegment(1000, "c"), dataSegment(0, "a"), dataSegment(1+maxDataGap, "b"))
	for _, wasm := range [][]byte{randomDispatchers(), features().Bytes(), randomSums(10).Bytes(), data} {
		m, err := rewrite(wasm, true) // a build without the optimiser has the same hash, with a suffix
		if err != nil {
			t.Fatal(err)
		}
		hash.Write(m.Wasm)
		hash.Write(m.Outline)
	}
	if want := fmt.Sprintf("%.4x", hash.Sum(nil)); Version != want+versionSuffix {
		t.Errorf("the output has changed, so cached code is stale: set Version to %q", want)
	}
}

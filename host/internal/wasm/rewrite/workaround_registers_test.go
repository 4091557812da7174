package rewrite

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// crowdedType says how to turn an i64 into a type, and back.
type crowdedType struct{ name, valueType, from, to string }

var (
	crowdedIntegers = []crowdedType{{"i32", w.I32, wrap, extend}, {"i64", w.I64, "", ""}}
	crowdedFloats   = []crowdedType{
		{"f32", "\x7d", "\xb4", "\xbc" + extend},
		{"f64", "\x7c", "\xb9", "\xbd"},
		{"v128", w.V128, "\xfd\x12", "\xfd\x1d\x01"},
	}
)

// crowded writes a loop of random statements over about as many locals as a
// processor has registers. Each sets a local to what operate makes of two others.
func crowded(seed uint64, t crowdedType, operate func(r *rand.Rand, a, b string) string) w.Func {
	r := rand.New(rand.NewPCG(seed, 2))
	const iterations, first = 1, 2
	count := 12 + r.IntN(28)
	stir := w.Get(0) + w.Const64(6364136223846793005) + "\x7e" + w.Const64(1) + "\x7c\x22\x00"
	var code, body, result string
	for i := range count {
		code += stir + w.Const64(int64(i)) + "\x87" + t.from + w.Set(first+i)
		result += w.Const64(31) + "\x7e" + w.Get(first+i) + t.to + "\x7c"
	}
	for range 1 + r.IntN(12) {
		statement := operate(r, w.Get(first+r.IntN(count)), w.Get(first+r.IntN(count))) + w.Set(first+r.IntN(count))
		if r.IntN(4) == 0 {
			statement = stir + w.Const64(0) + "\x53" + w.If + statement + w.End
		}
		body += statement
	}
	again := w.Get(iterations) + w.Const(1) + w.Add + "\x22" + w.U(iterations) + w.Const(2) + "\x47" + w.BrIf(0)
	return w.Func{
		Name: fmt.Sprint(t.name, " ", seed), Params: w.I64, Results: w.I64, Locals: w.I32 + strings.Repeat(t.valueType, count),
		Code: code + w.Loop + body + again + w.End + w.Const64(0) + result,
	}
}

// expectSame compares the rewritten, compiled functions with wazero's interpreter, traps included.
func expectSame(t *testing.T, m w.Module, inputs ...[]uint64) {
	t.Helper()
	before := start(t, wazero.NewRuntimeConfigInterpreter(), m.Bytes())
	after := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, m.Bytes(), true))
	trap := func(err error) string {
		first, _, _ := strings.Cut(fmt.Sprint(err), "\n")
		return first
	}
	for _, f := range m.Funcs {
		if f.Name == "" {
			continue
		}
		for _, input := range inputs {
			want, wantErr := before.call(f.Name, input...)
			if got, err := after.call(f.Name, input...); trap(err) != trap(wantErr) || !slices.Equal(got, want) {
				t.Errorf("%s of %d: got %v, %v; want %v, %v", f.Name, input, got, err, want, wantErr)
				break
			}
		}
	}
}

// Without the workaround this fails on arm64, which `make test-arm64` emulates.
func TestShieldedRemaindersWhenRegistersAreShort(t *testing.T) {
	var m w.Module
	for seed := range uint64(100) {
		wide := seed % 2
		m.Funcs = append(m.Funcs, crowded(seed, crowdedIntegers[wide], func(r *rand.Rand, a, b string) string {
			if r.IntN(2) == 0 {
				b = []string{w.Const(60), w.Const64(60)}[wide]
			} else {
				b += []string{w.Const(1) + "\x72", w.Const64(1) + "\x84"}[wide] // never 0
			}
			return a + b + string([]byte{[]byte{bytecode.I32RemS, bytecode.I64RemS}[wide] + byte(r.IntN(2))})
		}))
	}
	expectSame(t, m, []uint64{0}, []uint64{77})
}

func TestShieldedRemaindersAtTheEdges(t *testing.T) {
	var m w.Module
	for _, op := range []string{"\x6f", "\x70"} {
		m.Funcs = append(m.Funcs, w.Func{Name: op, Params: w.I64 + w.I64, Results: w.I64,
			Code: w.Get(0) + wrap + w.Get(1) + wrap + op + extend})
	}
	for _, op := range []string{"\x81", "\x82"} {
		m.Funcs = append(m.Funcs, w.Func{Name: fmt.Sprintf("%x", op), Params: w.I64 + w.I64, Results: w.I64,
			Code: w.Get(0) + w.Get(1) + op})
	}
	var inputs [][]uint64
	edges := []int64{0, 1, -1, 7, -7, 60, math.MinInt32, math.MaxInt32, math.MinInt64, math.MaxInt64}
	for _, a := range edges {
		for _, b := range edges {
			inputs = append(inputs, []uint64{uint64(a), uint64(b)})
		}
	}
	expectSame(t, m, inputs...)
}

// Without the workaround this fails on amd64. It takes calls, which empty the
// registers and then want their arguments in particular ones.
func TestShieldedSelectsWhenRegistersAreShort(t *testing.T) {
	var m w.Module
	for _, kind := range crowdedFloats {
		m.Funcs = append(m.Funcs, w.Func{Params: strings.Repeat(kind.valueType, 2), Results: kind.valueType, Code: w.Get(1)})
	}
	for seed := range uint64(150) {
		kind := crowdedFloats[seed%3]
		m.Funcs = append(m.Funcs, crowded(seed, kind, func(r *rand.Rand, a, b string) string {
			call, condition := w.Call(int(seed%3)), w.Get(0)+wrap+w.Const(1<<r.IntN(20))+w.And
			chosen := a + b + condition + []string{"\x1b", "\x1c\x01" + kind.valueType}[r.IntN(2)]
			return []string{chosen, a + b + call, chosen + a + call, a + chosen + call}[r.IntN(4)]
		}))
	}
	expectSame(t, m, []uint64{0}, []uint64{77})
}

// Wasm's own rules, as wazero checks them, are the judge of the tables in types.go.
func TestEffectOfEveryNumericInstruction(t *testing.T) {
	r := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer func() { _ = r.Close(t.Context()) }()
	valid := func(params, code, result string) bool {
		var operands string
		for i := range params {
			operands += w.Get(i)
		}
		m := w.Module{Pages: 1, Funcs: []w.Func{{Params: params, Results: result, Code: operands + code}}}
		_, err := r.CompileModule(t.Context(), m.Bytes())
		return err == nil
	}
	check := func(in bytecode.Instr, code string) {
		taken, result := new(function).effect(in)
		results := map[byte][]string{typeNone: {""}, typeOther: {w.I32, w.I64}}[result]
		if results == nil {
			results = []string{string([]byte{result})}
		}
		lists := []string{""}
		for range taken {
			var longer []string
			for _, list := range lists {
				longer = append(longer, list+w.V128, list+w.I32, list+w.I64, list+"\x7d", list+"\x7c")
			}
			lists = longer
		}
		for _, params := range lists {
			if slices.ContainsFunc(results, func(result string) bool { return valid(params, code, result) }) {
				return
			}
		}
		t.Errorf("%x does not take %d operands and give %q", code, taken, typeNames[result])
	}
	for op := byte(bytecode.FirstAccess); op <= bytecode.LastAccess; op++ {
		check(bytecode.Instr{Op: op}, string([]byte{op, 0, 0}))
	}
	for op := byte(bytecode.I32Eqz); op <= bytecode.LastNumeric; op++ {
		check(bytecode.Instr{Op: op}, string([]byte{op}))
	}
	for sub := range uint32(256) {
		immediates := &reader{buf: make([]byte, 16)}
		skipVector(immediates, sub)
		if immediates.err == nil {
			check(bytecode.Instr{Op: bytecode.Vector, Arg: sub}, "\xfd"+w.U(int(sub))+string(immediates.buf[:immediates.pos]))
		}
	}
}

func TestSelectsAreTypedAcrossOtherCode(t *testing.T) {
	const f64, toBits = "\x7c", "\xbd"
	float, condition := w.Get(0), w.Get(1)
	for name, between := range map[string]string{
		"a call":            w.Const(1) + w.Call(1),
		"an import":         w.Call(0),
		"an indirect call":  w.Const(1) + w.Const(0) + "\x11\x01\x00",
		"a block":           "\x02\x7f" + w.Const64(1) + condition + w.Br(0) + w.End,
		"a block with args": condition + condition + "\x04\x01" + w.Eqz + w.Else + w.End,
		"a branch":          "\x02\x7f" + condition + condition + w.BrIf(0) + w.End,
		"another select":    condition + condition + condition + "\x1b",
		"bulk memory":       w.Const(0) + w.Const(0) + condition + w.MemoryFill + "\xfc\x10\x00",
		"a table":           w.Const(0) + "\xd0\x70\x26\x00" + w.Const(0) + "\x25\x00\xd1",
	} {
		m := w.Module{Pages: 1, Sections: map[byte]string{sectionTable: w.Vector(w.Funcref + "\x00\x01")}, Funcs: []w.Func{
			{From: "wasi_snapshot_preview1", Name: "sched_yield", Results: w.I32},
			{Params: w.I32, Results: w.I32, Code: w.Get(0)},
			{Params: f64 + w.I32, Results: f64, Code: float + float + between + "\x1b"},
		}}
		wasm := mustRewrite(t, m.Bytes(), true)
		start(t, wazero.NewRuntimeConfigInterpreter(), wasm)
		if replaced := strings.Count(string(wasm), toBits) / 2; replaced != 1 {
			t.Errorf("with %s as the condition, %d selects are replaced", name, replaced)
		}
	}
}

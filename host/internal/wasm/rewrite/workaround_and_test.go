package rewrite

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// arithmetic writes random sums over more locals of each type than a processor has registers.
type arithmetic struct{ *rand.Rand }

const perType = 20

func (a arithmetic) local(kind int) int { return 1 + kind*perType + a.IntN(perType) }

func (a arithmetic) op(first, count int) string { return string([]byte{byte(first + a.IntN(count))}) }

// value writes one of type i32, i64 or f64, for kinds 0 to 2.
func (a arithmetic) value(kind, depth int) string {
	if depth == 0 {
		if n := []int{0, 0, 1, 10, 60, 255, -1, -10}[a.IntN(8)]; kind < 2 && a.IntN(3) == 0 {
			return []string{w.Const(n), w.Const64(int64(n))}[kind]
		}
		return w.Get(a.local(kind))
	}
	sub := func(kind int) string { return a.value(kind, a.IntN(depth)) }
	if a.IntN(6) == 0 {
		return sub(kind) + sub(kind) + sub(0) + "\x1b"
	}
	if kind == 2 {
		return sub(2) + sub(2) + a.op(0xa0, 2)
	}
	add, compare := []int{0x6a, 0x7c}[kind], []int{bytecode.I32Eq, bytecode.I64Eq}
	and := string([]byte{byte(add + 7)})
	switch other := a.IntN(2); a.IntN(8) {
	case 0:
		return sub(kind) + []string{w.Const(10), w.Const64(60)}[kind] + a.op(add+3, 4) // divisions
	case 1:
		return sub(1-kind) + []string{wrap, a.op(0xac, 2)}[kind]
	case 2, 3:
		return sub(other) + sub(other) + a.op(compare[other], 10) + []string{"", extend}[kind]
	case 4:
		return sub(kind) + sub(kind) + and
	case 5:
		return sub(kind) + sub(kind) + a.op(add+7, 8) // bits and shifts
	case 6:
		return sub(kind) + "\x22" + w.U(a.local(kind))
	}
	return sub(kind) + sub(kind) + a.op(add, 3)
}

func randomArithmetic(seed uint64) w.Func {
	a := arithmetic{rand.New(rand.NewPCG(seed, 1))}
	var code, result string
	for i := range 3 * perType {
		stirred := w.Get(0) + w.Const64(6364136223846793005) + "\x7e" + w.Const64(1) + "\x7c\x22\x00"
		code += stirred + w.Const64(int64(i%40)) + "\x87" + []string{wrap, "", "\xb9"}[i/perType] + w.Set(1+i)
		result += w.Const64(31) + "\x7e" + w.Get(1+i) + []string{extend, "", "\xbd"}[i/perType] + "\x7c"
	}
	for range 40 {
		kind := a.IntN(3)
		statement := a.value(kind, 3) + w.Set(a.local(kind))
		if a.IntN(2) == 0 {
			k := a.IntN(2)
			statement = a.value(k, a.IntN(2)) + a.value(k, 2) + a.op([]int{bytecode.I32Eq, bytecode.I64Eq}[k], 10) + w.If + statement +
				w.End
		}
		code += statement
	}
	locals := strings.Repeat(w.I32, perType) + strings.Repeat(w.I64, perType) + strings.Repeat("\x7c", perType)
	return w.Func{Name: fmt.Sprint(seed), Params: w.I64, Results: w.I64, Locals: locals, Code: code + w.Const64(0) + result}
}

func randomSums(count uint64) (m w.Module) {
	for seed := range count {
		m.Funcs = append(m.Funcs, randomArithmetic(seed))
	}
	return m
}

func TestArithmeticComputesTheSame(t *testing.T) {
	// Without separateAnds, one in twenty goes wrong.
	m := randomSums(200)
	before := start(t, wazero.NewRuntimeConfigInterpreter(), m.Bytes())
	after := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, m.Bytes(), true))
	for _, f := range m.Funcs {
		for _, input := range []uint64{0, 1, 77, math.MaxUint64} {
			want, wantErr := before.call(f.Name, input)
			if got, err := after.call(f.Name, input); err != nil || wantErr != nil || got[0] != want[0] {
				t.Errorf("seed %s, of %d: got %v, %v; want %v, %v", f.Name, input, got, err, want, wantErr)
				break
			}
		}
	}
}

package rewrite

import (
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

func TestOnlyACallThatCannotGiveZeroIsADeadEnd(t *testing.T) {
	call := func(function int) string { return w.Get(0) + w.Call(function) + "\x23\x00" + w.Set(1) }
	const itself, givesOne, echo = 1, 2, 3
	for name, c := range map[string]struct {
		code string
		dead bool
	}{
		"a constant":           {w.Const(1), true},
		"a trap or a constant": {w.Get(0) + w.If + w.Const(2) + w.Return + w.End + w.Unreachable, true},
		"a call of such a one": {call(givesOne) + w.Return + w.Unreachable, true},
		"zero":                 {w.Const(0), false},
		"an early zero":        {w.Get(0) + w.Eqz + w.If + w.Const(0) + w.Return + w.End + w.Const(1), false},
		"a branch out":         {w.Const(0) + w.Get(0) + w.Eqz + w.BrIf(0) + w.Drop + w.Const(1), false},
		"a table out":          {w.Block + w.Const(0) + w.Get(0) + w.BrTable(1, 1) + w.End + w.Const(1), false},
		"a block's value":      {"\x02\x7f" + w.Const(0) + w.Br(0) + w.Const(1) + w.End, false},
		"a call of another":    {call(echo), false},
		"a call of itself":     {w.Get(0) + w.If + w.Const(0) + w.Set(0) + call(itself) + w.Return + w.End + w.Const(0), false},
	} {
		function := func(name, code string) w.Func {
			return w.Func{Name: name, Params: w.I32, Results: w.I32, Locals: w.I32, Code: code}
		}
		wasm := w.Module{
			Funcs: []w.Func{
				function("f", w.Block+call(itself)+w.BrIf(0)+w.Const(5)+w.Return+w.End+w.Const(7)),
				function("", c.code), function("", w.Const(1)), function("", w.Get(0)),
			},
			Sections: oneGlobal,
		}.Bytes()
		rewritten := mustRewrite(t, wasm, true)
		if cut := len(rewritten) > len(mustRewrite(t, wasm, false)); cut != c.dead {
			t.Errorf("%s: the call was taken for a dead end: %t", name, cut)
		}
		before, after := start(t, wazero.NewRuntimeConfigInterpreter(), wasm), start(t, wazero.NewRuntimeConfig(), rewritten)
		for input := range uint64(2) {
			want, wantErr := before.call("f", input)
			if got, err := after.call("f", input); (err == nil) != (wantErr == nil) || err == nil && got[0] != want[0] {
				t.Errorf("%s, of %d: got %v, %v; want %v, %v", name, input, got, err, want, wantErr)
			}
		}
	}
}

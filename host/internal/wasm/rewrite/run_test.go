package rewrite

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

var errSpent = errors.New("budget spent")

// guest is an instance with the least of hosts around it.
type guest struct {
	api.Module
	slice, budget int64 // a budget of 0 is endless
	burnt         int64
}

func start(t testing.TB, config wazero.RuntimeConfig, wasm []byte) *guest {
	t.Helper()
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	r := wazero.NewRuntimeWithConfig(ctx, config)
	t.Cleanup(func() { _ = r.Close(ctx) })
	g := &guest{slice: 1 << 20}
	i64 := []api.ValueType{api.ValueTypeI64}
	var given int64
	_, err := r.NewHostModuleBuilder(RefuelModule).NewFunctionBuilder().
		WithGoFunction(api.GoFunc(func(_ context.Context, stack []uint64) {
			g.burnt += given - int64(stack[0])
			if g.budget > 0 && g.burnt > g.budget {
				panic(errSpent)
			}
			given, stack[0] = g.slice, uint64(g.slice)
		}), i64, i64).Export(RefuelName).Instantiate(ctx)
	if err != nil {
		t.Fatal(err)
	}
	wasi_snapshot_preview1.MustInstantiate(ctx, r)
	g.Module, err = r.InstantiateWithConfig(ctx, wasm, wazero.NewModuleConfig().WithStartFunctions("_initialize"))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func (g *guest) call(name string, args ...uint64) ([]uint64, error) {
	return g.ExportedFunction(name).Call(context.Background(), args...)
}

func mustRewrite(t testing.TB, wasm []byte, optimise bool) []byte {
	t.Helper()
	m, err := rewrite(wasm, optimise)
	if err != nil {
		t.Fatal(err)
	}
	return m.Wasm
}
